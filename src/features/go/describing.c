#include "features/go/describing.h"

#include "features/go/plan.h"
#include "features/go/starts.h"
#include "features/table.h"

struct go_starts {
	struct map number_by_wrapper;
};

void go_deinit_sink(void *state)
{
	map_deinit(&((struct go_starts *)state)->number_by_wrapper);
}

enum task_state go_state_of(uint64_t status)
{
	switch (status & GO_STATUS_MASK) {
	case GO_STATUS_RUNNABLE:
		return TASK_RUNNABLE;
	case GO_STATUS_RUNNING:
	case GO_STATUS_COPYING_STACK:
		return TASK_RUNNING;
	case GO_STATUS_SYSCALL:
		return TASK_IN_SYSCALL;
	case GO_STATUS_WAITING:
	case GO_STATUS_LEAKED:
		return TASK_WAITING;
	case GO_STATUS_PREEMPTED:
		return TASK_STOPPED;
	default:
		return TASK_DEAD;
	}
}

uint32_t go_wait_reason(struct sink *sink, const struct go_module *go, uint64_t reason)
{
	reason &= UINT8_MAX;
	if (!go || !reason || reason >= go->wait_reasons.count)
		return 0;
	return dictionary_text(&sink->dictionary, go->wait_reasons.items[reason]) + 1;
}

uint32_t go_start_number(struct sink *sink, const struct code_views *code, uint64_t pc)
{
	struct map *known = &FEATURE_STATE(sink, FEATURE_GO, go_starts)->number_by_wrapper;
	uint32_t wrapper = code_views_number(code, &sink->dictionary, pc);
	uint32_t number = map_get(known, wrapper);
	if (number != NO_INDEX)
		return number;
	struct code_place at = code_views_locate(code, pc);
	if (!wrapper || !go_plan(at.view->table->plan))
		return wrapper;
	uint32_t start = go_start_function(at.view->table->plan, at.function);
	number = dictionary_function_in(&sink->dictionary, at.view->module, start) + 1;
	map_put(known, wrapper, number);
	return number;
}

static int compare_labels(const void *a, const void *b)
{
	return strcmp(*(const char *const *)a, *(const char *const *)b);
}

void go_append_labels(byte_vec *out, const char *text, size_t size)
{
	AUTO_VEC VEC(const char *) keys = {0};
	struct cursor rest = cursor_over(text, size);
	for (const char *key = cursor_string(&rest); *key; key = cursor_string(&rest)) {
		cursor_string(&rest);
		if (!rest.failed)
			VEC_PUSH(&keys, key);
	}
	VEC_SORT(&keys, compare_labels);
	VEC_EACH(key, &keys) {
		bytes_string(out, *key);
		bytes_string(out, *key + strlen(*key) + 1);
	}
}
