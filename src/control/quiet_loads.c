#include "control/quiet_loads.h"

#include "base/units.h"

void quiet_loads_inherit(struct quiet_loads *quiet, const struct quiet_loads *parent,
			 const _Atomic uint32_t *parent_counts)
{
	for (size_t i = 0; i < parent->files.count; i++) {
		const struct quiet_file *original = &parent->files.items[i];
		bool was_quiet = original->was_quiet || atomic_load(&parent_counts[i]);
		struct quiet_file file = {
			.module = original->module,
			.was_quiet = was_quiet,
			.since_ns = was_quiet ? monotonic_ns() : 0,
		};
		VEC_PUSH(&quiet->files, file);
	}
}

void quiet_loads_deinit(struct quiet_loads *quiet)
{
	VEC_FREE(&quiet->files);
}

static struct harmless_file describe(const struct stat *identity)
{
	return (struct harmless_file){
		.device = identity->st_dev,
		.inode = identity->st_ino,
		.size = (uint64_t)identity->st_size,
		.modified_ns = timespec_ns(identity->st_mtim),
	};
}

static struct error *set_file_count(const struct remote *remote, const struct agent_link *agent, uint32_t count)
{
	return remote_write(remote, AGENT_FIELD(agent, libraries.file_count), &count, sizeof(count));
}

struct error *quiet_loads_offer(struct quiet_loads *quiet, const struct catalog *catalog, const struct remote *remote,
				const struct agent_link *agent, uint64_t loader_state)
{
	size_t first = quiet->files.count, count = MIN(catalog->harmless.count, MAX_HARMLESS_FILES);
	if (first == count || !loader_state)
		return NULL;
	AUTO_VEC VEC(struct harmless_file) files = {0};
	for (size_t i = first; i < count; i++) {
		const struct module *module = catalog->harmless.items[i];
		VEC_PUSH(&files, describe(&module->identity));
		VEC_PUSH(&quiet->files, (struct quiet_file){.module = module});
	}
	uint64_t address = AGENT_FIELD(agent, libraries.files) + first * sizeof(struct harmless_file);
	TRY(remote_write(remote, address, files.items, VEC_BYTES(&files)));
	if (!first)
		TRY(remote_write(remote, AGENT_FIELD(agent, libraries.loader_state), &loader_state,
				 sizeof(loader_state)));
	return set_file_count(remote, agent, (uint32_t)count);
}

struct error *quiet_loads_forbid(const struct remote *remote, const struct agent_link *agent)
{
	return set_file_count(remote, agent, 0);
}

bool quiet_loads_pass_over(struct quiet_loads *quiet, const _Atomic uint32_t *counts, const struct module *module)
{
	for (size_t i = 0; i < quiet->files.count; i++) {
		struct quiet_file *file = &quiet->files.items[i];
		if (file->module != module)
			continue;
		if (quiet->is_pausing)
			return !file->is_due;
		file->was_quiet |= atomic_load(&counts[i]) != 0;
		if (file->was_quiet && !file->since_ns)
			file->since_ns = monotonic_ns();
		return file->was_quiet;
	}
	// In a pause, any other file may be halfway into the process.
	return quiet->is_pausing;
}
