#include "probes/targets.h"

#include "base/sort.h"
#include "probes/decode.h"

static int compare_exports(const void *a, const void *b)
{
	return COMPARE(((const struct exported_name *)a)->name_hash, ((const struct exported_name *)b)->name_hash);
}

static void index_exports(struct plan *plan)
{
	plan->exports.is_built = true;
	for (uint32_t i = 0; i < plan->binary->symbols.count; i++)
		if (plan->binary->symbols.items[i].exported)
			VEC_PUSH(&plan->exports.names,
				 (struct exported_name){hash_string(plan->binary->symbols.items[i].name), i});
	VEC_SORT_BY_KEY(&plan->exports.names, compare_exports);
}

static void add_target(struct linker *linker, const struct plan_member *member, uint64_t address, bool is_resolver)
{
	if (is_resolver) {
		AUTO_VEC index_vec candidates = {0};
		plan_ifunc_candidates(member->plan, address, &candidates);
		linker->known &= candidates.count > 0;
		VEC_EACH(candidate, &candidates)
			VEC_PUSH(&linker->targets, (struct target){member, *candidate});
		return;
	}
	uint32_t index = binary_function_at(member->plan->binary, address);
	if (index == NO_INDEX)
		linker->known = false;
	else
		VEC_PUSH(&linker->targets, (struct target){member, index});
}

static void add_exports_of(struct linker *linker, const struct plan_member *member, uint64_t hash)
{
	struct plan *plan = member->plan;
	if (!plan->exports.is_built)
		index_exports(plan);
	const struct exported_name *names = plan->exports.names.items;
	size_t end = COUNT_UP_TO(names, plan->exports.names.count, name_hash, hash);
	for (size_t i = end; i > 0 && names[i - 1].name_hash == hash; i--) {
		const struct symbol *symbol = &plan->binary->symbols.items[names[i - 1].symbol];
		add_target(linker, member, symbol->address, symbol->kind == SYMBOL_RESOLVER);
	}
}

// Every definition of the name counts, so that the loader's search order need not be known.
static void add_exports(struct linker *linker, const char *name)
{
	uint64_t hash = hash_string(name);
	for (size_t i = 0; i < linker->count; i++)
		add_exports_of(linker, &linker->members[i], hash);
}

void linker_follow(struct linker *linker, const struct plan_member *member, const struct link *link)
{
	const struct import *import =
		link->kind == LINK_IMPORT ? binary_import_at(member->plan->binary, link->target) : NULL;
	linker->targets.count = 0;
	linker->known = true;
	if (import && import->name)
		add_exports(linker, import->name);
	else
		add_target(linker, member, import ? import->resolver : link->target, import != NULL);
	linker->known &= linker->targets.count > 0;
}
