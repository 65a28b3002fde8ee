#include "capture/flight.h"

// However few have ended, since one process may have had very many stacks.
static const uint64_t SWEEP_INTERVAL_NS = 10 * NS_PER_S;
static const uint64_t SEGMENTS_PER_FLIGHT = 8;

void flight_init(struct flight *flight, const struct tallies *tallies, uint64_t size)
{
	*flight = (struct flight){.tallies = tallies, .room = size / SLOT_SIZE};
}

void flight_deinit(struct flight *flight)
{
	tracker_deinit(&flight->preview);
	roster_deinit(&flight->roster);
	VEC_EACH(segment, &flight->segments)
		VEC_FREE(&segment->chunks);
	VEC_FREE(&flight->segments);
	VEC_FREE(&flight->open);
}

// All that has been read into segments, in events. Threads and processes take room too, however little they do.
static uint64_t volume(const struct flight *flight)
{
	return flight->tallies->events + flight->roster.added_bytes / SLOT_SIZE;
}

void flight_forget_ended(struct flight *flight, struct tracker *tracker, uint64_t now_ns)
{
	if (!roster_needs_sweep(&flight->roster) && now_ns < flight->swept_ns + SWEEP_INTERVAL_NS)
		return;
	flight->swept_ns = now_ns;
	roster_sweep(&flight->roster, tracker->walk, flight->preview.walk, flight->begun);
}

bool flight_needs_segment(const struct flight *flight)
{
	if (!flight->segments.count)
		return true;
	return volume(flight) - VEC_LAST(&flight->segments).volume_before >= flight->room / SEGMENTS_PER_FLIGHT;
}

void flight_begin_segment(struct flight *flight, uint64_t from_ns)
{
	if (flight->segments.count) {
		VEC_LAST(&flight->segments).chunks = flight->open;
		flight->open = (byte_vec){0};
	}
	struct segment_of_flight segment = {
		.from_ns = from_ns, .before = *flight->tallies, .volume_before = volume(flight)};
	VEC_PUSH(&flight->segments, segment);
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
		flight->segments.count--;
		memmove(flight->segments.items, flight->segments.items + 1, VEC_BYTES(&flight->segments));
		flight->dropped++;
	}
	if (!flight->segments.count)
		VEC_FREE(&flight->open);
	roster_reclaim(&flight->roster, flight->dropped);
}
