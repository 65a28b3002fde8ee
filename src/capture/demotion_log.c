#include "capture/demotion_log.h"

static uint64_t key_of(const struct trace_demotion *change)
{
	return (uint64_t)change->process << 32 | change->function;
}

// Returns a flag for each, which the caller frees.
static bool *choose_kept(const struct trace *outline, uint64_t from_ns, uint32_t process)
{
	bool *is_kept = NEW_ARRAY(bool, outline->demotions.count);
	AUTO(map_deinit) struct map seen = {0};
	for (size_t i = outline->demotions.count; i-- > 0;) {
		const struct trace_demotion *change = &outline->demotions.items[i];
		bool is_old = change->time_ns < from_ns;
		is_kept[i] = change->process != process && (!is_old || map_get(&seen, key_of(change)) == NO_INDEX);
		if (is_old)
			map_put(&seen, key_of(change), 0);
	}
	return is_kept;
}

// A demotion that is undone at once, at the time 0, changes no call and still marks its function.
static void add_summaries(const struct trace *outline, const bool *is_kept, struct trace *compacted)
{
	AUTO_FREE uint8_t *ever = NEW_ARRAY(uint8_t, outline->functions.count);
	AUTO_FREE uint8_t *still = NEW_ARRAY(uint8_t, outline->functions.count);
	for (size_t i = 0; i < outline->demotions.count; i++) {
		const struct trace_demotion *change = &outline->demotions.items[i];
		ever[change->function] = (uint8_t)MAX(ever[change->function], change->to);
		if (is_kept[i])
			still[change->function] = (uint8_t)MAX(still[change->function], change->to);
	}
	for (uint32_t function = 0; function < outline->functions.count; function++) {
		if (ever[function] == still[function])
			continue;
		VEC_PUSH(&compacted->demotions, (struct trace_demotion){.function = function, .to = ever[function]});
		VEC_PUSH(&compacted->demotions, (struct trace_demotion){.function = function, .to = DEMOTED_NOT});
	}
}

void demotion_log_compact(struct trace *outline, uint64_t from_ns, uint32_t process, struct live_walk *const *walks,
			  size_t walk_count)
{
	size_t count = outline->demotions.count;
	AUTO_FREE bool *is_kept = choose_kept(outline, from_ns, process);
	AUTO_FREE uint32_t *new_counts = NEW_ARRAY(uint32_t, count + 1);
	struct trace compacted = {0};
	add_summaries(outline, is_kept, &compacted);
	for (size_t i = 0; i < count; i++) {
		new_counts[i] = (uint32_t)compacted.demotions.count;
		if (is_kept[i])
			VEC_PUSH(&compacted.demotions, outline->demotions.items[i]);
	}
	new_counts[count] = (uint32_t)compacted.demotions.count;
	VEC_FREE(&outline->demotions);
	outline->demotions = compacted.demotions;
	for (size_t i = 0; i < walk_count; i++)
		live_walk_renumber_demotions(walks[i], new_counts);
}
