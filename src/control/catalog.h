// The files that traced processes have loaded. Each is read and planned once, however many processes load it.
#pragma once

#include "capture/module_table.h"
#include "probes/repeats.h"
#include "probes/selection.h"
#include <pthread.h>
#include <sys/stat.h>

struct module {
	struct stat identity;
	struct binary *binary;
	struct plan *plan;
	struct module_table table;
	bool in_scope; // its functions may be selected
	bool selected; // they have been
	bool recalled; // the cache has been asked for its demotions
	bool judged;   // whether it is harmless
	// The enum probe_mode that processes should have for each function; or NULL for all to be timed.
	uint8_t *wanted_modes;
	uint64_t selected_count, traced_count;
	struct bitmap reported; // functions that the trace lists as skipped
};

struct catalog {
	pthread_mutex_t lock; // held while any plan, or what is wanted of it, is changed
	struct selection *selection;
	struct cache *cache;           // or NULL; the catalog owns it
	progress_callback *progress;   // or NULL
	bool names_all;                // even modules that are not in scope have their debug files read
	VEC(struct module *) modules;  // in the order of their ids
	VEC(struct module *) harmless; // libraries that have been solved, and that a process can run without any hook
	struct repeats repeats;
	uint32_t next_id;
	_Atomic uint32_t files_read; // how many have been selected from; it may be read without the lock
	uint64_t planning_ns;
};

void catalog_deinit(struct catalog *catalog);

// Takes over `fd`. The module lives as long as the catalog. The caller holds the lock, here and below.
// `started_as` is what program_name_find() gave, or NULL. A program is a module of its own under each of its names,
// unless `names_all` is set: then it keeps the first.
struct error *catalog_add(struct catalog *catalog, int fd, const char *path, const char *started_as, const char *root,
			  struct module **out);
// Applies the selection to those of a group that have not had it.
void catalog_select(struct catalog *catalog, struct module *const *modules, size_t count);
// Once its plan has been solved, lists the module if it is harmless.
void catalog_judge(struct catalog *catalog, struct module *module);
// Says which mode the function with this id should have, in every process. Returns the one that it was to have.
enum probe_mode catalog_want(struct catalog *catalog, uint32_t id, enum probe_mode mode);
bool catalog_may_demote(const struct module *module, uint32_t index);
// Fills in what has become of the module's functions, and appends its notices.
void catalog_report(struct module *module, struct module_report *report, string_vec *notices);
void module_report_deinit(struct module_report *report);
