#include "control/catalog.h"

#include "code/file.h"
#include "code/functions.h"
#include "features/sched/settings.h"
#include "probes/cached.h"
#include "probes/create.h"
#include "protocol/pool.h"

void catalog_init(struct catalog *catalog, struct selection *selection, struct cache *cache,
		  progress_callback *progress)
{
	*catalog = (struct catalog){PTHREAD_MUTEX_INITIALIZER, selection, cache, progress};
}

void catalog_deinit(struct catalog *catalog)
{
	VEC_EACH(module, &catalog->modules) {
		plan_destroy((*module)->plan);
		binary_destroy((*module)->binary);
		bitmap_deinit(&(*module)->reported);
		free((*module)->traits);
		free(*module);
	}
	VEC_FREE(&catalog->modules);
	cache_destroy(catalog->cache);
}

static bool same_file(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino && a->st_size == b->st_size &&
	       a->st_mtim.tv_sec == b->st_mtim.tv_sec && a->st_mtim.tv_nsec == b->st_mtim.tv_nsec;
}

struct error *catalog_add(struct catalog *catalog, int fd, const char *path, const char *root, struct module **out)
{
	struct stat identity = {0};
	fstat(fd, &identity);
	VEC_EACH(module, &catalog->modules) {
		if (same_file(&(*module)->identity, &identity)) {
			close(fd);
			*out = *module;
			return NULL;
		}
	}
	struct binary *binary;
	TRY(binary_open(fd, path, root, &binary));
	bool in_scope = selection_has_module(catalog->selection, binary);
	binary->cache = catalog->cache;
	binary_load_functions(binary, in_scope || sched_settings(catalog->selection)->enabled);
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
	struct module *module = *out = NEW(struct module);
	*module = (struct module){identity, binary, plan, catalog->next_id, in_scope, .trace_index = NO_INDEX};
	bitmap_init(&module->reported, 0, binary->functions.count);
	catalog->next_id += (uint32_t)binary->functions.count;
	VEC_PUSH(&catalog->modules, module);
	return NULL;
}

void catalog_select(struct catalog *catalog, struct module *const *modules, size_t count)
{
	AUTO_VEC VEC(struct plan *) plans = {0};
	for (size_t i = 0; i < count; i++) {
		if (modules[i]->in_scope && !modules[i]->selected)
			VEC_PUSH(&plans, modules[i]->plan);
		modules[i]->selected = true;
	}
	selection_apply(catalog->selection, plans.items, plans.count);
	VEC_EACH(plan, &plans)
		plan_solve_alone(*plan);
}
