#include "probes/cached.h"

#include "code/cached.h"
#include "probes/solve.h"
#include "probes/store.h"

enum part {
	PART_SUMMARY,
	PART_FUNCTIONS,
	PART_BLOCK_SIZES,
	PART_BLOCKS,
	PART_TEXTS, // the hazard, and then the reasons
	PART_BITMAPS,
	PART_COUNT,
};

// For a larger module, writing each stage of its plan would cost more than a later recording gains.
#define MOST_FUNCTIONS_FOR_STAGES (1U << 20)

struct summary {
	uint64_t stub_size, run_count, decoded_count, scanned_count, has_vital_hooks;
};

static bool is_worthwhile(const struct plan *plan)
{
	uint64_t size = 0;
	VEC_EACH(index, &plan->decoding.queue) {
		size += plan->binary->functions.items[*index].reach;
		if (size >= WORTHWHILE_SIZE)
			return true;
	}
	return false;
}

static void add_points(struct cache_key *key, uint32_t index, const point_vec *points)
{
	VEC_EACH(point, points) {
		uint32_t facts[] = {index,        point->word,        point->offset,
				    point->place, point->value_count, point->in_agent};
		cache_key_add(key, facts, sizeof(facts));
		for (size_t i = 0; i < point->value_count; i++)
			capture_add_to_key(&point->values[i], key);
		if (point->custom)
			point->custom_ops->add_to_key(point->custom, key);
	}
}

static void append_texts(const struct plan *plan, byte_vec *texts)
{
	bytes_string(texts, plan->hazard ? plan->hazard : "");
	for (size_t i = 1; i < MAX_REASONS && plan->store.reasons[i]; i++)
		bytes_string(texts, plan->store.reasons[i]);
}

static uint8_t summarise_request(const struct function_plan *function)
{
	return (uint8_t)(function->selected | function->root << 1 | function->excluded << 2 | function->exits << 3 |
			 function->has_vital_hooks << 5 | !function->problem << 6);
}

// What has been asked of each function, without the numbers that depend on which thread came first.
static struct cache_key key_of(const struct plan *plan)
{
	struct cache_key key = plan->binary->key;
	cache_key_add(&key, &plan->purpose, sizeof(plan->purpose));
	// Hashing a byte at a time would be slow.
	uint8_t batch[4096];
	size_t batched = 0;
	for (uint32_t i = 0; i < plan->binary->functions.count; i++) {
		const struct function_plan *function = &plan->functions[i];
		batch[batched++] = summarise_request(function);
		if (batched == sizeof(batch)) {
			cache_key_add(&key, batch, batched);
			batched = 0;
		}
		if (function->problem)
			cache_key_add(&key, plan_problem(plan, i), strlen(plan_problem(plan, i)));
		if (function->has_points)
			add_points(&key, i, plan_points(plan, i));
	}
	cache_key_add(&key, batch, batched);
	return key;
}

// A plan as parts of an entry. Some of them lie in the plan itself.
struct packed_plan {
	struct summary summary;
	address_vec sizes;
	byte_vec blocks, texts, bitmaps;
};

static void packed_plan_deinit(struct packed_plan *packed)
{
	VEC_FREE(&packed->sizes);
	VEC_FREE(&packed->blocks);
	VEC_FREE(&packed->texts);
	VEC_FREE(&packed->bitmaps);
}

// The plan has been trimmed.
static void pack(struct plan *plan, struct packed_plan *packed, struct cache_part parts[PART_COUNT])
{
	VEC_EACH(block, &plan->store.kept.blocks) {
		VEC_PUSH(&packed->sizes, block->size);
		bytes_append(&packed->blocks, block->bytes, block->size);
	}
	append_texts(plan, &packed->texts);
	plan_pack_bitmaps(plan, &packed->bitmaps);
	packed->summary = (struct summary){
		.stub_size = plan->stub_size,
		.run_count = plan->run_count,
		.decoded_count = plan->decoding.count,
		.scanned_count = plan->decoding.scanned_count,
		.has_vital_hooks = plan->has_vital_hooks,
	};
	size_t functions_size = plan->binary->functions.count * sizeof(*plan->functions);
	parts[PART_SUMMARY] = (struct cache_part){&packed->summary, sizeof(packed->summary)};
	parts[PART_FUNCTIONS] = (struct cache_part){plan->functions, functions_size};
	parts[PART_BLOCK_SIZES] = (struct cache_part){packed->sizes.items, VEC_BYTES(&packed->sizes)};
	parts[PART_BLOCKS] = (struct cache_part){packed->blocks.items, packed->blocks.count};
	parts[PART_TEXTS] = (struct cache_part){packed->texts.items, packed->texts.count};
	parts[PART_BITMAPS] = (struct cache_part){packed->bitmaps.items, packed->bitmaps.count};
}

static void restore_texts(struct plan *plan, struct cursor texts)
{
	const char *hazard = cursor_string(&texts);
	free(plan->hazard);
	plan->hazard = *hazard ? must_strdup(hazard) : NULL;
	for (size_t i = 1; i < MAX_REASONS; i++) {
		free(plan->store.reasons[i]);
		plan->store.reasons[i] = cursor_left(&texts) ? must_strdup(cursor_string(&texts)) : NULL;
	}
}

// Takes over the parts.
static void unpack(struct plan *plan, const struct cache_part parts[PART_COUNT])
{
	AUTO_FREE struct summary *summary = parts[PART_SUMMARY].bytes;
	AUTO_FREE uint64_t *sizes = parts[PART_BLOCK_SIZES].bytes;
	AUTO_FREE char *texts = parts[PART_TEXTS].bytes;
	arena_deinit(&plan->store.transient);
	arena_adopt(&plan->store.kept, parts[PART_BLOCKS].bytes, sizes, parts[PART_BLOCK_SIZES].size / sizeof(*sizes));
	free(plan->functions);
	plan->functions = parts[PART_FUNCTIONS].bytes;
	plan_adopt_bitmaps(plan, parts[PART_BITMAPS].bytes, parts[PART_BITMAPS].size);
	restore_texts(plan, cursor_over(texts, parts[PART_TEXTS].size));
	VEC_FREE(&plan->decoding.queue);
	plan->stub_size = summary->stub_size;
	plan->run_count = summary->run_count;
	plan->decoding.count = (uint32_t)summary->decoded_count;
	plan->decoding.scanned_count = (uint32_t)summary->scanned_count;
	plan->has_vital_hooks = summary->has_vital_hooks;
}

static bool has_stages(const struct binary *binary)
{
	return binary->cache && binary->functions.count <= MOST_FUNCTIONS_FOR_STAGES;
}

static struct cache_key survey_key(const struct binary *binary)
{
	struct cache_key key = binary->key;
	cache_key_add(&key, "survey", strlen("survey"));
	return key;
}

// The part after the plan's is the binary's functions.
bool plan_load_survey(struct plan *plan, struct binary *binary)
{
	struct cache_part parts[PART_COUNT + 1];
	if (!has_stages(binary) || !cached_is_large(binary) ||
	    !cache_read(binary->cache, survey_key(binary), parts, ARRAY_SIZE(parts)))
		return false;
	VEC_ADOPT(&binary->functions, parts[PART_COUNT].bytes, parts[PART_COUNT].size);
	unpack(plan, parts);
	return true;
}

void plan_save_survey(struct plan *plan)
{
	const struct binary *binary = plan->binary;
	if (!has_stages(binary) || !cached_is_large(binary))
		return;
	AUTO(packed_plan_deinit) struct packed_plan packed = {0};
	struct cache_part parts[PART_COUNT + 1];
	plan_trim(plan);
	pack(plan, &packed, parts);
	parts[PART_COUNT] = (struct cache_part){binary->functions.items, VEC_BYTES(&binary->functions)};
	cache_write(binary->cache, survey_key(binary), parts, ARRAY_SIZE(parts));
}

typedef VEC(struct plan *) plan_vec;

static bool load_solved(const plan_vec *plans, struct cache_key key)
{
	AUTO_FREE struct cache_part *parts = NEW_ARRAY(struct cache_part, plans->count * PART_COUNT);
	if (!cache_read(plans->items[0]->binary->cache, key, parts, plans->count * PART_COUNT))
		return false;
	for (size_t i = 0; i < plans->count; i++) {
		unpack(plans->items[i], &parts[i * PART_COUNT]);
		plans->items[i]->settled = true;
	}
	return true;
}

static void save_solved(const plan_vec *plans, struct cache_key key)
{
	AUTO_FREE struct cache_part *parts = NEW_ARRAY(struct cache_part, plans->count * PART_COUNT);
	AUTO_FREE struct packed_plan *packed = NEW_ARRAY(struct packed_plan, plans->count);
	for (size_t i = 0; i < plans->count; i++)
		pack(plans->items[i], &packed[i], &parts[i * PART_COUNT]);
	cache_write(plans->items[0]->binary->cache, key, parts, plans->count * PART_COUNT);
	for (size_t i = 0; i < plans->count; i++)
		packed_plan_deinit(&packed[i]);
}

// An entry does not hold the points, so it is written only if solving has left them as they were.
static uint64_t count_point_changes(const plan_vec *plans)
{
	uint64_t changes = 0;
	VEC_EACH(plan, plans)
		changes += (*plan)->point_changes;
	return changes;
}

static void solve_alone(struct plan *plan)
{
	if (!plan->binary->cache || plan->is_solved || !is_worthwhile(plan))
		return;
	const plan_vec alone = {.items = &plan, .count = 1};
	struct cache_key key = key_of(plan);
	if (load_solved(&alone, key))
		return;
	uint64_t before = count_point_changes(&alone);
	plan_solve(&(struct plan_member){plan}, 1);
	if (count_point_changes(&alone) == before)
		save_solved(&alone, key);
}

// Features hear of the jumps of functions with such points, and no entry holds what they make of that.
static bool has_call_points(const struct plan *plan)
{
	VEC_EACH(extras, &plan->store.extras)
		VEC_EACH(point, &(*extras)->points)
			if (point->place == POINT_AT_ENTRY || point->place == POINT_AT_RETURNS)
				return true;
	return false;
}

// What a plan has been through is not in its key, so those that can change must be new.
static bool can_cache_together(const struct plan_member *members, size_t count, const plan_vec *open)
{
	bool some_is_large = false;
	for (size_t i = 0; i < count; i++)
		if (!has_stages(members[i].plan->binary))
			return false;
	VEC_EACH(plan, open) {
		if ((*plan)->is_solved || has_call_points(*plan))
			return false;
		some_is_large |= cached_is_large((*plan)->binary);
		// A process can have one file twice.
		for (struct plan **other = open->items; other < plan; other++)
			if (*other == *plan)
				return false;
	}
	bool is_solved_alone = count == 1 && is_worthwhile(members[0].plan);
	return some_is_large && !is_solved_alone && open->count * PART_COUNT <= MAX_CACHE_PARTS;
}

static int compare_keys(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct cache_key));
}

static int compare_plans(const void *a, const void *b)
{
	return compare_keys(&(*(struct plan *const *)a)->binary->key, &(*(struct plan *const *)b)->binary->key);
}

// The members' order is that of their addresses, which may differ from run to run.
static struct cache_key joint_key(const struct plan_member *members, size_t count)
{
	AUTO_VEC VEC(struct cache_key) keys = {0};
	for (size_t i = 0; i < count; i++) {
		struct cache_key key = key_of(members[i].plan);
		const struct bitmap *coverage = members[i].coverage;
		if (coverage && coverage->words)
			cache_key_add(&key, (const void *)coverage->words, bitmap_bytes(coverage->size));
		cache_key_add(&key, &(bool){coverage != NULL}, sizeof(bool));
		VEC_PUSH(&keys, key);
	}
	VEC_SORT(&keys, compare_keys);
	struct cache_key joint = cache_key_for(members[0].plan->binary->cache, "together");
	cache_key_add(&joint, keys.items, VEC_BYTES(&keys));
	return joint;
}

void plan_solve_with_cache(const struct plan_member *members, size_t count)
{
	AUTO_VEC plan_vec open = {0};
	for (size_t i = 0; i < count; i++)
		if (!members[i].coverage)
			VEC_PUSH(&open, members[i].plan);
	bool is_cached = can_cache_together(members, count, &open);
	struct cache_key key = is_cached ? joint_key(members, count) : (struct cache_key){0};
	VEC_SORT(&open, compare_plans);
	if (!is_cached || !load_solved(&open, key)) {
		uint64_t before = count_point_changes(&open);
		VEC_EACH(plan, &open)
			solve_alone(*plan);
		plan_solve(members, count);
		if (is_cached && count_point_changes(&open) == before)
			save_solved(&open, key);
	}
	VEC_EACH(plan, &open)
		(*plan)->is_solved = true;
}
