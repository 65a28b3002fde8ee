// Reads the files that only samples need, on a thread of its own: the drain must never wait for the catalog's lock.
// One thread at a time may call these.
#pragma once

#include "control/catalog.h"
#include "features/samples/space.h"

struct loader;

struct loader_job {
	struct mapped_file *file; // NULL for the kernel's symbols. The loader reads only its path and inode
	uint64_t start, end;      // where the thread has it mapped
	uint64_t seen_ns;
	pid_t tid;
	bool only_cached; // for the kernel's

	const struct module_table *table; // the result, or NULL. It lasts as long as the loader
	struct error *error;              // why there is none, if the user should know. The taker destroys it
};

struct loader *loader_create(struct catalog *catalog);
// Every job has been taken.
void loader_destroy(struct loader *loader);
void loader_ask(struct loader *loader, struct loader_job job);
// Takes a job that is done. With `waits` it returns false only once none is left, so no lock may be held.
bool loader_take(struct loader *loader, bool waits, struct loader_job *job);
