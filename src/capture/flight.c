#include "capture/flight.h"

#include <inttypes.h>

#include "base/demangle.h"
#include "base/units.h"
#include "features/locks/numbering.h"
#include "probes/store.h"

enum {
	// Triggers get so many snapshots at once, and then one for each refill.
	BURST = 10,
	RESOLUTION = 256, // parts of a trigger's limit
	SEGMENTS_PER_FLIGHT = 8,
};

static const uint64_t GAP_NS = NS_PER_S, REFILL_NS = 60 * NS_PER_S;
// However few have ended, since one process may have had very many stacks.
static const uint64_t SWEEP_INTERVAL_NS = 10 * NS_PER_S;
static const uint64_t MAX_ADVISED_SIZE = UINT64_C(1) << 40;
static const double ADVICE_MARGIN = 1.5;

void flight_init(struct flight *flight, struct sink *sink, uint64_t size)
{
	*flight = (struct flight){.sink = sink, .room = size / SLOT_SIZE};
}

static void check_trigger(struct call_visitor *visitor, const struct call *call)
{
	struct flight *flight = (struct flight *)visitor;
	if (call->duration_ns <= flight->shortest_trigger_ns || call->outcome == OUTCOME_UNFINISHED)
		return;
	const struct ran_function *function = &flight->sink->functions.items[call->function];
	const struct function_extras *extras = plan_extras(function->module->plan, function->index);
	if (!extras || !extras->trigger_ns || call->duration_ns <= extras->trigger_ns)
		return;
	uint64_t now_ns = clock_latest_ns(&flight->sink->clock);
	// Waiting for its turn would let the call slip out of the window.
	if (now_ns < flight->allowed_ns || flight->refilled_ns > now_ns + (BURST - 1) * REFILL_NS) {
		flight->missed_triggers++;
	} else if (!flight->cause) {
		AUTO_FREE char *name = sink_function_name(flight->sink, call->function);
		flight->refilled_ns = MAX(flight->refilled_ns, now_ns) + REFILL_NS;
		flight_ask(flight, must_format("%s took %s", name, label_duration(call->duration_ns).text));
		flight->trigger_start_ns = call->frame->start_ns;
		flight->trigger_end_ns = call->time_ns;
	}
}

void flight_watch(struct flight *flight, uint64_t shortest_trigger_ns)
{
	flight->visitor.leave = check_trigger;
	flight->shortest_trigger_ns = shortest_trigger_ns;
	flight->scout.walk = live_walk_create(&flight->sink->outline, &flight->visitor);
	// No clock ticks slower than once a nanosecond.
	flight->scout.resolution = MAX(shortest_trigger_ns / RESOLUTION, 1);
}

void flight_deinit(struct flight *flight)
{
	tracker_deinit(&flight->scout);
	roster_deinit(&flight->roster);
	VEC_EACH(segment, &flight->segments)
		VEC_FREE(&segment->chunks);
	VEC_FREE(&flight->segments);
	VEC_FREE(&flight->open);
	free(flight->cause);
}

// All that has been read into segments, in events. Threads and processes take room too, however little they do.
static uint64_t volume(const struct flight *flight)
{
	return flight->sink->events + flight->roster.added_bytes / SLOT_SIZE;
}

void flight_forget_ended(struct flight *flight)
{
	uint64_t now_ns = clock_latest_ns(&flight->sink->clock);
	if (!roster_needs_sweep(&flight->roster) && now_ns < flight->swept_ns + SWEEP_INTERVAL_NS)
		return;
	flight->swept_ns = now_ns;
	roster_sweep(&flight->roster, flight->sink->digest.walk, flight->scout.walk, flight->begun);
}

bool flight_needs_segment(const struct flight *flight)
{
	if (!flight->segments.count)
		return true;
	return volume(flight) - VEC_LAST(&flight->segments).volume_before >= flight->room / SEGMENTS_PER_FLIGHT;
}

void flight_begin_segment(struct flight *flight, uint64_t from_ns)
{
	const struct sink *sink = flight->sink;
	if (flight->segments.count) {
		VEC_LAST(&flight->segments).chunks = flight->open;
		flight->open = (byte_vec){0};
	}
	VEC_PUSH(&flight->segments, (struct segment_of_flight){.from_ns = from_ns,
							       {sink->events, sink->calls, sink->noted_lost},
							       volume(flight)});
	flight->begun++;
}

static uint64_t volume_after_first_segment(const struct flight *flight)
{
	return flight->segments.count > 1 ? volume(flight) - flight->segments.items[1].volume_before : 0;
}

// A segment goes only once newer events fill the room without it.
void flight_make_room(struct flight *flight, uint64_t unread)
{
	while (flight->segments.count && volume_after_first_segment(flight) + unread > flight->room) {
		VEC_FREE(&flight->segments.items->chunks);
		memmove(flight->segments.items, flight->segments.items + 1,
			--flight->segments.count * VEC_ITEM_SIZE(&flight->segments));
		flight->dropped++;
	}
	if (!flight->segments.count)
		VEC_FREE(&flight->open);
	roster_reclaim(&flight->roster, flight->dropped);
}

void flight_ask(struct flight *flight, char *cause)
{
	free(flight->cause);
	flight->cause = cause;
	flight->trigger_start_ns = flight->trigger_end_ns = 0;
}

bool flight_is_due(const struct flight *flight)
{
	bool is_allowed = clock_latest_ns(&flight->sink->clock) >= flight->allowed_ns;
	return flight->cause && is_allowed && !snapshot_queue_is_full(&flight->queue);
}

void flight_write(struct flight *flight, struct trace_writer *writer, const char *cause, struct trace_end *end)
{
	const struct segment_of_flight *first = flight->segments.items;
	roster_write(&flight->roster, writer);
	trace_write_records_of(writer, flight->sink->writer);
	locks_write_records(flight->sink, writer);
	if (!flight->segments.count)
		return;
	trace_write_window(writer, first->from_ns, cause);
	VEC_EACH(segment, &flight->segments)
		trace_write_chunks(writer, segment == &VEC_LAST(&flight->segments) ? &flight->open : &segment->chunks);
	end->events -= first->before.events;
	end->calls -= first->before.calls;
	end->lost_events = MAX(end->lost_events, flight->sink->noted_lost) - first->before.lost;
}

// weft.trace gives weft.1.trace.
static char *numbered_path(const char *path, uint32_t number)
{
	const char *name = basename(path), *dot = strrchr(name, '.');
	int stem = (int)(dot && dot > name ? (size_t)(dot - path) : strlen(path));
	return must_format("%.*s.%u%s", stem, path, number, path + stem);
}

// The next power of two that would have reached back to the trigger's start, at the pace of what the window holds.
static uint64_t estimate_needed_size(const struct flight *flight, uint64_t from_ns)
{
	uint64_t now_ns = clock_latest_ns(&flight->sink->clock);
	double factor = (double)(now_ns - flight->trigger_start_ns) / (double)MAX(now_ns - from_ns, 1);
	uint64_t size = flight->room * SLOT_SIZE;
	uint64_t needed = 1 << 20;
	while (needed < MAX_ADVISED_SIZE && (double)needed < ADVICE_MARGIN * factor * (double)size)
		needed *= 2;
	return needed;
}

// Says so if the call that triggered the snapshot does not fit in it. The caller frees the text.
static char *describe_cause(const struct flight *flight)
{
	uint64_t from_ns = flight->segments.count ? flight->segments.items->from_ns : 0;
	if (!flight->trigger_end_ns || flight->trigger_start_ns >= from_ns)
		return must_strdup(flight->cause);
	uint64_t held_ns = flight->trigger_end_ns - MIN(from_ns, flight->trigger_end_ns);
	AUTO_FREE char *held =
		held_ns ? must_format("only the last %s", label_duration(held_ns).text) : must_strdup("none");
	return must_format("%s, and the snapshot holds %s of it (try a larger --flight, %" PRIu64
			   "M or more, or trace fewer functions)",
			   flight->cause, held, estimate_needed_size(flight, from_ns) >> 20);
}

void flight_snapshot(struct flight *flight, const struct record_options *options)
{
	struct sink *sink = flight->sink;
	struct snapshot snapshot = {
		.path = numbered_path(options->output, ++flight->snapshots),
		.cause = describe_cause(flight),
		.options = options,
	};
	flight_ask(flight, NULL);
	flight->allowed_ns = clock_latest_ns(&sink->clock) + GAP_NS;
	sink_write_names(sink);
	struct trace_end end = sink_end(sink);
	end.lost_events = 0;
	struct trace_writer *writer = trace_writer_create_buffer(&snapshot.chunks);
	flight_write(flight, writer, snapshot.cause, &end);
	trace_write_end(writer, &end);
	snapshot.error = trace_writer_close(writer, NULL);
	snapshot_queue_add(&flight->queue, snapshot);
}
