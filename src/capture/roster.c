#include "capture/roster.h"

#include <assert.h>
#include <stdio.h>

enum {
	RECORD_BYTES = 256,
	// A sweep visits every stack, so it waits until so many have ended, and more if there are many stacks.
	FEWEST_TO_SWEEP = 32,
	STACKS_PER_ENDED = 16,
};

void roster_deinit(struct roster *roster)
{
	VEC_EACH(process, &roster->processes)
		free(process->command);
	VEC_FREE(&roster->processes);
	VEC_FREE(&roster->threads);
	VEC_FREE(&roster->ended_threads);
	VEC_FREE(&roster->ended_processes);
	VEC_FREE(&roster->forgotten);
	VEC_FREE(&roster->free_threads);
	VEC_FREE(&roster->free_processes);
}

static void drop_reference(struct roster *roster, uint32_t number)
{
	struct roster_process *process = &roster->processes.items[number];
	assert(process->references > 0);
	if (--process->references == 0)
		VEC_PUSH(&roster->free_processes, number);
}

uint32_t roster_add_process(struct roster *roster, const struct trace_process *process)
{
	bool reuses = roster->free_processes.count > 0;
	uint32_t number = reuses ? VEC_POP(&roster->free_processes) : (uint32_t)roster->processes.count;
	VEC_EXTEND_TO(&roster->processes, (size_t)number + 1);
	struct roster_process *entry = &roster->processes.items[number];
	free(entry->command);
	*entry = (struct roster_process){
		.pid = process->pid,
		.parent_pid = process->parent_pid,
		.command = must_strndup(process->command, MAX_NAME_LENGTH),
		.origin = process->origin,
		.lives = 1,
		// The number 0 always means the process that the recording began with.
		.references = number ? 1 : 2,
	};
	roster->added_bytes += RECORD_BYTES + strlen(entry->command);
	return number;
}

uint32_t roster_add_thread(struct roster *roster, uint32_t process, uint32_t tid)
{
	struct roster_process *owner = &roster->processes.items[process];
	assert(owner->lives > 0);
	owner->lives++;
	owner->references++;
	bool reuses = roster->free_threads.count > 0;
	uint32_t number = reuses ? VEC_POP(&roster->free_threads) : (uint32_t)roster->threads.count;
	if (reuses)
		drop_reference(roster, roster->threads.items[number].process);
	VEC_EXTEND_TO(&roster->threads, (size_t)number + 1);
	roster->threads.items[number] = (struct roster_thread){.process = process, .tid = tid};
	roster->added_bytes += RECORD_BYTES;
	return number;
}

void roster_name_thread(struct roster *roster, uint32_t thread, const char *name)
{
	snprintf(roster->threads.items[thread].name, THREAD_NAME_SIZE, "%s", name);
}

void roster_hold_process(struct roster *roster, uint32_t process)
{
	assert(roster->processes.items[process].lives > 0);
	roster->processes.items[process].lives++;
}

void roster_end_process(struct roster *roster, uint32_t process)
{
	uint32_t *lives = &roster->processes.items[process].lives;
	assert(*lives > 0);
	if (--*lives == 0)
		VEC_PUSH(&roster->ended_processes, process);
}

void roster_end_thread(struct roster *roster, uint32_t thread)
{
	VEC_PUSH(&roster->ended_threads, thread);
	roster_end_process(roster, roster->threads.items[thread].process);
}

bool roster_needs_sweep(const struct roster *roster)
{
	size_t ended = roster->ended_threads.count + roster->ended_processes.count;
	return ended >= MAX(roster->next_sweep, FEWEST_TO_SWEEP);
}

void roster_sweep(struct roster *roster, struct live_walk *tracker, struct live_walk *preview, uint64_t segments_begun)
{
	AUTO_FREE bool *is_named = NEW_ARRAY(bool, roster->threads.count);
	if (preview)
		live_walk_forget(preview, &roster->ended_threads, &roster->ended_processes);
	live_walk_forget(tracker, &roster->ended_threads, &roster->ended_processes);
	size_t stacks = live_walk_find_last_threads(tracker, is_named);

	VEC_EACH(process, &roster->ended_processes)
		VEC_PUSH(&roster->forgotten, (struct forgotten){segments_begun, *process, .is_process = true});
	roster->ended_processes.count = 0;
	size_t kept = 0;
	VEC_EACH(thread, &roster->ended_threads) {
		if (is_named[*thread])
			roster->ended_threads.items[kept++] = *thread;
		else
			VEC_PUSH(&roster->forgotten, (struct forgotten){segments_begun, *thread});
	}
	roster->ended_threads.count = kept;
	roster->next_sweep = kept + MAX(FEWEST_TO_SWEEP, stacks / STACKS_PER_ENDED);
}

void roster_reclaim(struct roster *roster, uint64_t segments_dropped)
{
	struct forgotten *items = roster->forgotten.items;
	size_t count = COUNT_UP_TO(items, roster->forgotten.count, segments_begun, segments_dropped);
	if (!count)
		return;
	for (size_t i = 0; i < count; i++) {
		if (items[i].is_process)
			drop_reference(roster, items[i].number);
		else
			VEC_PUSH(&roster->free_threads, items[i].number);
	}
	VEC_REMOVE(&roster->forgotten, 0, count);
}

void roster_write(const struct roster *roster, struct trace_writer *writer)
{
	VEC_EACH(process, &roster->processes)
		trace_write_process(writer, process->pid, process->parent_pid, process->command, process->origin);
	VEC_EACH(thread, &roster->threads) {
		uint32_t number = trace_write_thread(writer, thread->process, thread->tid);
		if (*thread->name)
			trace_write_thread_name(writer, number, thread->name);
	}
}
