#include "capture/places.h"

enum {
	MAX_FLIGHT_PLACES = 1 << 17
};

void places_note_loss(struct sink *sink)
{
	sink_notice(sink,
		    "there are too many different stacks to keep, so newer waits and samples may lack their lines and "
		    "inlined functions");
}

uint32_t places_add(struct sink *sink, uint32_t function, uint64_t address)
{
	if (sink->watcher)
		return 0;
	if (sink->flight && sink->place_count >= MAX_FLIGHT_PLACES) {
		places_note_loss(sink);
		return 0;
	}
	trace_write_place(sink->writer, function, address);
	return ++sink->place_count;
}

uint32_t places_number(struct sink *sink, struct stack_entry entry)
{
	if (entry.function == NO_INDEX || !entry.address)
		return entry.place;
	uint64_t key = hash_mix(hash_mix(0, entry.function), entry.address);
	uint32_t place = map_get(&sink->place_by_key, key);
	if (place != NO_INDEX)
		return place + 1;
	place = places_add(sink, entry.function, entry.address);
	if (place)
		map_put(&sink->place_by_key, key, place - 1);
	return place;
}
