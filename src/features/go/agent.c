// Agent code: follows goroutines as they are created, switched and preempted, and mutes those that are not wanted.
#include "agent/events.h"
#include "agent/stack.h"
#include "features/agent_table.h"
#include "features/go/agent_arch.h"
#include "features/go/agent_choice.h"
#include "features/go/agent_notes.h"
#include "features/go/point_ids.h"
#include <linux/sched.h>
#include <linux/signal.h>

struct go_thread {
	uint64_t task;          // the last goroutine that it ran
	uint64_t foreign_depth; // of that one's stack, where a callback on a thread of C's began
	// The goroutine that the probes' `root_sp` is of, its short id, and the top of its stack as it last resumed.
	uint64_t root_task, root_id, root_stack_top;
	bool root_is_native; // it is not on any goroutine's stack
};

DEFINE_THREAD_STATE(FEATURE_GO, go_thread)

#define UNKNOWN_ROOT_DEPTH MAX_NOTED_NUMBER

// There was no room to remember some goroutine's root.
static bool roots_unknown;
// Of the goroutines with a NOTE_PAST_ENTRY.
static _Atomic uint32_t past_entry_count;

static void park_root(struct agent_thread *thread)
{
	if (thread->probe.muted_for[MUTED_OUTSIDE_ROOT])
		return;
	struct go_thread *go = state_of(thread);
	uint64_t root_sp = thread->probe.root_sp;
	uint64_t depth = (go->root_stack_top - root_sp) / 8;
	bool is_on_other_stack = root_sp != ROOT_FOREVER && depth >= UNKNOWN_ROOT_DEPTH;
	go->root_is_native |= !go->root_task || is_on_other_stack;
	if (go->root_task && !notes_add(go->root_id, NOTE_IN_ROOT, MIN(depth, UNKNOWN_ROOT_DEPTH)))
		roots_unknown = true;
}

// Returns where the goroutine's root is now, or 0.
static uint64_t resume_root(uint64_t id, uint64_t stack_top)
{
	uint64_t depth;
	if (!notes_take(id, NOTE_IN_ROOT, &depth))
		return roots_unknown ? ROOT_FOREVER : 0;
	return depth == UNKNOWN_ROOT_DEPTH ? ROOT_FOREVER : stack_top - 8 * depth;
}

// A root belongs to its goroutine, whose stack may move before it runs again.
static void switch_root(struct agent_thread *thread, struct go_task task)
{
	struct go_thread *go = state_of(thread);
	park_root(thread);
	go->root_task = task.address;
	go->root_id = task.address ? short_id_of(task) : 0;
	go->root_stack_top = task.address ? FIELD_OF(task, stack_top) : 0;
	uint64_t root_sp = task.address ? resume_root(go->root_id, go->root_stack_top) : 0;
	thread->probe.root_sp = thread->probe.root_limit = go->root_is_native ? ROOT_FOREVER : root_sp;
	thread->probe.muted_for[MUTED_OUTSIDE_ROOT] = !thread->probe.root_sp;
}

static void switch_to(struct agent_thread *thread, struct go_task task)
{
	struct go_thread *go = state_of(thread);
	if (agent_state.settings.chooses_tasks)
		thread->probe.muted_for[MUTED_TASK] = !task.address || !is_chosen(task, FIELD_OF(task, labels));
	if (agent_state.settings.rooted && task.runtime && (task.address || go->root_task))
		switch_root(thread, task);
	if (task.address)
		go->task = task.address;
}

// A thread that C created is in a goroutine only from its outermost callback to that one's end.
static void follow_switch(struct agent_thread *thread, const struct go_tables *runtime, uint32_t point)
{
	struct go_thread *go = state_of(thread);
	const uint64_t *values = thread->probe.values;
	if (point == POINT_GO_CALLBACK && values[SWITCHED_TASK] != go->task)
		go->foreign_depth = values[SWITCHED_STACK_TOP] - values[SWITCHED_SP];
	if (point == POINT_GO_RUN || point == POINT_GO_CALLBACK)
		switch_to(thread, (struct go_task){runtime, values[SWITCHED_TASK]});
	// Before Go 1.23, the collector may shrink, and so move, the stack of a goroutine that is assisting it.
	if (point == POINT_GC + GC_ASSIST_END && go->root_task)
		switch_root(thread, (struct go_task){runtime, go->root_task});
	struct go_task last = {runtime, go->task};
	bool ends_callback = point == POINT_GO_CALLBACK_END && last.address;
	if (ends_callback && FIELD_OF(last, stack_top) - thread->probe.sp == go->foreign_depth) {
		go->task = go->foreign_depth = 0;
		switch_to(thread, outer_task(runtime));
	}
	if (point == POINT_GO_LEAVE || point == POINT_GO_STOPPED)
		switch_to(thread, (struct go_task){.runtime = runtime});
}

static void describe_new(struct agent_thread *thread, uint32_t word, struct go_task task, uint32_t sp)
{
	struct description description;
	description.words[0] = FIELD_OF(task, id);
	uint64_t start = start_of(task);
	description.words[1] = start;
	description.words[2] = FIELD_OF(task, creator_pc);
	description.count = 3;
	add_labels(&description, task.runtime, FIELD_OF(task, labels));
	bool needs_note = start != FIELD_OF(task, start_pc) && is_wanted_start(start);
	if (needs_note && !notes_add(short_id_of(task), NOTE_CHOSEN, 0))
		events_write_values(thread, POINT_WORD(POINT_GO_TOO_MANY, 0), sp, NULL, 0);
	events_write_values(thread, word, sp, description.words, description.count);
}

static void describe_labels(struct agent_thread *thread, const struct go_tables *runtime, uint64_t labels, uint32_t sp)
{
	struct go_task task =
		agent_state.settings.chooses_tasks ? current_task_in(runtime) : (struct go_task){.runtime = runtime};
	if (task.address)
		thread->probe.muted_for[MUTED_TASK] = !is_chosen(task, labels);
	struct description description;
	description.words[0] = thread->probe.muted_for[MUTED_TASK];
	description.count = 1;
	add_labels(&description, runtime, labels);
	events_write_values(thread, POINT_WORD(POINT_GO_LABELS, 0), sp, description.words, description.count);
}

static void find_place(struct agent_thread *thread)
{
	struct go_task task = current_task();
	uint64_t sp = thread->probe.sp;
	switch_to(thread, task);
	if (!task.address) {
		if (task.runtime)
			events_write_values(thread, POINT_WORD(POINT_GO_LEAVE, 0), (uint32_t)sp, NULL, 0);
		return;
	}
	uint64_t top = FIELD_OF(task, stack_top), bottom = word_of(task, task.runtime->layout.stack_top - 8);
	uint64_t own_sp = sp >= bottom && sp < top ? sp : FIELD_OF(task, saved_sp);
	const uint64_t values[] = {
		[SWITCHED_SP] = own_sp, [SWITCHED_ID] = FIELD_OF(task, id), [SWITCHED_STACK_TOP] = top};
	uint32_t run = POINT_WORD(POINT_GO_RUN, task.runtime->tag);
	events_write_values(thread, run, (uint32_t)sp, values, ARRAY_SIZE(values));
	if (own_sp != sp)
		events_write_values(thread, POINT_WORD(POINT_GO_SYSTEM, 0), (uint32_t)own_sp, &sp, 1);
}

static void forget_task(struct agent_thread *thread, struct go_task task)
{
	if (!task.address)
		return;
	notes_take(short_id_of(task), NOTE_CHOSEN, NULL);
	if (agent_state.settings.rooted)
		probe_leave_root(&thread->probe, true);
}

// Go keeps frame pointers, which lead from the system stack on to the goroutine's.
static bool see_signal(struct agent_thread *thread, const struct arrived_signal *signal)
{
	if (signal->number != SIGURG || !first_runtime())
		return false;
	struct own_memory memory = own_memory();
	uint64_t values[2 + GO_SAMPLED_FRAMES];
	values[0] = signal->pc;
	values[1] = word_at(&memory, signal->sp);
	size_t count = 2;
	for (uint64_t frame = signal->fp; frame && count < ARRAY_SIZE(values); frame = word_at(&memory, frame)) {
		uint64_t return_address = word_at(&memory, frame + 8);
		if (!return_address)
			break;
		values[count++] = return_address;
	}
	events_write_values(thread, POINT_WORD(POINT_GO_SIGNAL, 0), (uint32_t)signal->sp, values, count);
	return true;
}

static bool allow_preemption(struct agent_thread *thread, const struct interruption *interruption)
{
	uint32_t sp = (uint32_t)interruption->real_sp;
	enum preempted_place place = preemption_locate(interruption);
	if (place == PREEMPTED_UNRESUMABLE)
		return false;
	if (place == PREEMPTED_IN_RETURN)
		events_write(thread, WORD_EXIT, sp, NULL);
	if (place == PREEMPTED_PAST_ENTRY) {
		struct go_task task = current_task();
		if (!task.address || !notes_add(short_id_of(task), NOTE_PAST_ENTRY, 0))
			return false;
		atomic_fetch_add(&past_entry_count, 1);
	}
	events_write_values(thread, POINT_WORD(POINT_GO_PREEMPTED, 0), sp, NULL, 0);
	return true;
}

static void resume_preempted(struct agent_thread *thread)
{
	struct go_task task = past_entry_count ? current_task() : (struct go_task){0};
	bool past_entry = task.address && notes_take(short_id_of(task), NOTE_PAST_ENTRY, NULL);
	if (past_entry)
		atomic_fetch_sub(&past_entry_count, 1);
	preemption_resume(&thread->probe, past_entry);
}

static void serve_in_runtime(struct agent_thread *thread, const struct go_tables *runtime, uint32_t word, size_t count)
{
	const uint64_t *values = thread->probe.values;
	uint32_t sp = (uint32_t)thread->probe.sp;
	uint32_t point = point_id(word);
	uint64_t start = agent_now();
	if (point == POINT_GO_EXIT)
		forget_task(thread, current_task_in(runtime));
	if (point == POINT_GO_CREATE)
		describe_new(thread, word, (struct go_task){runtime, values[0]}, sp);
	else if (point == POINT_GO_LABELS)
		describe_labels(thread, runtime, values[0], sp);
	else
		events_write_values(thread, word, sp, values, count);

	if (agent_state.settings.chooses_tasks || agent_state.settings.rooted)
		follow_switch(thread, runtime, point);
	if (point == POINT_GO_CREATE || point == POINT_GO_LABELS)
		events_note_stall(thread, start, sp);
}

static void serve(struct agent_thread *thread, uint32_t word, size_t count)
{
	uint32_t point = point_id(word);
	const struct go_tables *runtime = runtime_tagged(point_argument(word));
	if (point == POINT_GO_RESUME)
		resume_preempted(thread);
	else if (point >= POINT_GO_ACQUIRE && point <= POINT_GO_HAND_OVER)
		stack_write_point(thread, word, count);
	else if (runtime)
		serve_in_runtime(thread, runtime, word, count);
	else
		events_write_values(thread, word, (uint32_t)thread->probe.sp, thread->probe.values, count);
}

static void begin_spawn(struct agent_thread *parent, struct agent_thread *child, uint64_t number)
{
	(void)number;
	state_of(child)->root_is_native = !(child->clone_flags & CLONE_THREAD) && state_of(parent)->root_is_native;
}

void go_plug_into_agent(struct agent_hooks *hooks)
{
	hooks->serve = serve;
	hooks->find_place = find_place;
	hooks->begin_spawn = begin_spawn;
	hooks->see_signal = see_signal;
	hooks->allow_call = allow_preemption;
}
