#include "control/catalog.h"

#include "code/file.h"
#include "code/functions.h"
#include "control/tables.h"
#include "probes/create.h"
#include "probes/names.h"
#include "probes/solve.h"
#include "probes/store.h"
#include "protocol/pool.h"

void catalog_deinit(struct catalog *catalog)
{
	VEC_EACH(module, &catalog->modules) {
		plan_destroy((*module)->plan);
		binary_destroy((*module)->binary);
		bitmap_deinit(&(*module)->reported);
		free((*module)->wanted_modes);
		free(*module);
	}
	VEC_FREE(&catalog->modules);
	VEC_FREE(&catalog->harmless);
	repeats_deinit(&catalog->repeats);
	cache_destroy(catalog->cache);
}

static bool same_file(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino && a->st_size == b->st_size &&
	       a->st_mtim.tv_sec == b->st_mtim.tv_sec && a->st_mtim.tv_nsec == b->st_mtim.tv_nsec;
}

static bool goes_by(const struct catalog *catalog, const struct module *module, const char *started_as)
{
	// A sample tells only which file it fell in, and must land in the module that has the calls.
	if (!started_as || catalog->names_all)
		return true;
	return !strcmp(module->binary->name, basename(started_as));
}

struct error *catalog_add(struct catalog *catalog, int fd, const char *path, const char *started_as, const char *root,
			  struct module **out)
{
	struct stat identity = {0};
	fstat(fd, &identity);
	VEC_EACH(module, &catalog->modules) {
		if (same_file(&(*module)->identity, &identity) && goes_by(catalog, *module, started_as)) {
			close(fd);
			*out = *module;
			return NULL;
		}
	}
	struct binary *binary;
	TRY(binary_open(fd, path, root, &binary));
	if (started_as)
		binary_rename(binary, started_as);
	bool in_scope = selection_has_module(catalog->selection, binary);
	binary->cache = catalog->cache;
	binary_load_functions(binary, in_scope || catalog->names_all);
	struct plan *plan = plan_create(binary, catalog->selection);
	plan->progress = catalog->progress;
	plan->purpose = catalog->selection->purpose;
	uint32_t limit = plan->purpose == PLAN_TO_TIME ? MAX_FUNCTION_IDS : MAX_COUNTER_PAGES * COUNTERS_PER_PAGE;
	if (binary->functions.count > limit - catalog->next_id) {
		plan_destroy(plan);
		binary_destroy(binary);
		return error_create("%s would take the recording past weft's limit of %u functions", path, limit);
	}
	plan_add_feature_points(plan, catalog->selection);
	struct module *module = NEW(struct module);
	*module = (struct module){
		.identity = identity,
		.binary = binary,
		.plan = plan,
		.table = module_table_of(binary, plan, catalog->next_id),
		.in_scope = in_scope,
	};
	bitmap_init(&module->reported, 0, binary->functions.count);
	catalog->next_id += (uint32_t)binary->functions.count;
	VEC_PUSH(&catalog->modules, module);
	*out = module;
	return NULL;
}

void catalog_select(struct catalog *catalog, struct module *const *modules, size_t count)
{
	AUTO_VEC VEC(struct plan *) plans = {0};
	for (size_t i = 0; i < count; i++) {
		if (modules[i]->in_scope && !modules[i]->selected)
			VEC_PUSH(&plans, modules[i]->plan);
		catalog->files_read += !modules[i]->selected;
		modules[i]->selected = true;
	}
	selection_apply(catalog->selection, plans.items, plans.count);
}

static bool needs_hooks(const struct module *module)
{
	const struct plan *plan = module->plan;
	if (plan->hazard || plan->has_vital_hooks || plan->loader_hook != NO_INDEX || module->table.has_runtime)
		return true;
	for (uint32_t i = 0; i < module->table.function_count; i++) {
		const struct function_plan *function = &plan->functions[i];
		if (function->has_hooks || function->has_points || function->root)
			return true;
	}
	return false;
}

void catalog_judge(struct catalog *catalog, struct module *module)
{
	const struct binary *binary = module->binary;
	bool is_library = !binary->interpreter && !binary->fixed_address;
	if (!module->judged && is_library && !binary->text_relocations && !needs_hooks(module))
		VEC_PUSH(&catalog->harmless, module);
	module->judged = true;
}

enum probe_mode catalog_want(struct catalog *catalog, uint32_t id, enum probe_mode mode)
{
	VEC_EACH(entry, &catalog->modules) {
		struct module *module = *entry;
		uint32_t index = id - module->table.first_id;
		if (index >= module->table.function_count)
			continue;
		if (!module->wanted_modes)
			module->wanted_modes = NEW_ARRAY(uint8_t, module->table.function_count);
		enum probe_mode before = module->wanted_modes[index];
		module->wanted_modes[index] = (uint8_t)mode;
		return before;
	}
	return PROBE_TIMES;
}

static void report_skipped(struct module *module, uint32_t index, struct module_report *report)
{
	if (bitmap_has(&module->reported, index))
		return;
	bitmap_add(&module->reported, index);
	AUTO(strings_deinit) string_vec names = {0};
	plan_function_names(module->plan, index, &names);
	struct skipped_function skipped = {
		.address = module->binary->functions.items[index].address,
		.symbol = must_strdup(names.items[0]),
		.reason = plan_problem(module->plan, index),
	};
	VEC_PUSH(&report->skipped, skipped);
}

static char *describe_lost_points(const struct binary *binary, uint32_t index)
{
	AUTO_FREE char *name = binary_function_symbol(binary, &binary->functions.items[index]);
	return must_format("%s has no room for a probe, so what weft learns from it is missing", name);
}

static bool must_stay(const struct plan *plan, uint32_t index)
{
	const struct function_plan *function = &plan->functions[index];
	// Either way, its exits may end another function's calls too.
	bool has_own_probes = function->has_points && !function->has_hooks;
	return function->shares_exits || has_own_probes || plan_keeps(plan, index);
}

bool catalog_may_demote(const struct module *module, uint32_t index)
{
	const struct plan *plan = module->plan;
	return plan->functions[index].selected && plan_traces(plan, index) && !must_stay(plan, index);
}

void catalog_report(struct module *module, struct module_report *report, string_vec *notices)
{
	const struct plan *plan = module->plan;
	uint32_t count = module->table.function_count;
	*report = (struct module_report){
		.table = &module->table,
		.traits = NEW_ARRAY(uint8_t, count),
		.in_scope = module->in_scope,
	};
	VEC_EACH(notice, &plan->notices)
		VEC_PUSH(notices, must_strdup(*notice));
	for (uint32_t i = 0; i < count; i++) {
		const struct function_plan *function = &plan->functions[i];
		bool is_traced = function->selected && plan_traces(plan, i);
		report->traits[i] = (is_traced ? TRAIT_TRACED : 0) | (function->root ? TRAIT_ROOT : 0) |
				    (plan_keeps(plan, i) ? TRAIT_KEPT : 0) | (function->is_tiny ? TRAIT_TINY : 0) |
				    (is_traced && must_stay(plan, i) ? TRAIT_MUST_STAY : 0);
		if (function->points_lost)
			VEC_PUSH(notices, describe_lost_points(module->binary, i));
		if (!module->in_scope || !function->selected || function->fragment)
			continue;
		report->selected++;
		report->traced += is_traced;
		if (!is_traced)
			report_skipped(module, i, report);
	}
	module->selected_count = report->selected;
	module->traced_count = report->traced;
}

void module_report_deinit(struct module_report *report)
{
	free(report->traits);
	VEC_EACH(skipped, &report->skipped)
		free(skipped->symbol);
	VEC_FREE(&report->skipped);
}
