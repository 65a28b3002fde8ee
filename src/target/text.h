// Changes a module's code in a process, and puts it back.
#pragma once

#include "arch/code.h"
#include "target/remote.h"

// A binary at its place in a process.
struct placement {
	const struct binary *binary;
	uint64_t bias;
};

// Appends the file addresses of code bytes that differ from the file's: breakpoints, uprobes, the program's own work.
// `moved` code is not mapped from its file.
struct error *text_find_changes(const struct remote *remote, struct placement placement, bool moved,
				address_vec *changes);

// Patches are written to a twin, a second private mapping of the same code, which then replaces the first in one step.
// So weft can be killed at any moment, and the slow part needs no pause. Where there is no twin, they are written in
// place. Each executable segment has a twin of its own.
struct twins {
	address_vec addresses; // by segment; 0 for none
};

// The code must have no changes, since a twin takes the first mapping's private pages with it.
void text_make_twins(struct caller *caller, struct placement placement, struct twins *twins);
// Whether all of the code has them.
bool text_has_twins(struct placement placement, const struct twins *twins);
// Writes only the pages from `from` to `to`, in the file's terms.
struct error *text_patch_twins(const struct remote *remote, struct placement placement, const struct twins *twins,
			       uint64_t from, uint64_t to, const patch_vec *patches);
// No thread may be running the code.
struct error *text_commit(const struct remote *remote, struct caller *caller, struct placement placement,
			  struct twins *twins, const patch_vec *patches);
// Unmaps those that were not committed.
void text_drop_twins(struct caller *caller, struct placement placement, struct twins *twins);
// Writes the file's bytes over all of the code.
struct error *text_rewrite(const struct remote *remote, struct placement placement);
// Writes the file's bytes over each patch.
struct error *text_unpatch(const struct remote *remote, struct placement placement, const patch_vec *patches);
