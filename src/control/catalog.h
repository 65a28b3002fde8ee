// The files that traced processes have loaded. Each is read and planned once, however many processes load it.
#pragma once

#include <pthread.h>
#include <sys/stat.h>

#include "probes/selection.h"

// What the drain needs to know of a function's plan, which it may not read while another process's code is planned.
enum function_trait {
	TRAIT_TRACED = 1,
	TRAIT_ROOT = 2,
	TRAIT_SHARES_EXITS = 4,
};

struct module {
	struct stat identity;
	struct binary *binary;
	struct plan *plan;
	uint32_t first_id;
	bool in_scope;        // its functions may be selected
	bool selected;        // they have been
	uint32_t trace_index; // NO_INDEX until the trace has heard of it
	uint64_t selected_count, traced_count;
	uint32_t *numbers;      // the sink's: for each function, the trace's number plus one, or 0
	uint8_t *traits;        // the sink's: for each function, as of the module's latest load
	struct bitmap reported; // functions that the trace lists as skipped
};

struct catalog {
	pthread_mutex_t lock; // held while any plan is changed
	struct selection *selection;
	struct cache *cache; // or NULL
	progress_callback *progress;
	VEC(struct module *) modules;
	uint32_t next_id;
	uint64_t planning_ns;
};

// Takes over the cache.
void catalog_init(struct catalog *catalog, struct selection *selection, struct cache *cache,
		  progress_callback *progress);
void catalog_deinit(struct catalog *catalog);
// Takes over `fd`. The module lives as long as the catalog. The caller holds the lock, here and below.
struct error *catalog_add(struct catalog *catalog, int fd, const char *path, const char *root, struct module **out);
// Applies the selection to those of a group that have not had it.
void catalog_select(struct catalog *catalog, struct module *const *modules, size_t count);
