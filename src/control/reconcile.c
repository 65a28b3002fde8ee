#include "control/reconcile.h"

#include <assert.h>

#include "base/units.h"
#include "probes/solve.h"

// After a failure. The wait doubles, and is far longer than the pause that the attempt cost the program.
static const uint64_t FIRST_RETRY_NS = 100 * NS_PER_MS, LAST_RETRY_NS = 10 * NS_PER_S, WAITS_PER_PAUSE = 50;

// A part of the process's memory, and where in `bytes` its new contents lie.
struct edit {
	uint64_t address, offset, size;
};

// All that is to change. It is worked out first, so that no lock is held while the process is paused.
struct revision {
	struct process *process;
	uint32_t generation;    // of the budget's decisions, that it brings the process up to
	struct probe_set *sets; // one for each load
	VEC(struct edit) edits;
	byte_vec bytes;
	probe_change_vec changes;
};

// Returns one for each load.
static struct probe_set *derive_sets(const struct process *process)
{
	AUTO_VEC VEC(struct probe_wish) wishes = {0};
	VEC_EACH(entry, &process->loads) {
		const struct load *load = *entry;
		struct probe_wish wish = {
			.plan = load->module->plan,
			.planned_coverage = &load->planned_coverage,
			.modes = load->module->wanted_modes,
		};
		VEC_PUSH(&wishes, wish);
	}
	struct probe_set *sets = NEW_ARRAY(struct probe_set, wishes.count);
	probe_sets_derive(wishes.items, wishes.count, sets);
	return sets;
}

static void destroy_sets(const struct process *process, struct probe_set *sets)
{
	for (size_t i = 0; sets && i < process->loads.count; i++)
		probe_set_deinit(&sets[i]);
	free(sets);
}

static void make_live(struct load *load, struct probe_set *set)
{
	probe_set_deinit(&load->live);
	load->live = *set;
	*set = (struct probe_set){0};
}

// Appends what the trace must be told if the function goes from its live mode to that of the set.
static void note_change(const struct load *load, const struct probe_set *set, uint32_t index, probe_change_vec *changes)
{
	enum probe_mode mode = probe_set_mode(set, index);
	if (mode == probe_set_mode(&load->live, index) || !plan_traces(load->module->plan, index))
		return;
	assert(mode != PROBE_TIMES);
	struct probe_change change = {
		.id = load->module->table.first_id + index,
		.to = mode == PROBE_COUNTS ? DEMOTED_TO_COUNTED : DEMOTED_TO_UNPATCHED,
	};
	VEC_PUSH(changes, change);
}

static void begin_epoch(struct process *process, const probe_change_vec *changes, bool at_load)
{
	epochs_add(&process->session->drain.epochs, process->pool->code.trace_process, changes, at_load);
}

void reconcile_new_loads(struct process *process)
{
	if (!process->session->budget)
		return;
	AUTO_VEC probe_change_vec changes = {0};
	struct probe_set *sets = derive_sets(process);
	for (size_t i = 0; i < process->loads.count; i++) {
		struct load *load = process->loads.items[i];
		if (load->stage != LOAD_RESERVED || !sets[i].modes)
			continue;
		for (uint32_t index = 0; index < load->module->table.function_count; index++)
			note_change(load, &sets[i], index, &changes);
		make_live(load, &sets[i]);
	}
	destroy_sets(process, sets);
	begin_epoch(process, &changes, true);
}

static void revision_deinit(struct revision *revision)
{
	destroy_sets(revision->process, revision->sets);
	VEC_FREE(&revision->edits);
	VEC_FREE(&revision->bytes);
	VEC_FREE(&revision->changes);
}

static void add_edit(struct revision *revision, uint64_t address, const void *bytes, size_t size)
{
	VEC_PUSH(&revision->edits, (struct edit){.address = address, .offset = revision->bytes.count, .size = size});
	bytes_append(&revision->bytes, bytes, size);
}

// Each edit leaves code that runs, whichever of the others have been made.
static void revise_function(struct revision *revision, const struct load *load, struct image_spec spec, uint32_t index,
			    struct stub_writer *writer)
{
	bool unpatch = image_revise(spec, index, load->places[index], writer);
	add_edit(revision, load->area.start + writer->offset, writer->stubs.items, writer->stubs.count);
	uint64_t from = UINT64_MAX, to = 0;
	VEC_EACH(patch, &writer->patches) {
		from = MIN(from, patch->address);
		to = MAX(to, patch->address + patch->size);
		if (!unpatch)
			add_edit(revision, load->bias + patch->address, patch->bytes, patch->size);
	}
	if (unpatch && from < to)
		add_edit(revision, load->bias + from, binary_at(load->module->binary, from).at, to - from);
}

static void revise_load(struct revision *revision, const struct load *load, const struct probe_set *set)
{
	struct image_spec spec = process_image_spec(revision->process, load, set);
	AUTO(stub_writer_deinit) struct stub_writer writer = {0};
	for (uint32_t index = 0; index < load->module->table.function_count; index++) {
		if (probe_sets_agree(&load->live, set, index))
			continue;
		revise_function(revision, load, spec, index, &writer);
		note_change(load, set, index, &revision->changes);
	}
}

static bool is_revisable(const struct load *load)
{
	return load->places && load->stage == LOAD_PATCHED;
}

static void prepare(struct revision *revision)
{
	struct process *process = revision->process;
	struct catalog *catalog = &process->session->catalog;
	LOCK_SCOPE(&catalog->lock);
	AUTO_VEC probe_change_vec wishes = {0};
	revision->generation = budget_take_wishes(process->session->budget, &wishes);
	VEC_EACH(wish, &wishes)
		catalog_want(catalog, wish->id, wish->to == DEMOTED_TO_COUNTED ? PROBE_COUNTS : PROBE_OFF);
	revision->sets = derive_sets(process);
	for (size_t i = 0; i < process->loads.count; i++)
		if (is_revisable(process->loads.items[i]))
			revise_load(revision, process->loads.items[i], &revision->sets[i]);
}

// Halfway through a hop, a thread is at an address that the original code uses for something else.
static struct error *finish_hop(const struct process *process, struct frozen_thread *thread)
{
	uint8_t code[CPU_JUMP_BYTES] = {0};
	error_discard(remote_read(&process->remote, cpu_pc(&thread->cpu), code, sizeof(code)));
	uint64_t target = cpu_jump_target(&thread->cpu, code);
	VEC_EACH(load, &process->loads) {
		const struct stub_area_entry *area = &(*load)->area;
		if (cpu_pc(&thread->cpu) - area->code_start < area->code_size && target - area->start < area->size &&
		    cpu_take_jump(&thread->cpu, target))
			return cpu_set(thread->tid, &thread->cpu);
	}
	return NULL;
}

static struct error *apply(void *context, struct freeze *freeze)
{
	const struct revision *revision = context;
	struct process *process = revision->process;
	VEC_EACH(thread, &freeze->threads)
		TRY(finish_hop(process, thread));
	begin_epoch(process, &revision->changes, false);
	VEC_EACH(edit, &revision->edits)
		TRY(remote_write(&process->remote, edit->address, revision->bytes.items + edit->offset, edit->size));
	return NULL;
}

static void note_failure(struct process *process, uint64_t pause_ns)
{
	uint64_t interval_ns = MAX(2 * process->retry_interval_ns, FIRST_RETRY_NS);
	process->retry_interval_ns = MIN(interval_ns, LAST_RETRY_NS);
	process->retry_ns = monotonic_ns() + MAX(process->retry_interval_ns, WAITS_PER_PAUSE * pause_ns);
}

static struct error *pause_and_apply(struct process *process, struct revision *revision)
{
	// Doing this early is safe: a tail call to a function that is to lose its exits then ends its caller by
	// estimate.
	process_publish_code(process, revision->sets, false);
	struct freeze freeze = {.pid = process->pid, .context = revision};
	struct error *error = freeze_run(&freeze, apply);
	if (error)
		note_failure(process, freeze.paused_ns);
	budget_charge(process->session->budget, freeze.paused_ns);
	return error;
}

static struct error *catch_up(struct process *process)
{
	// It shares the code, and cannot be paused along with its parent.
	if (capture_has_guest(&process->session->drain, process->pool))
		return NULL;
	AUTO(revision_deinit) struct revision revision = {.process = process};
	prepare(&revision);
	if (revision.edits.count)
		TRY(pause_and_apply(process, &revision));

	process->generation = revision.generation;
	process->retry_interval_ns = 0;
	for (size_t i = 0; i < process->loads.count; i++)
		if (is_revisable(process->loads.items[i]))
			make_live(process->loads.items[i], &revision.sets[i]);
	return NULL;
}

struct error *reconcile(struct process *process)
{
	struct budget *budget = process->session->budget;
	if (!budget || process->generation == budget->generation)
		return NULL;
	if (process->loader_is_busy || monotonic_ns() < process->retry_ns)
		return NULL;
	struct error *error = catch_up(process);
	drain_nudge(&process->session->drain);
	return error;
}
