#include "model/lookahead.h"

#include <assert.h>

static bool leaves_calls_alone(uint32_t kind)
{
	switch (kind) {
	case EVENT_STALL:
	case EVENT_SPAWN:
	case EVENT_SYSCALL:
	case EVENT_SYSCALL_END:
	case EVENT_LOCK:
	case EVENT_COUNT:
	case EVENT_ALLOCATED:
	case EVENT_OFF_CPU:
	case EVENT_ELIDED:
	case EVENT_TOTALS:
	case EVENT_STATIC_PROBE:
		return true;
	default:
		return false;
	}
}

static void search_run(struct next_event *next, const struct event_chunk *chunk, struct event_run *run,
		       uint64_t from_ns)
{
	while (!next->is_known && run->next < run->end) {
		struct event event = event_run_next(chunk, run);
		if (event.time_ns < from_ns || leaves_calls_alone(event.kind))
			continue;
		bool has_values = event.kind == EVENT_ENTER_WITH || event.kind == EVENT_EXIT_WITH;
		*next = (struct next_event){
			.time_ns = event.time_ns,
			.sp = event.sp,
			.is_known = true,
			.is_of_call = event.kind < FIRST_EVENT_WITH_VALUE || has_values,
		};
	}
}

static void begin(struct lookahead *lookahead, const struct trace *trace, uint64_t from_ns)
{
	size_t before = COUNT_UP_TO(trace->checkpoints.items, trace->checkpoints.count, time_ns, from_ns - 1);
	lookahead->next_chunk = before ? trace->checkpoints.items[before - 1].next_events : 0;
	lookahead->by_thread = NEW_ARRAY(struct next_event, trace->threads.count);
}

struct next_event lookahead_find(struct lookahead *lookahead, const struct trace *trace, uint32_t thread,
				 uint64_t from_ns)
{
	assert(from_ns > 0 && thread < trace->threads.count);
	if (!lookahead->by_thread)
		begin(lookahead, trace, from_ns);
	struct event_chunk chunk = {0};
	while (!lookahead->by_thread[thread].is_known && lookahead->next_chunk < trace->event_chunks.count) {
		// The walk reports damage, if it gets so far.
		if (!event_chunk_load(&chunk, trace, lookahead->next_chunk++)) {
			lookahead->next_chunk = trace->event_chunks.count;
			break;
		}
		VEC_EACH(run, &chunk.runs)
			search_run(&lookahead->by_thread[run->thread], &chunk, run, from_ns);
	}
	event_chunk_deinit(&chunk);
	return lookahead->by_thread[thread];
}

void lookahead_deinit(struct lookahead *lookahead)
{
	free(lookahead->by_thread);
}
