#include "capture/code_views.h"

static void free_views(struct code_views *code)
{
	VEC_EACH(view, &code->views)
		bitmap_deinit(&view->coverage);
	VEC_FREE(&code->views);
}

void code_views_deinit(struct code_views *code)
{
	free_views(code);
	map_deinit(&code->stack_by_hash);
	FREE_FEATURE_STATES(code, deinit_process);
}

void code_views_replace(struct code_views *code, struct dictionary *dictionary, code_view_vec views)
{
	free_views(code);
	code->views = views;
	VEC_EACH(view, &code->views)
		view->module = dictionary_module(dictionary, view->table);
	memset(code->targets, 0, sizeof(code->targets));
	map_clear(&code->stack_by_hash);
}

const struct code_view *code_views_find(const struct code_views *code, uint64_t address)
{
	VEC_EACH(view, &code->views) {
		const struct module_table *table = view->table;
		if (address - view->bias - table->code_start < table->code_end - table->code_start)
			return view;
	}
	return NULL;
}

struct code_place code_views_locate(const struct code_views *code, uint64_t pc)
{
	const struct code_view *view = code_views_find(code, pc);
	if (!view)
		return (struct code_place){.function = NO_INDEX};
	return (struct code_place){.view = view,
				   .function = view->table->lookups->function_at(view->table, pc - view->bias)};
}

bool code_views_cover(struct code_views *code, uint64_t target)
{
	uint64_t *cached = &code->targets[hash_u64(target) % TARGET_CACHE_SIZE];
	if (*cached >> 1 != target) {
		struct code_place at = code_views_locate(code, target);
		bool is_covered = at.view && bitmap_has(&at.view->coverage, at.function);
		*cached = target << 1 | is_covered;
	}
	return *cached & 1;
}

uint32_t code_views_number(const struct code_views *code, struct dictionary *dictionary, uint64_t pc)
{
	struct code_place at = code_views_locate(code, pc);
	return at.function == NO_INDEX ? 0 : dictionary_function_in(dictionary, at.view->module, at.function) + 1;
}

const char *code_views_caller_name(const struct code_views *code, uint64_t pc)
{
	struct code_place at = code_views_locate(code, pc - 1);
	return at.function == NO_INDEX ? "" : at.view->table->lookups->symbol_of(at.view->table, at.function);
}
