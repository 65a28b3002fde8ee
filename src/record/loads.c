// Keeps track of the modules in a process, and plans them as they appear.
#include <fcntl.h>
#include <link.h>

#include "base/units.h"
#include "binary/go.h"
#include "record/process.h"

void load_destroy(struct load *load)
{
	bitmap_deinit(&load->coverage);
	image_deinit(&load->image);
	free(load->places);
	VEC_FREE(&load->twins.addresses);
	free(load);
}

// A program may also map a library as plain data, or be halfway through loading one.
static bool is_loaded_at(const struct process *process, const struct binary *binary, uint64_t bias, uint64_t inode)
{
	VEC_EACH(segment, &binary->segments) {
		const struct mapping *mapping = maps_find(&process->maps, bias + segment->address);
		if (segment->file_size && !segment->writable &&
		    (!mapping || mapping->inode != inode ||
		     mapping->file_offset + (bias + segment->address - mapping->start) != segment->file_offset))
			return false;
	}
	return true;
}

bool load_is_mapped(const struct process *process, const struct load *load)
{
	const struct mapping *mapping = maps_find(&process->maps, load->area.code_start);
	// Until the loader is hooked, a library can go and come back unannounced, and be caught halfway.
	if (load->stage != LOAD_PATCHED)
		return mapping && mapping->executable &&
		       is_loaded_at(process, load->module->binary, load->bias, load->area.inode);
	// Some programs copy their code to huge pages, at the same address. It is still patched, so it is still there.
	return mapping && (mapping->inode == load->area.inode || (mapping->executable && !mapping->inode));
}

static bool is_known(const struct process *process, const struct mapping *mapping)
{
	VEC_EACH(load, &process->loads) {
		const struct stub_area_entry *area = &(*load)->area;
		VEC_EACH(twin, &(*load)->twins.addresses)
			if (*twin == mapping->start)
				return true;
		if (area->inode == mapping->inode && mapping->start < area->code_start + area->code_size &&
		    mapping->end > area->code_start && load_is_mapped(process, *load))
			return true;
	}
	return false;
}

static struct error *check_same_file(const struct process *process, const struct load *load)
{
	const struct binary *binary = load->module->binary;
	const struct segment *first = &binary->segments.items[0];
	uint8_t start[1024]; // the headers and the build id
	size_t size = first->writable || first->executable ? 0 : MIN(sizeof(start), first->file_size);
	// Memory that cannot be read has just been unloaded, which the next look at the map will show.
	if (!error_discard(remote_read(&process->remote, load->bias + first->address, start, size)) &&
	    memcmp(start, binary->bytes + first->file_offset, size) != 0)
		return error_create("%s has been replaced since it was loaded", binary->path);
	return NULL;
}

static struct error *identify(struct process *process, pid_t tid, const struct mapping *mapping, struct load *load)
{
	int fd;
	struct module *module;
	AUTO_FREE char *root = must_format("/proc/%d/root", tid);
	AUTO_FREE char *path = must_strdup(mapping->path);
	char *suffix = strstr(path, " (deleted)");
	if (suffix && !suffix[strlen(" (deleted)")])
		*suffix = 0;
	TRY(procfs_open_mapped(tid, mapping, &fd));
	// Code generators keep their output in files too.
	if (!binary_is_elf(fd)) {
		close(fd);
		return NULL;
	}
	TRY(catalog_add(&process->session->catalog, fd, path, root, &module));
	VEC_EACH(segment, &module->binary->segments) {
		uint64_t bias = mapping->start - align_down(segment->address, MACHINE_PAGE_SIZE);
		if (!segment->executable ||
		    align_down(segment->file_offset, MACHINE_PAGE_SIZE) != mapping->file_offset ||
		    !is_loaded_at(process, module->binary, bias, mapping->inode) || !module->binary->code.count)
			continue;
		struct load found = {
			module, bias, {.code_start = bias + module->binary->code_start, .inode = mapping->inode}};
		found.area.code_size = module->binary->code_end - module->binary->code_start;
		TRY(check_same_file(process, &found));
		*load = found;
		break;
	}
	return NULL;
}

// At exec only the program and its loader are there, and the program is better planned along with its libraries.
static bool can_wait(const struct load *load)
{
	return load->module && load->module->binary->interpreter && load->module->plan->loader_hook == NO_INDEX;
}

// While the process runs, it may unload a library as we look at it.
static bool has_gone(const struct process *process, const struct mapping *mapping)
{
	AUTO(maps_deinit) struct maps now = {0};
	const struct mapping *found =
		error_discard(maps_read(&now, process->remote.maps_fd)) ? NULL : maps_find(&now, mapping->start);
	return !found || found->inode != mapping->inode;
}

static struct error *find_new_loads(struct process *process, pid_t tid, bool only_loader)
{
	bool deferred = false;
	VEC_EACH(mapping, &process->maps.mappings) {
		if (!mapping->executable || mapping->shared || !mapping->inode || is_known(process, mapping))
			continue;
		struct load *load = NEW(struct load);
		struct error *error = identify(process, tid, mapping, load);
		if (error && has_gone(process, mapping)) {
			error_destroy(error);
			error = NULL;
		}
		// Unread, a module's threads and handlers would go unhooked. The C library, which has those, is there
		// early.
		if (error && (!process->agent.start || !process->loads_complete)) {
			free(load);
			return error;
		}
		session_report_gap(process->session, "a library is not traced", error);
		if (only_loader && can_wait(load)) {
			deferred = true;
			free(load);
			continue;
		}
		if (load->module)
			VEC_PUSH(&process->loads, load);
		else
			free(load);
	}
	process->loads_complete = !deferred;
	return NULL;
}

static struct error *exclude_changed_code(struct process *process, struct load *load)
{
	AUTO_VEC address_vec changes = {0};
	struct error *error = text_find_changes(&process->remote, load_placement(load), &changes);
	if (error && !has_gone(process, &(struct mapping){.start = load->area.code_start, .inode = load->area.inode}))
		return error;
	error_destroy(error);
	load->area.foreign_changes = changes.count > 0 || load->module->binary->text_relocations;
	VEC_EACH(address, &changes) {
		uint32_t function = binary_function_at(load->module->binary, *address);
		if (function != NO_INDEX && !load->module->binary->text_relocations)
			plan_exclude(load->module->plan, function,
				     "has been changed in memory, by a breakpoint, a uprobe or the program");
	}
	return NULL;
}

const struct load *loads_go_runtime(const struct process *process)
{
	VEC_EACH(load, &process->loads)
		if ((*load)->go_runtime)
			return *load;
	return NULL;
}

static void admit_go(struct process *process, pid_t tid, struct load *load)
{
	const struct binary *binary = load->module->binary;
	AUTO_VEC byte_vec environment = {0};
	AUTO_CLOSE int fd = procfs_open(tid, "environ", O_RDONLY);
	bool known = fd >= 0 && bytes_read_all(&environment, fd);
	go_exclude_checksummed(load->module->plan, known ? cursor_over(environment.items, environment.count)
							 : (struct cursor){.failed = true});
	if (!binary->go->has_main)
		return;
	if (loads_go_runtime(process))
		session_notice(process->session,
			       "%s is a second Go runtime in its process, so goroutines that have the same id are "
			       "taken for one",
			       binary->name);
	else
		load->go_runtime = true;
}

static struct error *solve(struct process *process, pid_t tid)
{
	AUTO_VEC VEC(struct module *) fresh = {0};
	AUTO_VEC VEC(struct plan_member) members = {0};
	VEC_EACH(load, &process->loads) {
		VEC_PUSH(&members, (struct plan_member){(*load)->module->plan,
							(*load)->stage > LOAD_PLANNED ? &(*load)->coverage : NULL});
		if ((*load)->stage == LOAD_FOUND) {
			(*load)->stage = LOAD_PLANNED;
			VEC_PUSH(&fresh, (*load)->module);
			TRY(exclude_changed_code(process, *load));
			if ((*load)->module->plan->go && !(*load)->module->plan->untraceable)
				admit_go(process, tid, *load);
		}
	}
	if (!fresh.count)
		return NULL;
	catalog_select(&process->session->catalog, fresh.items, fresh.count);
	plan_solve(members.items, members.count);
	VEC_EACH(module, &fresh)
		if ((*module)->plan->hazard)
			return error_create("%s", (*module)->plan->hazard);
	return NULL;
}

static struct error *find_loader(struct process *process)
{
	bool hooked = false;
	VEC_EACH(load, &process->loads) {
		if ((*load)->module->plan->loader_hook == NO_INDEX)
			continue;
		hooked = true;
		uint64_t debug = process->loader_state ? 0 : binary_dynamic_symbol((*load)->module->binary, "_r_debug");
		if (debug)
			process->loader_state = (*load)->bias + debug + offsetof(struct r_debug, r_state);
	}
	return hooked || process->loads_complete
		       ? NULL
		       : error_create("its dynamic loader has no _dl_debug_state, by which weft learns of libraries");
}

struct error *loads_plan(struct process *process, pid_t tid, bool only_loader)
{
	uint64_t start_ns = monotonic_ns();
	TRY(maps_read(&process->maps, process->remote.maps_fd));
	TRY(find_new_loads(process, tid, only_loader));
	TRY(find_loader(process));
	TRY(solve(process, tid));
	process->session->catalog.planning_ns += monotonic_ns() - start_ns;
	return NULL;
}
