#include "capture/sink.h"

#include "capture/demotion_log.h"

enum {
	MAX_NOTICES = 100,
	// A reader that seeks walks through at most about so many events that it does not need.
	CHECKPOINT_INTERVAL = 2 << 20,
	EVENTS_PER_CHECKPOINT_BYTE = 64,
	SPARE_DEMOTIONS = 4096,
};

static void take_chunk(struct encoder *encoder, const struct column_data columns[COLUMN_COUNT])
{
	struct sink *sink = (struct sink *)((uint8_t *)encoder - offsetof(struct sink, encoder));
	VEC_EACH(walk, &sink->walks)
		if (event_chunk_view(&sink->chunk, &sink->outline, columns))
			live_walk_chunk(*walk, &sink->chunk);
	if (sink->elider)
		elider_take(sink->elider, columns);
	else if (!sink->watcher && (!sink->flight || sink->flight->segments.count))
		trace_write_events(sink->writer, columns);
}

void sink_init(struct sink *sink, struct trace_writer *writer, struct watcher *watcher, bool kernel_clock,
	       struct probe_cost calibrated)
{
	*sink = (struct sink){.writer = writer, .watcher = watcher, .next_checkpoint = CHECKPOINT_INTERVAL};
	sink->dictionary =
		(struct dictionary){.sink = sink, .writer = writer, .outline = &sink->outline, .watcher = watcher};
	encoder_init(&sink->encoder, writer);
	sink->encoder.take = take_chunk;
	clock_init(&sink->clock, kernel_clock);
	cost_meter_init(&sink->cost, calibrated);
}

void sink_deinit(struct sink *sink)
{
	FREE_FEATURE_STATES(sink, deinit_sink);
	encoder_deinit(&sink->encoder);
	dictionary_deinit(&sink->dictionary);
	map_deinit(&sink->frame_by_key);
	map_deinit(&sink->place_by_key);
	cost_meter_deinit(&sink->cost);
	strings_deinit(&sink->notices);
	tracker_deinit(&sink->tracker);
	VEC_EACH(walk, &sink->walks)
		live_walk_destroy(*walk);
	VEC_FREE(&sink->walks);
	elider_destroy(sink->elider);
	VEC_FREE(&sink->outline.threads);
	VEC_FREE(&sink->outline.roots);
	VEC_FREE(&sink->outline.demotions);
	VEC_FREE(&sink->quick_paths);
	VEC_FREE(&sink->more);
	event_chunk_deinit(&sink->chunk);
}

void sink_start(struct sink *sink, const struct trace_start *start)
{
	trace_write_start(sink->writer, start);
	trace_writer_flush(sink->writer);
	sink->outline.start = (struct trace_start){
		.probe_cost_ps = start->probe_cost_ps,
		.features = start->features,
		.kernel = start->kernel,
		.sample_source = start->sample_source,
	};
	sink->tracker.walk = live_walk_create(&sink->outline, &sink->no_visitor);
	if (start->min_duration_ns)
		sink->elider = elider_create(&sink->outline, sink->writer, start->min_duration_ns);
}

void sink_add_walk(struct sink *sink, struct call_visitor *visitor)
{
	VEC_PUSH(&sink->walks, live_walk_create(&sink->outline, visitor));
}

void sink_use_quick_path(struct sink *sink, quick_path *path)
{
	VEC_EACH(known, &sink->quick_paths)
		if (*known == path)
			return;
	VEC_PUSH(&sink->quick_paths, path);
}

static void write_checkpoint(struct sink *sink)
{
	AUTO_VEC byte_vec state = {0};
	AUTO_VEC byte_vec starts = {0};
	// Only a snapshot lacks the entries of the calls that are open here.
	byte_vec *wanted_starts = sink->flight ? &starts : NULL;
	uint64_t time_ns = MAX(sink->read_until_ns, sink->tracker.latest_ns);
	encoder_flush(&sink->encoder);
	live_walk_save(sink->tracker.walk, &state, wanted_starts);
	if (sink->flight)
		flight_begin_segment(sink->flight, time_ns);
	if (state.count <= MAX_CHUNK_SIZE / 2)
		trace_write_checkpoint(sink->writer, time_ns, &state, wanted_starts);
	sink->next_checkpoint =
		sink->tallies.events + MAX(CHECKPOINT_INTERVAL, EVENTS_PER_CHECKPOINT_BYTE * state.count);
}

// `process` is one whose number is being given to another, or NO_INDEX.
static void compact_demotions(struct sink *sink, uint32_t process)
{
	AUTO_VEC VEC(struct live_walk *) walks = {0};
	VEC_EACH(walk, &sink->walks)
		VEC_PUSH(&walks, *walk);
	VEC_PUSH(&walks, sink->tracker.walk);
	if (sink->flight->preview.walk)
		VEC_PUSH(&walks, sink->flight->preview.walk);
	demotion_log_compact(&sink->outline, flight_from_ns(sink->flight), process, walks.items, walks.count);
	sink->flight->compacted_demotions = sink->outline.demotions.count;
}

static void forget_ended(struct sink *sink)
{
	const struct roster *roster = &sink->flight->roster;
	if (sink->walks.count)
		encoder_flush(&sink->encoder);
	VEC_EACH(walk, &sink->walks)
		live_walk_forget(*walk, &roster->ended_threads, &roster->ended_processes);
	flight_forget_ended(sink->flight, &sink->tracker, clock_latest_ns(&sink->clock));
}

void sink_begin_round(struct sink *sink, uint64_t until_ns)
{
	tracker_end_round(&sink->tracker);
	if (sink->flight && flight_needs_sweep(sink->flight, clock_latest_ns(&sink->clock)))
		forget_ended(sink);
	if (sink->flight && sink->outline.demotions.count > 2 * sink->flight->compacted_demotions + SPARE_DEMOTIONS)
		compact_demotions(sink, NO_INDEX);
	bool is_due = sink->flight ? flight_needs_segment(sink->flight) : sink->tallies.events >= sink->next_checkpoint;
	if (is_due && !sink->skimming && !sink->watcher)
		write_checkpoint(sink);
	encoder_begin_round(&sink->encoder);
	sink->read_until_ns = MAX(sink->read_until_ns, until_ns);
}

void sink_flush(struct sink *sink)
{
	encoder_flush(&sink->encoder);
	if (sink->elider)
		elider_write_totals(sink->elider);
	trace_writer_flush(sink->writer);
}

struct trace_end sink_end(const struct sink *sink)
{
	// Totals of short calls have had the first figure taken out.
	struct probe_cost cost = sink->elider ? sink->cost.calibrated : cost_meter_read(&sink->cost);
	return (struct trace_end){
		.duration_ns = clock_latest_ns(&sink->clock),
		.events = sink->tallies.events,
		.calls = sink->tallies.calls,
		.lost_events = sink->tallies.lost_events,
		.probe_cost_ps = cost.typical_ps,
		.probe_error_ps = cost.error_ps,
	};
}

uint32_t sink_add_process(struct sink *sink, const struct trace_process *process)
{
	sink->tallies.processes += process->origin != ORIGIN_EXEC;
	uint32_t number = sink->flight ? roster_add_process(&sink->flight->roster, process)
				       : trace_write_process(sink->writer, process->pid, process->parent_pid,
							     process->command, process->origin);
	if (sink->flight && map_get(&sink->flight->demoted_processes, number) != NO_INDEX) {
		map_remove(&sink->flight->demoted_processes, number);
		compact_demotions(sink, number);
	}
	sink->outline.processes.count = MAX(sink->outline.processes.count, (size_t)number + 1);
	return number;
}

uint32_t sink_add_thread(struct sink *sink, uint32_t process, uint32_t tid)
{
	uint32_t number = sink->flight ? roster_add_thread(&sink->flight->roster, process, tid)
				       : trace_write_thread(sink->writer, process, tid);
	VEC_EXTEND_TO(&sink->outline.threads, (size_t)number + 1);
	sink->outline.threads.items[number] = (struct trace_thread){.process = process, .tid = tid, .name = ""};
	return number;
}

void sink_name_thread(struct sink *sink, uint32_t thread, const char *name)
{
	if (sink->flight)
		roster_name_thread(&sink->flight->roster, thread, name);
	else
		trace_write_thread_name(sink->writer, thread, name);
}

void sink_end_thread(struct sink *sink, uint32_t thread)
{
	if (sink->flight)
		roster_end_thread(&sink->flight->roster, thread);
}

void sink_end_process(struct sink *sink, uint32_t process)
{
	if (sink->flight)
		roster_end_process(&sink->flight->roster, process);
}

void sink_add_task(struct sink *sink, const struct trace_task *task)
{
	trace_write_task(sink->writer, task);
	live_walk_meet(sink->tracker.walk, task);
}

void sink_demote(struct sink *sink, struct trace_demotion demotion)
{
	VEC_PUSH(&sink->outline.demotions, demotion);
	if (sink->flight)
		map_put(&sink->flight->demoted_processes, demotion.process, 0);
	else
		trace_write_demotion(sink->writer, &demotion);
	if (sink->demotion_listener)
		sink->demotion_listener->hear(sink->demotion_listener, &demotion);
	if (sink->watcher)
		sink->watcher->demote(sink->watcher, demotion.function, demotion.to);
}

static void add_notice(struct sink *sink, const char *text, bool is_gap)
{
	// The first gap is what marks the trace as incomplete, so it is kept however many notices came before.
	bool is_first_gap = is_gap && !sink->has_gap;
	if (sink->notices.count >= MAX_NOTICES && !is_first_gap)
		text = "further notices are left out";
	VEC_EACH(notice, &sink->notices)
		if (!strcmp(*notice, text))
			return;
	sink->has_gap |= is_gap;
	VEC_PUSH(&sink->notices, must_strdup(text));
	if (is_gap)
		trace_write_gap(sink->writer, text);
	else
		trace_write_notice(sink->writer, text);
}

void sink_notice(struct sink *sink, const char *text)
{
	add_notice(sink, text, false);
}

void sink_gap(struct sink *sink, const char *text)
{
	add_notice(sink, text, true);
}

void sink_write_names(struct sink *sink)
{
	FEATURES_WITH(i, capture, write_names)
		FEATURES[i]->capture->write_names(sink);
}
