#include "probes/names.h"

#include "probes/decode.h"
#include "probes/store.h"

static int compare_ifunc_names(const void *left, const void *right)
{
	const struct ifunc_name *a = left, *b = right;
	return a->function != b->function ? COMPARE(a->function, b->function) : COMPARE(a->symbol, b->symbol);
}

void plan_name_ifuncs(struct plan *plan)
{
	// The drain may be reading them by the second time.
	if (plan->ifunc_names.count)
		return;
	AUTO_VEC index_vec candidates = {0};
	for (uint32_t i = 0; i < plan->binary->symbols.count; i++) {
		const struct symbol *symbol = &plan->binary->symbols.items[i];
		candidates.count = 0;
		if (symbol->kind == SYMBOL_RESOLVER)
			plan_ifunc_candidates(plan, symbol->address, &candidates);
		VEC_EACH(candidate, &candidates)
			VEC_PUSH(&plan->ifunc_names, (struct ifunc_name){*candidate, i});
	}
	VEC_SORT(&plan->ifunc_names, compare_ifunc_names);
}

// Unless it repeats one of the first few since `first`. Takes over the name.
static void add_name(string_vec *names, size_t first, char *name)
{
	for (size_t i = first; i < names->count && i < first + 32; i++) {
		if (!strcmp(names->items[i], name)) {
			free(name);
			return;
		}
	}
	VEC_PUSH(names, name);
}

static void add_ifunc_names(const struct plan *plan, uint32_t index, bool public, string_vec *names, size_t first)
{
	size_t end = COUNT_UP_TO(plan->ifunc_names.items, plan->ifunc_names.count, function, index);
	size_t begin = end;
	while (begin && plan->ifunc_names.items[begin - 1].function == index)
		begin--;
	for (size_t i = begin; i < end; i++) {
		const char *name = plan->binary->symbols.items[plan->ifunc_names.items[i].symbol].name;
		if ((name[0] != '_') == public)
			add_name(names, first, must_strdup(name));
	}
}

void plan_function_names(const struct plan *plan, uint32_t index, string_vec *names)
{
	const struct binary *binary = plan->binary;
	const struct function *function = &binary->functions.items[index];
	size_t first = names->count;
	const struct function_extras *extras = plan_extras(plan, index);
	if (extras && extras->shown_name)
		VEC_PUSH(names, must_strdup(extras->shown_name));
	// An ifunc's implementations are told apart by their own names, where they have any.
	if (function->symbol != NO_INDEX)
		add_name(names, first, binary_function_symbol(binary, function));
	add_ifunc_names(plan, index, true, names, first);
	add_ifunc_names(plan, index, false, names, first);
	add_name(names, first, binary_function_symbol(binary, function));
	for (size_t i = 1; i < binary_alias_count(binary, function); i++) {
		const struct symbol *alias = &binary->symbols.items[function->symbol + i];
		if (alias->kind != SYMBOL_RESOLVER)
			add_name(names, first, must_strdup(alias->name));
	}
}

void plan_show_name(struct plan *plan, uint32_t index, const char *name)
{
	struct function_extras *extras = plan_obtain_extras(plan, index);
	if (!extras->shown_name)
		extras->shown_name = must_strdup(name);
}
