#include "model/lookahead.h"

#include <assert.h>

static bool may_change_calls(uint32_t kind)
{
	switch (kind) {
	case EVENT_SWITCH:
	case EVENT_LOST:
	case EVENT_SIGNAL_STACK:
	case EVENT_BORN:
	case EVENT_END:
	case EVENT_SUSPEND:
	case EVENT_TASK_RUN:
	case EVENT_TASK_BORROW:
	case EVENT_TASK_STATE:
	case EVENT_TASK_RELEASE:
	case EVENT_TASK_LEAVE:
	case EVENT_TASK_FOREIGN:
	case EVENT_TASK_CREATE:
	case EVENT_TASK_LABELS:
		return true;
	default:
		return event_kind_is_of_call(kind);
	}
}

static void search_run(struct next_event *next, const struct event_chunk *chunk, struct event_run *run,
		       uint64_t from_ns)
{
	while (!next->is_known && run->next < run->end) {
		struct event event = event_run_next(chunk, run);
		if (event.time_ns < from_ns || !may_change_calls(event.kind))
			continue;
		*next = (struct next_event){
			.time_ns = event.time_ns,
			.sp = event.sp,
			.is_known = true,
			.is_of_call = event_kind_is_of_call(event.kind),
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
