#include "record/flight.h"

#include "base/demangle.h"
#include "base/units.h"
#include "plan/store.h"
#include "record/sink.h"

enum {
	// Triggers get so many snapshots at once, and then one for each refill.
	BURST = 10,
	RESOLUTION = 256, // parts of a trigger's limit
};

static const uint64_t GAP_NS = NS_PER_S, REFILL_NS = 60 * NS_PER_S;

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
	digest_deinit(&flight->scout);
	VEC_EACH(segment, &flight->segments)
		VEC_FREE(&segment->chunks);
	VEC_FREE(&flight->segments);
	VEC_FREE(&flight->open);
	free(flight->cause);
}

void flight_begin_segment(struct flight *flight, uint64_t from_ns)
{
	const struct sink *sink = flight->sink;
	if (flight->segments.count) {
		VEC_LAST(&flight->segments).chunks = flight->open;
		flight->open = (byte_vec){0};
	}
	VEC_PUSH(&flight->segments,
		 (struct segment_of_flight){.from_ns = from_ns, {sink->events, sink->calls, sink->noted_lost}});
}

static uint64_t events_after_first_segment(const struct flight *flight)
{
	return flight->segments.count > 1 ? flight->sink->events - flight->segments.items[1].before.events : 0;
}

// A segment goes only once newer events fill the room without it.
void flight_make_room(struct flight *flight, uint64_t unread)
{
	while (flight->segments.count && events_after_first_segment(flight) + unread > flight->room) {
		VEC_FREE(&flight->segments.items->chunks);
		memmove(flight->segments.items, flight->segments.items + 1,
			--flight->segments.count * VEC_ITEM_SIZE(&flight->segments));
	}
	if (!flight->segments.count)
		VEC_FREE(&flight->open);
}

void flight_ask(struct flight *flight, char *cause)
{
	free(flight->cause);
	flight->cause = cause;
}

bool flight_is_due(const struct flight *flight)
{
	return flight->cause && clock_latest_ns(&flight->sink->clock) >= flight->allowed_ns;
}

void flight_write(struct flight *flight, struct trace_writer *writer, const char *cause, struct trace_end *end)
{
	const struct segment_of_flight *first = flight->segments.items;
	trace_write_records_of(writer, flight->sink->writer);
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

struct error *flight_snapshot(struct flight *flight, const char *path, char **written)
{
	struct sink *sink = flight->sink;
	AUTO_FREE char *cause = flight->cause;
	flight->cause = NULL;
	flight->allowed_ns = clock_latest_ns(&sink->clock) + GAP_NS;
	*written = numbered_path(path, flight->snapshots + 1);
	struct trace_writer *writer;
	TRY(trace_writer_create(*written, &writer));
	sink_write_names(sink);
	struct trace_end end = sink_end(sink);
	end.lost_events = 0;
	flight_write(flight, writer, cause, &end);
	trace_write_end(writer, &end);
	trace_writer_flush(writer);
	trace_writer_commit(writer);
	TRY(trace_writer_close(writer, NULL));
	flight->snapshots++;
	return NULL;
}
