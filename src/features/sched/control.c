#include "features/sched/control.h"

#include "control/introductions.h"
#include "features/python/remote_walk.h"
#include "features/python/versions.h"
#include "features/sched/agent_thread.h"
#include "features/sched/point_ids.h"
#include "features/sched/settings.h"
#include "protocol/blocking_calls.h"

static void add_needs(const struct selection *selection, struct recording_needs *needs)
{
	if (!sched_settings(selection)->enabled)
		return;
	needs->recorded |= RECORDED_SCHED | (sched_settings(selection)->is_budgeted ? RECORDED_ONLY_WAITS : 0);
	needs->stacks = needs->switches = needs->counts_sleeps = true;
	needs->examines_files = sched_settings(selection)->follows_channels;
	if (needs->examines_files)
		needs->recorded |= sched_settings(selection)->thrift ? RECORDED_SOME_CHANNELS : RECORDED_CHANNELS;
}

static void add_value(slot_vec *slots, uint64_t value)
{
	VEC_PUSH(slots, (struct slot){.ticks = value, .word = WORD_VALUE});
}

static void add_python_frames(const struct found_sleeper *sleeper)
{
	struct python_walker walker = {0};
	VEC_EACH(load, &sleeper->process->loads) {
		const struct python_module *python = python_module((*load)->module->plan);
		if (python && !walker.layout)
			walker.layout = python->layout;
	}
	uint64_t words[PYTHON_FRAMES_OF_WAIT * PYTHON_FRAME_WORDS];
	size_t count = python_walk_remote(&walker, &sleeper->process->remote, sleeper->thread_pointer, words,
					  PYTHON_FRAMES_OF_WAIT);
	for (size_t i = 0; i < count; i++)
		add_value(sleeper->slots, words[i]);
}

// Does what the agent would have done before the call.
static struct error *meet_sleeper(const struct found_sleeper *sleeper)
{
	const struct process *process = sleeper->process;
	if (!sched_settings(&process->session->options->selection)->enabled || !syscall_can_block(sleeper->syscall))
		return NULL;
	const uint64_t *registers = sleeper->registers.registers;
	const uint64_t values[SYSCALL_VALUE_COUNT] = {
		[SYSCALL_NUMBER] = sleeper->syscall,
		[SYSCALL_FIRST_ARGUMENT] = registers[MACHINE_ARGUMENT_0],
		[SYSCALL_SECOND_ARGUMENT] = registers[MACHINE_ARGUMENT_1],
		[SYSCALL_SLEEPS] = procfs_status(sleeper->tid, "voluntary_ctxt_switches", 10, 0),
	};
	for (size_t i = 0; i < ARRAY_SIZE(values); i++)
		add_value(sleeper->slots, values[i]);
	for (size_t i = 0; i < sleeper->stack->count; i++)
		add_value(sleeper->slots, sleeper->stack->frames[i].address + 1);
	add_python_frames(sleeper);
	struct slot event = {.ticks = sleeper->ticks,
			     .word = POINT_WORD(POINT_SYSCALL, 0),
			     .sp = (uint32_t)registers[MACHINE_DWARF_SP]};
	VEC_PUSH(sleeper->slots, event);

	struct sched_thread state = {.open_syscalls = 1, .numbers = (uint16_t)sleeper->syscall};
	uint64_t address = sleeper->area + offsetof(struct agent_thread, features[FEATURE_SCHED]);
	return remote_write(&process->remote, address, &state, sizeof(state));
}

const struct control_hooks sched_control_hooks = {.add_needs = add_needs, .meet_sleeper = meet_sleeper};
