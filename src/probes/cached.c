#include "probes/cached.h"

#include "probes/solve.h"
#include "probes/store.h"

enum part {
	PART_SUMMARY,
	PART_FUNCTIONS,
	PART_BLOCK_SIZES,
	PART_BLOCKS,
	PART_TEXTS, // the hazard, and then the reasons
	PART_BITMAPS,
	PART_COUNT = PART_BITMAPS + PLAN_BITMAP_COUNT,
};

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

static void save(struct plan *plan, struct cache_key key)
{
	AUTO_VEC address_vec sizes = {0};
	AUTO_VEC byte_vec blocks = {0};
	AUTO_VEC byte_vec texts = {0};
	VEC_EACH(block, &plan->store.kept.blocks) {
		VEC_PUSH(&sizes, block->size);
		bytes_append(&blocks, block->bytes, block->size);
	}
	append_texts(plan, &texts);
	struct summary summary = {
		.stub_size = plan->stub_size,
		.run_count = plan->run_count,
		.decoded_count = plan->decoding.count,
		.scanned_count = plan->decoding.scanned_count,
		.has_vital_hooks = plan->has_vital_hooks,
	};
	struct cache_part parts[PART_COUNT] = {
		[PART_SUMMARY] = {&summary, sizeof(summary)},
		[PART_FUNCTIONS] = {plan->functions, plan->binary->functions.count * sizeof(*plan->functions)},
		[PART_BLOCK_SIZES] = {sizes.items, VEC_BYTES(&sizes)},
		[PART_BLOCKS] = {blocks.items, blocks.count},
		[PART_TEXTS] = {texts.items, texts.count},
	};
	for (size_t i = 0; i < PLAN_BITMAP_COUNT; i++) {
		const struct bitmap *bitmap = plan_bitmap(plan, i);
		parts[PART_BITMAPS + i] = (struct cache_part){(void *)bitmap->words, bitmap_bytes(bitmap->size)};
	}
	cache_write(plan->binary->cache, key, parts, PART_COUNT);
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

static bool restore(struct plan *plan, struct cache_key key)
{
	struct cache_part parts[PART_COUNT];
	if (!cache_read(plan->binary->cache, key, parts, PART_COUNT))
		return false;
	AUTO_FREE struct summary *summary = parts[PART_SUMMARY].bytes;
	AUTO_FREE uint64_t *sizes = parts[PART_BLOCK_SIZES].bytes;
	AUTO_FREE char *texts = parts[PART_TEXTS].bytes;
	arena_deinit(&plan->store.transient);
	arena_adopt(&plan->store.kept, parts[PART_BLOCKS].bytes, sizes, parts[PART_BLOCK_SIZES].size / sizeof(*sizes));
	free(plan->functions);
	plan->functions = parts[PART_FUNCTIONS].bytes;
	for (size_t i = 0; i < PLAN_BITMAP_COUNT; i++) {
		bitmap_deinit(plan_bitmap(plan, i));
		plan_bitmap(plan, i)->words = parts[PART_BITMAPS + i].bytes;
	}
	restore_texts(plan, cursor_over(texts, parts[PART_TEXTS].size));
	VEC_FREE(&plan->decoding.queue);
	plan->stub_size = summary->stub_size;
	plan->run_count = summary->run_count;
	plan->decoding.count = (uint32_t)summary->decoded_count;
	plan->decoding.scanned_count = (uint32_t)summary->scanned_count;
	plan->has_vital_hooks = summary->has_vital_hooks;
	plan->settled = true;
	return true;
}

void plan_solve_alone(struct plan *plan)
{
	if (!plan->binary->cache || plan->stub_size || !is_worthwhile(plan))
		return;
	struct cache_key key = key_of(plan);
	if (restore(plan, key))
		return;
	uint32_t before = plan->point_changes;
	plan_solve(&(struct plan_member){plan}, 1);
	// An entry does not hold the points.
	if (plan->point_changes == before)
		save(plan, key);
}
