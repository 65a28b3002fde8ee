#include "features/samples/space.h"

#include <assert.h>
#include <fcntl.h>

#include "base/units.h"
#include "target/procfs.h"

// Returns a reference, or NULL for memory that belongs to no file.
static struct mapped_file *obtain_file(struct registry *files, const struct raw_mapping *mapping, uint64_t time_ns)
{
	if (!mapping->inode && strcmp(mapping->path, "[vdso]") != 0)
		return NULL;
	uint64_t key = hash_mix(hash_mix(hash_string(mapping->path), mapping->inode), mapping->generation);
	struct mapped_file *file = registry_find(files, key);
	if (!file) {
		file = NEW(struct mapped_file);
		*file = (struct mapped_file){
			.registry = files,
			.key = key,
			.path = must_strdup(mapping->path),
			.inode = mapping->inode,
		};
		registry_put(files, key, file);
	}
	file->references++;
	file->seen_ns = MAX(file->seen_ns, time_ns);
	return file;
}

void mapped_file_release(struct mapped_file *file)
{
	assert(file->references > 0);
	if (--file->references)
		return;
	registry_remove(file->registry, file->key, file);
	free(file->path);
	free(file);
}

struct space *space_create(void)
{
	return space_share(NEW(struct space));
}

struct space *space_share(struct space *space)
{
	space->references++;
	return space;
}

void space_release(struct space *space)
{
	assert(space->references > 0);
	if (--space->references)
		return;
	VEC_EACH(region, &space->regions)
		mapped_file_release(region->file);
	VEC_FREE(&space->regions);
	VEC_FREE(&space->patched);
	free(space);
}

static struct space *copy_without_regions(const struct space *space)
{
	struct space *copy = space_create();
	VEC_EACH(patched, &space->patched)
		VEC_PUSH(&copy->patched, *patched);
	copy->agent_start = space->agent_start;
	copy->agent_size = space->agent_size;
	return copy;
}

static struct space *make_private(struct space **space)
{
	if ((*space)->references == 1)
		return *space;
	struct space *copy = copy_without_regions(*space);
	VEC_EACH(region, &(*space)->regions) {
		region->file->references++;
		VEC_PUSH(&copy->regions, *region);
	}
	space_release(*space);
	return *space = copy;
}

// Takes over a reference to the region's file.
static void insert_region(struct space *space, size_t index, struct file_region region)
{
	VEC_INSERT(&space->regions, index, region);
}

static void insert_part(struct space *space, size_t index, struct file_region whole, uint64_t start, uint64_t end)
{
	struct file_region part = {
		.start = start,
		.end = end,
		.file_offset = whole.file_offset + (start - whole.start),
		.file = whole.file,
	};
	part.file->references++;
	insert_region(space, index, part);
}

// Returns the index of the first region after the hole.
static size_t make_hole(struct space *space, uint64_t start, uint64_t end)
{
	size_t index = COUNT_UP_TO(space->regions.items, space->regions.count, end, start);
	while (index < space->regions.count && space->regions.items[index].start < end) {
		struct file_region old = space->regions.items[index];
		VEC_REMOVE(&space->regions, index, 1);
		if (old.start < start)
			insert_part(space, index++, old, old.start, start);
		if (old.end > end)
			insert_part(space, index, old, end, old.end);
		mapped_file_release(old.file);
	}
	return index;
}

void space_map(struct space **space, struct registry *files, const struct raw_mapping *mapping, uint64_t time_ns)
{
	if (mapping->end <= mapping->start)
		return;
	struct file_region region = {
		.start = mapping->start,
		.end = mapping->end,
		.file_offset = mapping->file_offset,
		.file = obtain_file(files, mapping, time_ns),
	};
	size_t index = make_hole(make_private(space), region.start, region.end);
	if (!region.file)
		return;
	// Kernels differ in the offset that they give it.
	if (mapped_file_is_vdso(region.file))
		region.file_offset = 0;
	insert_region(*space, index, region);
}

void space_read(struct space **space, struct registry *files, pid_t tid)
{
	uint64_t now_ns = monotonic_ns();
	AUTO_CLOSE int fd = procfs_open(tid, "maps", O_RDONLY);
	AUTO(maps_deinit) struct maps maps = {0};
	if (fd < 0 || error_discard(maps_read(&maps, fd)))
		return;
	struct space *fresh = copy_without_regions(*space);
	VEC_EACH(line, &maps.mappings) {
		struct raw_mapping mapping = {
			.start = line->start,
			.end = line->end,
			.file_offset = line->file_offset,
			.inode = line->inode,
			.path = line->path,
		};
		if (line->executable)
			space_map(&fresh, files, &mapping, now_ns);
	}
	space_release(*space);
	*space = fresh;
}

void space_set_patched(struct space **space, const struct code_views *code)
{
	struct space *own = make_private(space);
	own->agent_start = code->agent_start;
	own->agent_size = code->agent_size;
	own->patched.count = 0;
	VEC_EACH(view, &code->views) {
		struct patched_module patched = {
			.module = view->module,
			.bias = view->bias,
			.stubs_start = view->stubs_start,
			.stubs_size = view->stubs_size,
		};
		VEC_PUSH(&own->patched, patched);
	}
}

static bool has_code_in(const struct patched_module *patched, uint64_t start, uint64_t end)
{
	const struct module_table *table = patched->module->table;
	return start < patched->bias + table->code_end && end > patched->bias + table->code_start;
}

void space_drop_patched(struct space **space, const struct raw_mapping *mapping)
{
	for (size_t i = (*space)->patched.count; i-- > 0;) {
		if (!has_code_in(&(*space)->patched.items[i], mapping->start, mapping->end))
			continue;
		struct space *own = make_private(space);
		own->patched.items[i] = VEC_POP(&own->patched);
	}
}

const struct file_region *space_find_region(const struct space *space, uint64_t address)
{
	size_t before = COUNT_UP_TO(space->regions.items, space->regions.count, start, address);
	return before && address < space->regions.items[before - 1].end ? &space->regions.items[before - 1] : NULL;
}

const struct patched_module *space_find_patched(const struct space *space, uint64_t address)
{
	VEC_EACH(patched, &space->patched)
		if (has_code_in(patched, address, address + 1))
			return patched;
	return NULL;
}

const struct patched_module *space_find_stubs(const struct space *space, uint64_t address)
{
	VEC_EACH(patched, &space->patched)
		if (address - patched->stubs_start < patched->stubs_size)
			return patched;
	return NULL;
}
