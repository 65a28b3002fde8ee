#include "features/values/capturing.h"

#include "features/values/probes_arch.h"
#include "probes/requests.h"
#include "probes/store.h"

static void add_capturing_to_key(const void *custom, struct cache_key *key)
{
	const struct capturing *capturing = custom;
	uint64_t facts[] = {capturing->guarded, capturing->root, capturing->key.by_task, capturing->texts.count};
	cache_key_add(key, facts, sizeof(facts));
	cache_key_add(key, &capturing->recipe, sizeof(capturing->recipe));
	VEC_EACH(test, &capturing->tests) {
		uint64_t figures[] = {test->constant,   test->left.word,  test->left.size,       test->left.is_signed,
				      test->right.word, test->right.size, test->right.is_signed, test->next[0],
				      test->next[1],    test->on_strings};
		cache_key_add(key, figures, sizeof(figures));
	}
	for (size_t i = 0; i < capturing->count; i++)
		capture_add_to_key(&capturing->values[i], key);
}

static void destroy_capturing(void *custom)
{
	capturing_deinit(custom);
	free(custom);
}

static const struct custom_probe_ops CAPTURING_OPS = {
	.emit = capturing_emit,
	.emit_exit = capturing_emit_exit,
	.emit_exit_guard = capturing_emit_exit_guard,
	.add_to_key = add_capturing_to_key,
	.destroy = destroy_capturing,
};

struct capturing *capturing_find(const struct plan *plan, uint32_t function, uint32_t kind)
{
	const point_vec *points = plan_points(plan, function);
	for (size_t i = 0; points && i < points->count; i++)
		if (points->items[i].custom_ops == &CAPTURING_OPS && WORD_KIND(points->items[i].word) == kind)
			return points->items[i].custom;
	return NULL;
}

struct capturing *capturing_add_point(struct plan *plan, uint32_t function, struct point point,
				      const struct capturing *capturing)
{
	struct capturing *kept = NEW(struct capturing);
	*kept = *capturing;
	point.custom = kept;
	point.custom_ops = &CAPTURING_OPS;
	plan_add_point(plan, function, point, false);
	return kept;
}
