#include "control/loads.h"

#include <inttypes.h>

#include <fcntl.h>
#include <link.h>

#include "base/prefix.h"
#include "base/units.h"
#include "code/file.h"
#include "code/symbols.h"
#include "probes/requests.h"
#include "target/program_name.h"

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

// Unloading takes all of a module away, and the program may have other memory there by the time that weft is told.
// Moving it leaves a part of the file mapped, or else a copy of the file's header.
static bool has_remains(const struct process *process, const struct load *load)
{
	const struct binary *binary = load->module->binary;
	VEC_EACH(segment, &binary->segments) {
		const struct mapping *mapping = maps_find(&process->maps, load->bias + segment->address);
		if (mapping && mapping->inode == load->area.inode)
			return true;
	}
	const struct segment *first = &binary->segments.items[0];
	uint8_t header[sizeof(Elf64_Ehdr)];
	size_t size = MIN(sizeof(header), first->file_size);
	return !error_discard(remote_read(&process->remote, load->bias + first->address, header, size)) &&
	       !memcmp(header, binary->bytes + first->file_offset, size);
}

static bool has_moved(const struct process *process, const struct load *load)
{
	const struct stub_area_entry *area = &load->area;
	return maps_has_moved_code(&process->maps, area->code_start, area->code_start + area->code_size, area->inode) &&
	       has_remains(process, load);
}

bool loads_have_code_in(const struct process *process, uint64_t start, uint64_t size)
{
	VEC_EACH(entry, &process->loads) {
		const struct load *load = *entry;
		VEC_EACH(segment, &load->module->binary->segments) {
			uint64_t from = load->bias + segment->address;
			bool overlaps = start - from < segment->file_size || from - start < size;
			if (load->area.size && segment->executable && overlaps && has_remains(process, load))
				return true;
		}
	}
	return false;
}

bool load_is_mapped(const struct process *process, const struct load *load)
{
	const struct mapping *mapping = maps_find(&process->maps, load->area.code_start);
	// Some programs copy their code to huge pages, at the same address. It is still there, with any patches.
	if (mapping && (load->stage == LOAD_PATCHED || load->moved))
		return mapping->inode == load->area.inode || has_moved(process, load);
	// Until the loader is hooked, a library can go and come back unannounced, and be caught halfway.
	return mapping && mapping->executable &&
	       is_loaded_at(process, load->module->binary, load->bias, load->area.inode);
}

static bool is_known(const struct process *process, const struct mapping *mapping)
{
	VEC_EACH(load, &process->loads) {
		const struct stub_area_entry *area = &(*load)->area;
		VEC_EACH(copy, &(*load)->staging.addresses)
			if (*copy == mapping->start)
				return true;
		bool holds_code =
			mapping->start < area->code_start + area->code_size && mapping->end > area->code_start;
		if (holds_code && load_is_mapped(process, *load))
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

// Leaves `*module` NULL if the file is not a program or a library.
static struct error *open_module(struct process *process, pid_t tid, const struct mapping *mapping,
				 struct module **module)
{
	int fd;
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
	AUTO_FREE char *started_as = program_name_find(tid, fd, path);
	return catalog_add(&process->session->catalog, fd, path, started_as, root, module);
}

static struct load describe_load(struct module *module, uint64_t bias, uint64_t inode)
{
	const struct binary *binary = module->binary;
	return (struct load){.module = module,
			     .bias = bias,
			     .area = {.code_start = bias + binary->code_start,
				      .code_size = binary->code_end - binary->code_start,
				      .inode = inode,
				      .has_text_relocations = binary->text_relocations}};
}

static struct error *identify(struct process *process, pid_t tid, const struct mapping *mapping, struct load *load)
{
	struct module *module = NULL;
	TRY(open_module(process, tid, mapping, &module));
	if (!module)
		return NULL;
	VEC_EACH(segment, &module->binary->segments) {
		uint64_t bias = mapping->start - align_down(segment->address, MACHINE_PAGE_SIZE);
		if (!segment->executable ||
		    align_down(segment->file_offset, MACHINE_PAGE_SIZE) != mapping->file_offset ||
		    !is_loaded_at(process, module->binary, bias, mapping->inode) || !module->binary->code.count)
			continue;
		struct load found = describe_load(module, bias, mapping->inode);
		TRY(check_same_file(process, &found));
		*load = found;
		break;
	}
	return NULL;
}

// Breakpoints and the like may have changed a few bytes.
static bool holds_its_code(const struct process *process, const struct load *load)
{
	const struct binary *binary = load->module->binary;
	const struct code_range *range = &VEC_LAST(&binary->code);
	VEC_EACH(other, &binary->code)
		if (other->end - other->start > range->end - range->start)
			range = other;
	uint8_t memory[MACHINE_PAGE_SIZE];
	size_t size = MIN(sizeof(memory), range->end - range->start), differences = 0;
	if (error_discard(remote_read(&process->remote, load->bias + range->start, memory, size)))
		return false;
	const uint8_t *file = binary_at(binary, range->start).at;
	for (size_t i = 0; i < size; i++)
		differences += memory[i] != file[i];
	return differences <= size / 8;
}

// `rest` maps some part of a file. Adds that file's module if `code` is where the module's code belongs, and holds it.
static void find_moved_load(struct process *process, pid_t tid, const struct mapping *code, const struct mapping *rest)
{
	struct module *module = NULL;
	if (!rest->inode || rest->inode == code->inode || rest->shared || is_known(process, code) ||
	    error_discard(open_module(process, tid, rest, &module)) || !module || !module->binary->code.count)
		return;
	VEC_EACH(segment, &module->binary->segments) {
		uint64_t bias = rest->start - rest->file_offset + segment->file_offset - segment->address;
		struct load load = describe_load(module, bias, rest->inode);
		bool overlaps =
			code->start < load.area.code_start + load.area.code_size && code->end > load.area.code_start;
		if (!overlaps || !has_moved(process, &load) || !holds_its_code(process, &load))
			continue;
		load.moved = true;
		VEC_PUSH(&process->loads, memcpy(NEW(struct load), &load, sizeof(load)));
		return;
	}
}

// Code that was copied to huge pages before weft came names no file. The rest of its module lies next to it.
static void find_moved_loads(struct process *process, pid_t tid)
{
	const struct mapping *first = process->maps.mappings.items, *last = &VEC_LAST(&process->maps.mappings);
	VEC_EACH(code, &process->maps.mappings) {
		bool is_copy = !code->inode ? *code->path != '[' || starts_with(code->path, "[anon:")
					    : strstr(code->path, " (deleted)") != NULL;
		if (!code->executable || !is_copy)
			continue;
		if (code > first)
			find_moved_load(process, tid, code, code - 1);
		if (code < last)
			find_moved_load(process, tid, code, code + 1);
	}
}

// At exec only the program and its loader are there, and the program is better planned along with its libraries.
static bool can_wait(const struct load *load)
{
	return load->module && load->module->binary->interpreter && load->module->plan->loader_hook == NO_INDEX;
}

// While the process runs, it may unload a library as we look at it, and then load it again at that address or a near
// one. So a failure counts only if the library is still in its place, and each look fails.
enum {
	MOST_LOOKS = 3
};

static bool has_gone(const struct process *process, uint64_t address, uint64_t inode)
{
	AUTO(maps_deinit) struct maps now = {0};
	const struct mapping *was = maps_find(&process->maps, address);
	const struct mapping *found =
		error_discard(maps_read(&now, process->remote.maps_fd)) ? NULL : maps_find(&now, address);
	return !found || found->inode != inode ||
	       (was && found->start - found->file_offset != was->start - was->file_offset);
}

// Returns whether to look again. It leaves `*error` set only if that is to stand.
static bool settle_failure(const struct process *process, uint64_t address, uint64_t inode, unsigned look,
			   struct error **error)
{
	if (!*error)
		return false;
	bool is_gone = has_gone(process, address, inode);
	if (!is_gone && look == MOST_LOOKS)
		return false;
	error_destroy(*error);
	*error = NULL;
	return !is_gone;
}

static struct error *identify_if_it_stays(struct process *process, pid_t tid, const struct mapping *mapping,
					  struct load *load)
{
	for (unsigned look = 1;; look++) {
		struct error *error = identify(process, tid, mapping, load);
		if (!settle_failure(process, mapping->start, mapping->inode, look, &error))
			return error;
	}
}

static bool has_writable_code(const struct process *process, const struct load *load)
{
	return maps_has_writable_code(&process->maps, load->area.code_start,
				      load->area.code_start + load->area.code_size);
}

static bool must_pass_over(struct process *process, const struct load *load)
{
	// Had it had probes, weft would have left as the program did that.
	if (process->quiet.is_pausing && has_writable_code(process, load))
		return true;
	return process->pool &&
	       quiet_loads_pass_over(&process->quiet, process->pool->control->quiet_loads, load->module);
}

bool loads_have_writable_code(const struct process *process)
{
	VEC_EACH(load, &process->loads)
		if (has_writable_code(process, *load))
			return true;
	return false;
}

bool loads_lack(const struct process *process, const struct module *module)
{
	VEC_EACH(mapping, &process->maps.mappings) {
		// Stacked file systems show another inode in the map.
		bool is_its_file =
			mapping->inode == module->identity.st_ino || !strcmp(mapping->path, module->binary->real_path);
		if (mapping->executable && is_its_file && !is_known(process, mapping))
			return true;
	}
	return false;
}

static struct error *find_new_loads(struct process *process, pid_t tid, bool only_loader)
{
	bool deferred = false;
	if (!process->agent.start)
		find_moved_loads(process, tid);
	VEC_EACH(mapping, &process->maps.mappings) {
		if (!mapping->executable || mapping->shared || !mapping->inode || is_known(process, mapping))
			continue;
		struct load *load = NEW(struct load);
		struct error *error = identify_if_it_stays(process, tid, mapping, load);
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
		if (load->module && !must_pass_over(process, load))
			VEC_PUSH(&process->loads, load);
		else
			free(load);
	}
	process->loads_complete = !deferred;
	return NULL;
}

static struct error *find_changes_if_it_stays(struct process *process, const struct load *load, address_vec *changes)
{
	for (unsigned look = 1;; look++) {
		changes->count = 0;
		struct error *error = text_find_changes(&process->remote, load_placement(load), load->moved, changes);
		if (!settle_failure(process, load->area.code_start, load->area.inode, look, &error))
			return error;
	}
}

static struct error *exclude_changed_code(struct process *process, struct load *load)
{
	AUTO_VEC address_vec changes = {0};
	TRY(find_changes_if_it_stays(process, load, &changes));
	load->area.foreign_changes = changes.count > 0 || load->moved || load->module->binary->text_relocations;
	VEC_EACH(address, &changes) {
		uint32_t function = binary_function_at(load->module->binary, *address);
		if (function != NO_INDEX && !load->module->binary->text_relocations)
			plan_exclude(load->module->plan, function,
				     "has been changed in memory, by a breakpoint, a uprobe or the program");
	}
	return NULL;
}

struct error *loads_unpatch(void *context, uint64_t code_start, bool moved, bool *done)
{
	struct process *process = context;
	VEC_EACH(entry, &process->loads) {
		const struct load *load = *entry;
		if (load->area.code_start != code_start)
			continue;
		*done = moved || load->image.patches.count || load->stage != LOAD_PATCHED;
		if (!*done || load->stage != LOAD_PATCHED)
			return NULL;
		// The loader may be halfway through unloading it.
		TRY(maps_read(&process->maps, process->remote.maps_fd));
		if (!load_is_mapped(process, load))
			return NULL;
		return load->image.patches.count
			       ? text_unpatch(&process->remote, load_placement(load), &load->image.patches)
			       : text_rewrite(&process->remote, load_placement(load));
	}
	return NULL;
}

static struct error *solve(struct process *process, pid_t tid)
{
	AUTO_VEC VEC(struct module *) fresh = {0};
	AUTO_VEC VEC(struct plan_member) members = {0};
	VEC_EACH(entry, &process->loads) {
		struct load *load = *entry;
		struct plan_member member = {
			.plan = load->module->plan,
			.coverage = load->stage > LOAD_PLANNED ? &load->planned_coverage : NULL,
		};
		VEC_PUSH(&members, member);
		if (load->stage != LOAD_FOUND)
			continue;
		load->stage = LOAD_PLANNED;
		VEC_PUSH(&fresh, load->module);
		TRY(exclude_changed_code(process, load));
		FEATURES_WITH(i, control, admit)
			FEATURES[i]->control->admit(process, tid, load);
	}
	if (!fresh.count)
		return NULL;
	catalog_select(&process->session->catalog, fresh.items, fresh.count);
	repeats_solve(&process->session->catalog.repeats, members.items, members.count);
	VEC_EACH(module, &fresh)
		if ((*module)->plan->hazard)
			return error_create("%s", (*module)->plan->hazard);
	VEC_EACH(module, &fresh)
		if (process->session->family)
			catalog_judge(&process->session->catalog, *module);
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
	link_graph_deinit(&process->links);
	TRY(find_new_loads(process, tid, only_loader));
	TRY(find_loader(process));
	TRY(solve(process, tid));
	process->session->catalog.planning_ns += monotonic_ns() - start_ns;
	return NULL;
}
