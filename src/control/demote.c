// Carries out the budget's wishes in a running process. The edits are worked out first, so that no lock is held
// while the process is being paused, and it waits for none.
#include "control/demote.h"

#include <linux/kcmp.h>
#include <sys/syscall.h>

#include "base/units.h"
#include "control/process.h"
#include "probes/hot_exits.h"
#include "probes/solve.h"

// After a failure. The wait doubles, and is far longer than the pause that the attempt cost the program.
static const uint64_t FIRST_RETRY_NS = 100 * NS_PER_MS, LAST_RETRY_NS = 10 * NS_PER_S, WAITS_PER_PAUSE = 50;

// A part of the process's memory, and where in `bytes` its new contents lie.
struct edit {
	uint64_t address, offset, size;
};

struct revision {
	struct process *process;
	VEC(struct edit) edits;
	byte_vec bytes;
	demotion_vec demotions;
	uint32_t generation;        // of the budget's decisions, that it brings the process up to
	VEC(size_t) plan_revisions; // likewise, for each of its loads
};

static void revision_deinit(struct revision *revision)
{
	VEC_FREE(&revision->edits);
	VEC_FREE(&revision->bytes);
	VEC_FREE(&revision->demotions);
	VEC_FREE(&revision->plan_revisions);
}

static void add_edit(struct revision *revision, uint64_t address, const void *bytes, size_t size)
{
	VEC_PUSH(&revision->edits, (struct edit){address, revision->bytes.count, size});
	bytes_append(&revision->bytes, bytes, size);
}

static void grant_wishes(struct process *process)
{
	struct drain *drain = &process->session->drain;

	VEC_EACH(wish, &drain->budget->wishes) {
		const struct ran_function *function = &drain->sink.functions.items[wish->function];
		plan_demote(function->module->plan, function->index,
			    wish->to == DEMOTED_TO_COUNTED ? PROBE_COUNTS : PROBE_OFF);
	}
	drain->budget->wishes.count = 0;
}

// Its `to` is DEMOTED_NOT if the function is still timed, or never was.
static struct trace_demotion describe_demotion(struct process *process, const struct module *module, uint32_t index)
{
	enum probe_mode mode = module->plan->functions[index].mode;
	if (mode == PROBE_TIMES || !plan_traces(module->plan, index))
		return (struct trace_demotion){.to = DEMOTED_NOT};
	return (struct trace_demotion){
		.process = process->pool->trace_process,
		.function = sink_function(&process->session->drain.sink, module->first_id + index),
		.to = mode == PROBE_COUNTS ? DEMOTED_TO_COUNTED : DEMOTED_TO_UNPATCHED,
	};
}

void demote_announce_load(struct process *process, const struct load *load)
{
	struct drain *drain = &process->session->drain;
	VEC_EACH(index, &load->module->plan->revised) {
		struct trace_demotion demotion = describe_demotion(process, load->module, *index);
		if (!demotion.to || demotion.to <= budget_recorded(drain->budget, demotion.function))
			continue;
		budget_add_news(drain->budget, &demotion, 1);
		budget_write_news(drain->budget);
	}
}

// Each edit leaves code that runs, whichever of the others have been made.
static void revise_function(struct revision *revision, const struct process *process, const struct load *load,
			    uint32_t index, struct stub_writer *writer)
{
	bool unpatch = image_revise(load_image_spec(process, load), index, load->places[index], writer);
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

static void revise_load(struct revision *revision, struct process *process, struct load *load)
{
	const struct plan *plan = load->module->plan;
	AUTO(stub_writer_deinit) struct stub_writer writer = {0};
	AUTO(map_deinit) struct map done = {0};
	for (size_t i = load->revisions; i < plan->revised.count; i++) {
		uint32_t index = plan->revised.items[i];
		if (map_get(&done, index) != NO_INDEX)
			continue;
		map_put(&done, index, 0);
		revise_function(revision, process, load, index, &writer);
		struct trace_demotion demotion = describe_demotion(process, load->module, index);
		if (demotion.to)
			VEC_PUSH(&revision->demotions, demotion);
	}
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

// Doing this early is safe: a tail call to such a function then ends its caller with an estimate.
static void expect_no_exits(struct process *process)
{
	VEC_EACH(load, &process->loads)
		for (size_t i = 0; (*load)->places && i < (*load)->module->plan->revised.count; i++) {
			uint32_t index = (*load)->module->plan->revised.items[i];
			if ((*load)->module->plan->functions[index].blind)
				bitmap_fill(&(*load)->coverage, index, index + 1, false);
		}
	memset(process->pool->code.cache, 0, sizeof(process->pool->code.cache));
}

static struct error *apply(void *context, struct freeze *freeze)
{
	const struct revision *revision = context;
	struct process *process = revision->process;
	VEC_EACH(thread, &freeze->threads)
		TRY(finish_hop(process, thread));
	budget_add_news(process->session->drain.budget, revision->demotions.items, revision->demotions.count);
	VEC_EACH(edit, &revision->edits)
		TRY(remote_write(&process->remote, edit->address, revision->bytes.items + edit->offset, edit->size));
	return NULL;
}

// It shares the code, and cannot be paused along with its parent.
static bool has_guest(struct process *process)
{
	VEC_EACH(guest, &process->pool->guests) {
		guest->gone = guest->gone || procfs_has_ended(guest->pid) ||
			      (guest->unwatched && syscall(SYS_kcmp, process->pid, guest->pid, KCMP_VM, 0, 0));
		if (!guest->gone)
			return true;
	}
	return false;
}

static bool is_revisable(const struct load *load)
{
	return load->places && load->stage == LOAD_PATCHED;
}

static void note_success(struct process *process, const struct revision *revision)
{
	process->generation = revision->generation;
	process->retry_interval_ns = 0;
	for (size_t i = 0; i < process->loads.count; i++)
		if (is_revisable(process->loads.items[i]))
			process->loads.items[i]->revisions = revision->plan_revisions.items[i];
}

static void note_failure(struct process *process, uint64_t pause_ns)
{
	uint64_t interval_ns = MAX(2 * process->retry_interval_ns, FIRST_RETRY_NS);
	process->retry_interval_ns = MIN(interval_ns, LAST_RETRY_NS);
	process->retry_ns = monotonic_ns() + MAX(process->retry_interval_ns, WAITS_PER_PAUSE * pause_ns);
}

// The catalog's lock is held. Returns false if the process cannot be revised now.
static bool prepare(struct revision *revision)
{
	struct process *process = revision->process;
	struct drain *drain = &process->session->drain;
	LOCK_SCOPE(&drain->lock);
	if (has_guest(process))
		return false;
	revision->generation = drain->budget->generation;
	AUTO_VEC VEC(struct plan_member) members = {0};
	grant_wishes(process);
	VEC_EACH(load, &process->loads)
		VEC_PUSH(&members, (struct plan_member){(*load)->module->plan});
	plan_drop_hot_exits(members.items, members.count);
	plan_review_exits(members.items, members.count);
	VEC_EACH(load, &process->loads) {
		VEC_PUSH(&revision->plan_revisions, (*load)->module->plan->revised.count);
		if (is_revisable(*load))
			revise_load(revision, process, *load);
	}
	if (revision->edits.count)
		expect_no_exits(process);
	return true;
}

static struct error *pause_and_apply(struct process *process, struct revision *revision)
{
	struct drain *drain = &process->session->drain;
	struct freeze freeze = {.pid = process->pid, .context = revision};
	struct error *error = freeze_run(&freeze, apply);
	if (error)
		note_failure(process, freeze.paused_ns);
	LOCK_SCOPE(&drain->lock);
	budget_write_news(drain->budget);
	budget_charge(drain->budget, freeze.paused_ns);
	return error;
}

static struct error *catch_up(struct process *process)
{
	AUTO(revision_deinit) struct revision revision = {.process = process};
	{
		LOCK_SCOPE(&process->session->catalog.lock);
		if (!prepare(&revision))
			return NULL;
	}
	if (revision.edits.count)
		TRY(pause_and_apply(process, &revision));
	note_success(process, &revision);
	return NULL;
}

struct error *process_demote(struct process *process)
{
	if (process->generation == process->session->drain.budget->generation || process->loader_is_busy)
		return NULL;
	if (monotonic_ns() < process->retry_ns)
		return NULL;
	struct error *error = catch_up(process);
	drain_nudge(&process->session->drain);
	return error;
}
