#include "capture/snapshots.h"

#include "base/units.h"
#include "capture/jit.h"
#include "capture/standing.h"
#include <inttypes.h>
#include <string.h>

enum {
	// Triggers get so many snapshots at once, and then one for each refill.
	BURST = 10,
	RESOLUTION = 256, // parts of a trigger's limit
};

static const uint64_t GAP_NS = NS_PER_S, REFILL_NS = 60 * NS_PER_S;
static const uint64_t MAX_ADVISED_SIZE = UINT64_C(1) << 40;
static const double ADVICE_MARGIN = 1.5;

void snapshots_deinit(struct snapshots *snapshots)
{
	free(snapshots->cause);
}

void snapshots_ask(struct snapshots *snapshots, char *cause)
{
	free(snapshots->cause);
	snapshots->cause = cause;
	snapshots->trigger_start_ns = snapshots->trigger_end_ns = 0;
}

static bool is_trigger(const struct snapshots *snapshots, const struct call *call)
{
	if (call->duration_ns <= snapshots->shortest_trigger_ns || call->outcome == OUTCOME_UNFINISHED)
		return false;
	const struct known_function *function = &snapshots->sink->dictionary.functions.items[call->function];
	const struct module_table *table = function->module->table;
	uint64_t limit_ns = table->lookups->trigger_ns_of(table, function->index);
	return limit_ns && call->duration_ns > limit_ns;
}

static void check_trigger(struct call_visitor *visitor, const struct call *call)
{
	struct snapshots *snapshots = (struct snapshots *)visitor;
	if (!is_trigger(snapshots, call))
		return;
	uint64_t now_ns = clock_latest_ns(&snapshots->sink->clock);
	bool has_allowance = snapshots->refilled_ns <= now_ns + (BURST - 1) * REFILL_NS;
	// Waiting for its turn would let the call slip out of the window.
	if (now_ns < snapshots->allowed_ns || !has_allowance) {
		snapshots->missed_triggers++;
		return;
	}
	if (snapshots->cause)
		return;
	AUTO_FREE char *name = dictionary_function_name(&snapshots->sink->dictionary, call->function);
	snapshots->refilled_ns = MAX(snapshots->refilled_ns, now_ns) + REFILL_NS;
	snapshots_ask(snapshots, must_format("%s took %s", name, label_duration(call->duration_ns).text));
	snapshots->trigger_start_ns = call->frame->start_ns;
	snapshots->trigger_end_ns = call->time_ns;
}

void snapshots_watch_triggers(struct snapshots *snapshots, uint64_t shortest_trigger_ns)
{
	struct tracker *preview = &snapshots->sink->flight->preview;
	snapshots->visitor.leave = check_trigger;
	snapshots->shortest_trigger_ns = shortest_trigger_ns;
	preview->walk = live_walk_create(&snapshots->sink->outline, &snapshots->visitor);
	// No clock ticks slower than once a nanosecond.
	preview->resolution = MAX(shortest_trigger_ns / RESOLUTION, 1);
}

bool snapshots_are_due(const struct snapshots *snapshots)
{
	bool is_allowed = clock_latest_ns(&snapshots->sink->clock) >= snapshots->allowed_ns;
	return snapshots->cause && is_allowed && !snapshot_queue_is_full(&snapshots->queue);
}

static void note_condensed(const struct flight *flight, struct trace_writer *writer)
{
	AUTO_FREE char *text = must_format("to keep the beginning of a stall, calls of less than %s before %s are only "
					   "counted, and such sleeps are missing; a larger --flight keeps more",
					   label_duration(flight->least_ns).text,
					   label_duration(flight->segments.items[flight->condensed].from_ns).text);
	trace_write_notice(writer, text);
}

void snapshots_write(struct sink *sink, struct trace_writer *writer, const char *cause, struct trace_end *end)
{
	struct flight *flight = sink->flight;
	roster_write(&flight->roster, writer);
	trace_write_records_of(writer, sink->writer);
	VEC_EACH(demotion, &sink->outline.demotions)
		trace_write_demotion(writer, demotion);
	FEATURES_WITH(i, capture, write_snapshot)
		FEATURES[i]->capture->write_snapshot(sink, writer);
	if (!flight->segments.count)
		return;

	const struct segment_of_flight *first = flight->segments.items;
	trace_write_window(writer, first->from_ns, cause);
	if (flight->condensed)
		note_condensed(flight, writer);
	VEC_EACH(segment, &flight->segments) {
		trace_write_chunks(writer, segment == &VEC_LAST(&flight->segments) ? &flight->open : &segment->chunks);
		end->events -= segment->removed_events;
	}
	end->events -= first->before.events;
	end->calls -= first->before.calls;
	end->lost_events = MAX(end->lost_events, sink->tallies.noted_lost) - first->before.noted_lost;
}

// weft.trace gives weft.1.trace.
static char *numbered_path(const char *path, uint32_t number)
{
	const char *name = basename(path), *dot = strrchr(name, '.');
	int stem = (int)(dot && dot > name ? (size_t)(dot - path) : strlen(path));
	return must_format("%.*s.%u%s", stem, path, number, path + stem);
}

// The next power of two that would have reached back to the trigger's start, at the pace of what the window holds.
static uint64_t estimate_needed_size(const struct snapshots *snapshots, uint64_t from_ns)
{
	uint64_t now_ns = clock_latest_ns(&snapshots->sink->clock);
	double factor = (double)(now_ns - snapshots->trigger_start_ns) / (double)MAX(now_ns - from_ns, 1);
	uint64_t size = snapshots->sink->flight->room * SLOT_SIZE;
	uint64_t needed = 1 << 20;
	while (needed < MAX_ADVISED_SIZE && (double)needed < ADVICE_MARGIN * factor * (double)size)
		needed *= 2;
	return needed;
}

// Says so if the call that triggered the snapshot does not fit in it. The caller frees the text.
static char *describe_cause(const struct snapshots *snapshots)
{
	uint64_t from_ns = flight_from_ns(snapshots->sink->flight);
	if (!snapshots->trigger_end_ns || snapshots->trigger_start_ns >= from_ns)
		return must_strdup(snapshots->cause);
	uint64_t held_ns = snapshots->trigger_end_ns - MIN(from_ns, snapshots->trigger_end_ns);
	AUTO_FREE char *held =
		held_ns ? must_format("only the last %s", label_duration(held_ns).text) : must_strdup("none");
	return must_format("%s, and the snapshot holds %s of it (try a larger --flight, %" PRIu64
			   "M or more, or trace fewer functions)",
			   snapshots->cause, held, estimate_needed_size(snapshots, from_ns) >> 20);
}

void snapshots_take(struct snapshots *snapshots, struct pool_reader *const *readers, size_t count)
{
	struct sink *sink = snapshots->sink;
	snapshots->count++;
	struct snapshot snapshot = {
		.path = numbered_path(snapshots->path, snapshots->count),
		.cause = describe_cause(snapshots),
		.report = snapshots->report,
	};
	if (snapshots->keeper)
		snapshots->keeper->address(snapshots->keeper, &snapshot);
	snapshots_ask(snapshots, NULL);
	snapshots->allowed_ns = clock_latest_ns(&sink->clock) + GAP_NS;

	AUTO_VEC byte_vec standing = {0};
	uint64_t standing_events = standing_write(sink, readers, count, &standing);
	jit_catch_up(sink);
	sink_write_names(sink);
	struct trace_end end = sink_end(sink);
	end.lost_events = 0;
	struct trace_writer *writer = trace_writer_create_buffer(&snapshot.chunks);
	snapshots_write(sink, writer, snapshot.cause, &end);
	trace_write_chunks(writer, &standing);
	end.events += standing_events;
	trace_write_end(writer, &end);
	const byte_vec *records = trace_writer_records(writer);
	bytes_append(&snapshot.records, records->items, records->count);
	snapshot.files = dictionary_list_files(&sink->dictionary);
	snapshot.error = trace_writer_close(writer, NULL);
	snapshot_queue_add(&snapshots->queue, snapshot);
}
