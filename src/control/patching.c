#include "control/patching.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "control/loads.h"
#include "control/reconcile.h"
#include "probes/solve.h"

enum {
	PLACEMENT_TRIES = 4
};

static bool has_vanished(const struct process *process, const struct load *load)
{
	return !load_is_mapped(process, load);
}

static bool is_reserved(const struct process *process, const struct load *load)
{
	(void)process;
	return load->stage == LOAD_RESERVED;
}

static struct error *remove_loads(struct process *process, struct caller *caller,
				  bool (*is_unwanted)(const struct process *, const struct load *))
{
	for (size_t i = process->loads.count; i-- > 0;) {
		struct load *load = process->loads.items[i];
		if (!is_unwanted(process, load))
			continue;
		text_end_staging(caller, load_placement(load), &load->staging);
		if (load->area.size) {
			TRY(agent_link_set_area(&process->agent, &process->remote, load->slot, NULL));
			TRY(REMOTE_CALL(caller, NULL, munmap, load->area.start, load->area.size));
		}
		process->loads.items[i] = VEC_POP(&process->loads);
		link_graph_deinit(&process->links);
		process_publish_code(process, NULL, true);
		load_destroy(load);
	}
	return NULL;
}

static struct error *map_stub_area(struct process *process, struct caller *caller, struct load *load, uint64_t size)
{
	const struct binary *binary = load->module->binary;
	for (int tries = 1;; tries++) {
		uint64_t wanted =
			maps_find_room(&process->maps, load->bias + binary->start, load->bias + binary->end, size);
		if (!wanted)
			return error_create("there is no free address space within a jump's reach of %s", binary->name);
		struct error *error = REMOTE_CALL(caller, NULL, mmap, wanted, size, PROT_READ | PROT_EXEC,
						  MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, UINT64_MAX);
		if (!error) {
			load->area.start = wanted;
			load->area.size = size;
			maps_add(&process->maps, wanted, wanted + size);
		}
		// The map may be out of date.
		if (!error || error->errno_value != EEXIST || tries == PLACEMENT_TRIES)
			return error;
		error_destroy(error);
		TRY(maps_read(&process->maps, process->remote.maps_fd));
	}
}

static struct error *take_slot(struct process *process, struct load *load)
{
	bool used[MAX_STUB_AREAS] = {0};
	VEC_EACH(other, &process->loads)
		if ((*other)->area.size)
			used[(*other)->slot] = true;
	for (load->slot = 0; load->slot < MAX_STUB_AREAS; load->slot++)
		if (!used[load->slot])
			return NULL;
	return error_create("it has more than %d libraries with probes, which is weft's limit", MAX_STUB_AREAS);
}

static struct error *move_threads_into(struct freeze *freeze, struct borrowed_thread *borrowed, struct stub_map map)
{
	VEC_EACH(thread, &freeze->threads) {
		uint64_t before = cpu_pc(&thread->cpu);
		cpu_enter_stubs(&thread->cpu, map);
		if (cpu_pc(&thread->cpu) == before)
			continue;
		if (thread->tid == borrowed->tid)
			TRY(borrowed_thread_return(borrowed));
		TRY(cpu_set(thread->tid, &thread->cpu));
	}
	return NULL;
}

static struct error *reserve_area(struct process *process, struct caller *caller, struct load *load)
{
	uint64_t size = align_up(image_size(load->module->plan, process_probe_style(process)), MACHINE_PAGE_SIZE);
	if (!size)
		return NULL;
	TRY(take_slot(process, load));
	TRY(map_stub_area(process, caller, load, size));
	image_find_tables(load->module->plan, process_probe_style(process), &load->area.unwind_table,
			  load->area.feature_tables);
	return agent_link_set_area(&process->agent, &process->remote, load->slot, &load->area);
}

// Should weft die halfway, no probe may be live without the hooks that keep it safe. So modules with those go first,
// and take the first slots, which are the last to be restored.
static int compare_loads(const void *left, const void *right)
{
	const struct load *a = *(struct load *const *)left, *b = *(struct load *const *)right;
	return COMPARE(b->module->plan->has_vital_hooks, a->module->plan->has_vital_hooks);
}

struct error *loads_reserve(struct process *process, struct caller *caller)
{
	TRY(maps_read(&process->maps, process->remote.maps_fd));
	TRY(remove_loads(process, caller, has_vanished));
	VEC_SORT(&process->loads, compare_loads);
	link_graph_deinit(&process->links);
	VEC_EACH(load, &process->loads)
		if ((*load)->stage == LOAD_PLANNED)
			TRY(reserve_area(process, caller, *load));
	// Staging copies go wherever the kernel likes, so they come after all the areas have their places.
	VEC_EACH(load, &process->loads) {
		if ((*load)->stage != LOAD_PLANNED)
			continue;
		if ((*load)->area.size && !(*load)->area.foreign_changes)
			text_begin_staging(caller, load_placement(*load), &(*load)->staging);
		(*load)->stage = LOAD_RESERVED;
	}
	return NULL;
}

struct error *loads_unreserve(struct process *process, struct caller *caller)
{
	return remove_loads(process, caller, is_reserved);
}

struct filler {
	struct image_sink sink;
	const struct remote *remote;
	const struct load *load;
};

static struct error *fill_stubs(struct image_sink *sink, uint64_t offset, const void *bytes, size_t size)
{
	const struct filler *filler = (struct filler *)sink;
	return remote_write(filler->remote, filler->load->area.start + offset, bytes, size);
}

static struct error *fill_staged_code(struct image_sink *sink, uint64_t from, uint64_t to, const patch_vec *patches)
{
	const struct filler *filler = (struct filler *)sink;
	return text_patch_staged(filler->remote, load_placement(filler->load), &filler->load->staging, from, to,
				 patches);
}

// The image is kept only if threads may have to be moved into it, or patches to be written in place.
static struct error *fill(struct process *process, struct load *load)
{
	struct image_spec spec = process_image_spec(process, load, &load->live);
	struct filler filler = {
		.sink = {.write_stubs = fill_stubs, .write_patches = fill_staged_code},
		.remote = &process->remote,
		.load = load,
	};
	bool may_have_run = process->attached || process->quiet.is_pausing;
	if (process->may_wait && !may_have_run && text_is_staged(load_placement(load), &load->staging)) {
		TRY(repeats_write_image(&process->session->catalog.repeats, spec, &filler.sink));
	} else {
		image_init(&load->image, spec);
		TRY(fill_stubs(&filler.sink, 0, load->image.stubs, load->image.size));
		TRY(fill_staged_code(&filler.sink, 0, UINT64_MAX, &load->image.patches));
	}
	binary_release_pages(load->module->binary, load->module->binary->bytes, load->module->binary->size);
	if (spec.plan->purpose == PLAN_TO_DEMOTE)
		load->places = image_places(spec.plan, spec.style);
	FEATURES_WITH(i, control, fill)
		TRY(FEATURES[i]->control->fill(process, load));
	return NULL;
}

static void describe_module(struct session *session, struct module *module)
{
	AUTO(module_report_deinit) struct module_report report;
	AUTO(strings_deinit) string_vec notices = {0};
	catalog_report(module, &report, &notices);
	VEC_EACH(notice, &notices)
		capture_notice(&session->drain, *notice);
	capture_describe_module(&session->drain, &report);
}

struct error *loads_fill(struct process *process)
{
	AUTO_VEC VEC(struct load *) fresh = {0};
	VEC_EACH(entry, &process->loads) {
		struct load *load = *entry;
		if (load->stage != LOAD_RESERVED)
			continue;
		VEC_PUSH(&fresh, load);
		bitmap_deinit(&load->planned_coverage);
		plan_coverage(load->module->plan, &load->planned_coverage);
		describe_module(process->session, load->module);
	}
	if (!fresh.count)
		return NULL;

	// Before any probe runs, the drain must know what it will be told.
	FEATURES_WITH(i, control, announce)
		FEATURES[i]->control->announce(process);
	reconcile_new_loads(process);
	VEC_EACH(load, &fresh)
		(*load)->stage = LOAD_FILLED;
	process_publish_code(process, NULL, false);

	VEC_EACH(load, &fresh) {
		struct error *error = (*load)->area.size ? fill(process, *load) : NULL;
		if (!error)
			continue;
		// None of the rest may be taken for written.
		for (; load < fresh.items + fresh.count; load++)
			(*load)->stage = LOAD_RESERVED;
		return error;
	}
	return NULL;
}

struct error *loads_commit(struct process *process, struct caller *caller, struct freeze *freeze)
{
	VEC_EACH(entry, &process->loads) {
		struct load *load = *entry;
		if (load->stage != LOAD_FILLED)
			continue;
		load->stage = LOAD_PATCHED;
		if (!load->area.size)
			continue;
		// Stubs work whether or not the code is patched, so threads move first.
		if (freeze && load->image.stubs)
			TRY(move_threads_into(freeze, (struct borrowed_thread *)caller,
					      (struct stub_map){&load->area, load->image.stubs}));
		TRY(text_commit(&process->remote, caller, load_placement(load), &load->staging, &load->image.patches));
		FEATURES_WITH(i, control, commit)
			TRY(FEATURES[i]->control->commit(process, load));
		free(load->image.stubs);
		load->image.stubs = NULL;
		if (!load->area.foreign_changes)
			VEC_FREE(&load->image.patches);
	}
	return NULL;
}

struct error *loads_apply(struct process *process, struct caller *caller, struct freeze *freeze)
{
	TRY(loads_reserve(process, caller));
	TRY(loads_fill(process));
	return loads_commit(process, caller, freeze);
}

void loads_abandon(struct process *process, struct caller *caller)
{
	VEC_EACH(load, &process->loads)
		text_end_staging(caller, load_placement(*load), &(*load)->staging);
}
