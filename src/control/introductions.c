#include "control/introductions.h"

#include <sys/syscall.h>

#include "probes/solve.h"
#include "probes/store.h"

void introductions_prepare(struct process *process, const struct freeze *freeze)
{
	VEC_EACH(thread, &freeze->threads)
		if (cpu_may_restart(&thread->cpu))
			map_put(&process->syscall_by_tid, (uint64_t)thread->tid,
				(uint32_t)cpu_syscall_number(&thread->cpu));
}

static uint32_t syscall_of(const struct process *process, const struct frozen_thread *thread)
{
	uint32_t number = (uint32_t)cpu_syscall_number(&thread->cpu);
	uint32_t earlier = map_get(&process->syscall_by_tid, (uint64_t)thread->tid);
	return number == SYS_restart_syscall && earlier != NO_INDEX ? earlier : number;
}

static void list_modules(const struct process *process, struct live_unwinder *unwinder)
{
	VEC_EACH(entry, &process->loads) {
		const struct load *load = *entry;
		struct live_module module = {
			.binary = load->module->binary,
			.bias = load->bias,
			.stubs_start = load->area.start,
			.stubs_size = load->area.size,
		};
		VEC_PUSH(&unwinder->modules, module);
	}
}

// A runtime's tasks have stacks that the trace shifts, and whose place it has yet to learn.
static bool may_show_calls(const struct process *process)
{
	VEC_EACH(load, &process->loads)
		if ((*load)->runtime)
			return false;
	return !session_mutes(process->session) && process->session->options->selection.purpose != PLAN_TO_COUNT;
}

// Whether the call is past its entry's probe, and will have an exit.
static bool will_end(const struct load *load, const struct live_frame *frame)
{
	const struct plan *plan = load->module->plan;
	const struct function_plan *function = &plan->functions[frame->function];
	uint64_t offset = frame->address - load->bias - plan->binary->functions.items[frame->function].address;
	bool is_timed = load->stage == LOAD_PATCHED && function->selected && plan_traces(plan, frame->function) &&
			probe_set_mode(&load->live, frame->function) == PROBE_TIMES;
	return is_timed && !function->fragment && !function->filtered &&
	       offset > plan_outline(plan, frame->function).entry;
}

static void add_open_calls(const struct process *process, const struct live_stack *stack, uint64_t ticks,
			   slot_vec *slots)
{
	for (size_t i = stack->count; i-- > 0;) {
		const struct live_frame *frame = &stack->frames[i];
		if (frame->function == NO_INDEX || !frame->entry_sp ||
		    !will_end(process->loads.items[frame->module], frame))
			continue;
		uint32_t id = process->loads.items[frame->module]->module->table.first_id + frame->function;
		VEC_PUSH(slots, (struct slot){.ticks = id, .word = WORD_VALUE});
		VEC_PUSH(slots, (struct slot){.ticks = ticks,
					      .word = WORD(WORD_NOTE, NOTE_FOUND),
					      .sp = (uint32_t)frame->entry_sp});
	}
}

// Whether the innermost frame is at a system call that has points around it.
static bool has_points(const struct process *process, const struct frozen_thread *thread,
		       const struct live_frame *frame)
{
	if (frame->module == NO_INDEX)
		return false;
	const struct load *load = process->loads.items[frame->module];
	const struct plan *plan = load->module->plan;
	uint32_t index = binary_function_at(plan->binary, frame->address - load->bias);
	bool is_in_stub = cpu_pc(&thread->cpu) - load->area.start < load->area.size;
	if (!is_in_stub || index == NO_INDEX || !plan->functions[index].has_points ||
	    plan->functions[index].points_lost)
		return false;
	// The frame's address is that of the instruction's last byte.
	uint64_t end = frame->address + 1 - load->bias - plan->binary->functions.items[index].address;
	VEC_EACH(point, plan_points(plan, index))
		if (point->place == POINT_AFTER_OFFSET && point->offset + MACHINE_SYSCALL_SIZE == end)
			return true;
	return false;
}

static struct error *meet_sleeper(const struct found_sleeper *sleeper)
{
	const struct process *process = sleeper->process;
	FEATURES_WITH(i, control, meet_sleeper)
		TRY(FEATURES[i]->control->meet_sleeper(sleeper));
	uint32_t has_barrier = process->session->options->selection.purpose == PLAN_TO_DEMOTE;
	uint64_t address = sleeper->area + offsetof(struct agent_thread, probe.at_rest);
	return remote_write(&process->remote, address, &has_barrier, sizeof(has_barrier));
}

static struct error *introduce(struct process *process, const struct frozen_thread *thread,
			       struct live_unwinder *unwinder, uint32_t stream)
{
	AUTO_VEC slot_vec slots = {0};
	struct live_stack stack;
	bool is_asleep = cpu_may_restart(&thread->cpu);
	struct found_sleeper sleeper = {
		.process = process,
		.tid = thread->tid,
		.area = cpu_thread_area(&thread->cpu),
		.thread_pointer = cpu_thread_pointer(&thread->cpu),
		.ticks = process->session->kernel_clock ? monotonic_ns() : machine_ticks(),
		.syscall = syscall_of(process, thread),
		.registers = {.interrupted = !is_asleep},
		.stack = &stack,
		.slots = &slots,
	};
	cpu_unwind_frame(&thread->cpu, &sleeper.registers);
	live_stack_take(&stack, unwinder, sleeper.registers);
	if (may_show_calls(process) && !stack.has_handler)
		add_open_calls(process, &stack, sleeper.ticks, &slots);
	if (is_asleep && has_points(process, thread, stack.frames))
		TRY(meet_sleeper(&sleeper));
	if (!slots.count)
		return NULL;

	TRY(remote_write(&process->remote, sleeper.area + offsetof(struct agent_thread, stream), &stream,
			 sizeof(stream)));
	uint32_t inner_tid = process->pool->inner_pid == (uint32_t)process->pid
				     ? (uint32_t)thread->tid
				     : (uint32_t)procfs_status(thread->tid, "NSpid", 10, 0);
	pool_reader_introduce(process->pool,
			      (struct introduction){.stream = stream, .inner_tid = inner_tid, .slots = slots});
	slots = (slot_vec){0};
	return NULL;
}

struct error *introductions_make(struct process *process, const struct freeze *freeze)
{
	AUTO(live_unwinder_deinit) struct live_unwinder unwinder = {.remote = &process->remote};
	list_modules(process, &unwinder);
	uint32_t streams = (uint32_t)freeze->threads.count;
	TRY(remote_write(&process->remote, AGENT_FIELD(&process->agent, streams), &streams, sizeof(streams)));
	for (uint32_t i = 0; i < streams; i++)
		TRY(introduce(process, &freeze->threads.items[i], &unwinder, i + 1));
	map_deinit(&process->syscall_by_tid);
	return NULL;
}
