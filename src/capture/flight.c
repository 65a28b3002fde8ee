#include "capture/flight.h"

#include "capture/condense.h"

// However few have ended, since one process may have had very many stacks.
static const uint64_t SWEEP_INTERVAL_NS = 10 * NS_PER_S;
static const uint64_t SEGMENTS_PER_FLIGHT = 8;
// Condensed segments may take one part in so many of the size. Until they do, ever longer calls give way.
static const uint64_t CONDENSED_SHARE = 4;
static const uint64_t FIRST_LEAST_NS = NS_PER_MS, LAST_LEAST_NS = 16 * NS_PER_S;

void flight_init(struct flight *flight, const struct tallies *tallies, const struct trace *outline, uint64_t size)
{
	*flight = (struct flight){
		.tallies = tallies, .outline = outline, .room = size / SLOT_SIZE, .needed_ns = UINT64_MAX};
}

void flight_deinit(struct flight *flight)
{
	tracker_deinit(&flight->preview);
	roster_deinit(&flight->roster);
	map_deinit(&flight->demoted_processes);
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

bool flight_needs_sweep(const struct flight *flight, uint64_t now_ns)
{
	return roster_needs_sweep(&flight->roster) || now_ns >= flight->swept_ns + SWEEP_INTERVAL_NS;
}

void flight_forget_ended(struct flight *flight, struct tracker *tracker, uint64_t now_ns)
{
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

static void drop_first(struct flight *flight)
{
	VEC_FREE(&flight->segments.items->chunks);
	VEC_REMOVE(&flight->segments, 0, 1);
	flight->dropped++;
	flight->condensed -= flight->condensed > 0;
}

static bool is_needed(const struct flight *flight, size_t index)
{
	return index + 1 < flight->segments.count && flight->segments.items[index + 1].from_ns >= flight->needed_ns;
}

static bool condense_segment(struct flight *flight, size_t index)
{
	struct segment_of_flight *segment = &flight->segments.items[index];
	return condense(&segment->chunks, flight->outline, segment->from_ns, flight->least_ns,
			&segment->removed_events);
}

static uint64_t condensed_size(const struct flight *flight)
{
	uint64_t size = 0;
	for (size_t i = 0; i < flight->condensed; i++)
		size += flight->segments.items[i].chunks.count;
	return size;
}

static void fit_condensed(struct flight *flight)
{
	while (condensed_size(flight) > flight->room * SLOT_SIZE / CONDENSED_SHARE) {
		if (flight->least_ns >= LAST_LEAST_NS) {
			drop_first(flight);
			continue;
		}
		flight->least_ns *= 4;
		for (size_t i = 0; i < flight->condensed; i++)
			condense_segment(flight, i);
	}
}

static void retire_oldest_whole(struct flight *flight)
{
	if (!flight->condensed)
		flight->least_ns = FIRST_LEAST_NS;
	if (is_needed(flight, flight->condensed) && condense_segment(flight, flight->condensed)) {
		flight->condensed++;
		fit_condensed(flight);
		return;
	}
	for (size_t count = flight->condensed + 1; count > 0; count--)
		drop_first(flight);
}

static uint64_t volume_after_oldest_whole(const struct flight *flight)
{
	size_t next = flight->condensed + 1;
	return next < flight->segments.count ? volume(flight) - flight->segments.items[next].volume_before : 0;
}

// A segment goes only once newer events fill the room without it.
void flight_make_room(struct flight *flight, uint64_t unread)
{
	while (flight->condensed && !is_needed(flight, 0))
		drop_first(flight);
	while (flight->segments.count && volume_after_oldest_whole(flight) + unread > flight->room)
		retire_oldest_whole(flight);
	if (!flight->segments.count)
		VEC_FREE(&flight->open);
	roster_reclaim(&flight->roster, flight->dropped);
}
