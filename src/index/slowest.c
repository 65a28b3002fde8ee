#include "index/slowest.h"

enum {
	FIRST_TRIM = 1 << 15
};

void slowest_init(struct slowest *slowest, size_t function_count, const struct slowest *other)
{
	*slowest = (struct slowest){
		.least_ns = NEW_ARRAY(uint64_t, function_count),
		.best = must_calloc(function_count, sizeof(*slowest->best)),
		.next_trim = FIRST_TRIM,
	};
	if (other)
		memcpy(slowest->least_ns, other->least_ns, function_count * sizeof(uint64_t));
}

void slowest_deinit(struct slowest *slowest)
{
	free(slowest->least_ns);
	free(slowest->best);
	call_list_deinit(&slowest->list);
}

static void drop_overtaken(struct slowest *slowest)
{
	struct call_list *list = &slowest->list;
	size_t kept = 0;
	VEC_EACH(call, &list->calls)
		if (call->duration_ns + 1 >= slowest->least_ns[call->function])
			list->calls.items[kept++] = *call;
	list->calls.count = kept;
	call_list_compact(list);
	slowest->next_trim = MAX(2 * kept, FIRST_TRIM);
}

// The durations are in order, the longest first.
static void note_duration(struct slowest *slowest, uint32_t function, uint64_t duration_ns)
{
	uint64_t *best = slowest->best[function];
	size_t at = SLOWEST_KEPT - 1;
	for (; at && best[at - 1] <= duration_ns; at--)
		best[at] = best[at - 1];
	best[at] = duration_ns + 1;
	slowest->least_ns[function] = MAX(slowest->least_ns[function], best[SLOWEST_KEPT - 1]);
	if (slowest->list.calls.count >= slowest->next_trim)
		drop_overtaken(slowest);
}

void slowest_add(struct slowest *slowest, const struct call *call)
{
	if (call->inherited)
		return;
	call_list_add(&slowest->list, call);
	note_duration(slowest, call->function, call->duration_ns);
}

void slowest_add_all(struct slowest *slowest, const struct slowest *more)
{
	VEC_EACH(call, &more->list.calls) {
		bool was_overtaken = call->duration_ns + 1 < more->least_ns[call->function];
		if (was_overtaken || call->duration_ns < slowest->least_ns[call->function])
			continue;
		call_list_copy(&slowest->list, &more->list, call);
		note_duration(slowest, call->function, call->duration_ns);
	}
}

static int compare_calls(const void *left, const void *right)
{
	const struct kept_call *a = left;
	const struct kept_call *b = right;
	if (a->function != b->function)
		return COMPARE(a->function, b->function);
	return a->duration_ns != b->duration_ns ? COMPARE(b->duration_ns, a->duration_ns) : COMPARE(a->id, b->id);
}

void slowest_finish(struct slowest *slowest)
{
	drop_overtaken(slowest);
	struct call_list *list = &slowest->list;
	VEC_SORT(&list->calls, compare_calls);
	size_t kept = 0;
	VEC_EACH(call, &list->calls)
		if (kept < SLOWEST_KEPT || list->calls.items[kept - SLOWEST_KEPT].function != call->function)
			list->calls.items[kept++] = *call;
	list->calls.count = kept;
}
