#include "features/watch/parks.h"

void parks_deinit(struct parks *parks)
{
	map_deinit(&parks->place_by_key);
	VEC_FREE(&parks->open);
}

static struct park remove_at(struct parks *parks, uint32_t place)
{
	struct park park = parks->open.items[place];
	parks->open.items[place] = VEC_POP(&parks->open);
	map_put(&parks->place_by_key, parks->open.items[place].key, place);
	map_remove(&parks->place_by_key, park.key);
	return park;
}

void parks_begin(struct parks *parks, const struct runtime_task *task, uint64_t time_ns)
{
	uint64_t key = runtime_task_key(task->process, task->id);
	if (map_get(&parks->place_by_key, key) != NO_INDEX)
		return;
	map_put(&parks->place_by_key, key, (uint32_t)parks->open.count);
	VEC_PUSH(&parks->open,
		 (struct park){.key = key, .span = {time_ns}, .reason = task->reason, .process = task->process});
}

bool parks_end(struct parks *parks, const struct runtime_task *task, uint64_t time_ns, uint64_t long_ns,
	       struct park *ended)
{
	uint32_t place = map_get(&parks->place_by_key, runtime_task_key(task->process, task->id));
	if (place == NO_INDEX)
		return false;
	*ended = remove_at(parks, place);
	ended->span.to_ns = time_ns;
	if (span_length_ns(ended->span) >= long_ns)
		parks->long_ones[parks->long_count++ % ARRAY_SIZE(parks->long_ones)] = *ended;
	return true;
}

struct time_span parks_longest_within(const struct parks *parks, uint32_t process, uint64_t task_id,
				      struct time_span call)
{
	struct time_span longest = {0};
	for (const struct park *park = parks->long_ones; park < parks->long_ones + ARRAY_SIZE(parks->long_ones);
	     park++) {
		bool is_within = park->key == runtime_task_key(process, task_id) && park->span.from_ns >= call.from_ns;
		if (is_within && span_length_ns(park->span) > span_length_ns(longest))
			longest = park->span;
	}
	return longest;
}

uint64_t parks_open_since_ns(const struct parks *parks, const struct runtime_task *task)
{
	uint32_t place = map_get(&parks->place_by_key, runtime_task_key(task->process, task->id));
	return place == NO_INDEX ? 0 : parks->open.items[place].span.from_ns;
}

void parks_forget(struct parks *parks, uint32_t process)
{
	for (size_t i = parks->open.count; i-- > 0;)
		if (parks->open.items[i].process == process)
			remove_at(parks, (uint32_t)i);
}
