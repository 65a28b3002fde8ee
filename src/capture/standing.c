#include "capture/standing.h"

#include "target/live_stack.h"
#include "target/thread_areas.h"

struct standing {
	bool is_prepared;
	struct thread_areas areas;
	struct map area_by_tid;
	struct live_unwinder unwinder;
};

static void standing_deinit(struct standing *standing)
{
	VEC_FREE(&standing->areas.all);
	map_deinit(&standing->area_by_tid);
	live_unwinder_deinit(&standing->unwinder);
}

static void prepare(struct standing *standing, const struct code_views *code)
{
	standing->is_prepared = true;
	standing->areas.remote = code->remote;
	standing->areas.agent =
		(struct agent_link){.start = code->agent_start, .header = {.state = (uint32_t)code->agent_size}};
	thread_areas_survey(&standing->areas);
	for (uint32_t i = 0; i < standing->areas.all.count; i++)
		map_put(&standing->area_by_tid, standing->areas.all.items[i].inner_tid, i);
	standing->unwinder.remote = &code->remote;
	VEC_EACH(view, &code->views) {
		struct live_module module = {
			.binary = view->table->binary,
			.bias = view->bias,
			.stubs_start = view->stubs_start,
			.stubs_size = view->stubs_size,
		};
		VEC_PUSH(&standing->unwinder.modules, module);
	}
}

size_t standing_stack(struct standing *standing, const struct transcriber *at, uint32_t sp, stack_extender *extend,
		      uint64_t values[MAX_EVENT_VALUES])
{
	if (!standing->is_prepared)
		prepare(standing, at->code);
	uint32_t index = map_get(&standing->area_by_tid, at->thread->inner_tid);
	if (index == NO_INDEX)
		return 0;
	uint64_t area = standing->areas.all.items[index].address;
	struct probe_state before, after;
	if (error_discard(remote_read(&at->code->remote, area, &before, sizeof(before))) || !before.call_began ||
	    (uint32_t)before.sp != sp)
		return 0;

	struct unwind_frame frame = {.interrupted = true};
	unwind_frame_set(&frame, MACHINE_DWARF_PC, before.resume);
	unwind_frame_set(&frame, MACHINE_DWARF_SP, before.sp);
	unwind_frame_set(&frame, MACHINE_DWARF_FP, before.fp);
	struct live_stack stack;
	live_stack_take(&stack, &standing->unwinder, frame);
	for (size_t i = 0; i < stack.count; i++)
		values[i] = stack.frames[i].address + 1;
	size_t count = extend(at->code, area, values, stack.count);
	// Nothing has kept it from going on.
	if (error_discard(remote_read(&at->code->remote, area, &after, sizeof(after))) ||
	    after.call_began != before.call_began)
		return 0;
	return count;
}

static void end_thread(const struct transcriber *at, struct standing *standing)
{
	struct thread_transcript *thread = at->thread;
	uint64_t time_ns = thread->time_ns, events = thread->events;
	FEATURES_WITH(i, capture, add_standing)
		FEATURES[i]->capture->add_standing(at, standing);
	struct point_event end = {.kind = EVENT_END, .sp = thread->sp, .value = END_RECORDING};
	transcript_add_alone(at, &end, clock_latest_ns(&at->sink->clock));
	thread->time_ns = time_ns;
	thread->events = events;
}

static void end_threads(struct sink *sink, struct pool_reader *reader)
{
	AUTO(standing_deinit) struct standing standing = {0};
	for (size_t i = 0; i < reader->streams.count; i++) {
		struct transcriber at = {.sink = sink, .code = &reader->code, .thread = pool_reader_thread(reader, i)};
		if (at.thread->first_ns && !at.thread->ended)
			end_thread(&at, &standing);
	}
}

uint64_t standing_write(struct sink *sink, struct pool_reader *const *readers, size_t count, byte_vec *chunks)
{
	struct encoder recording = sink->encoder;
	uint64_t events_before = sink->tallies.events;
	struct trace_writer *writer = trace_writer_create_buffer(chunks);
	encoder_init(&sink->encoder, writer);
	encoder_begin_round(&sink->encoder);
	for (size_t i = 0; i < count; i++)
		end_threads(sink, readers[i]);
	encoder_flush(&sink->encoder);
	encoder_deinit(&sink->encoder);
	error_discard(trace_writer_close(writer, NULL));

	uint64_t events = sink->tallies.events - events_before;
	sink->encoder = recording;
	sink->tallies.events = events_before;
	return events;
}
