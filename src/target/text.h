// Changes a module's code in a process, and puts it back.
#pragma once

#include "code/binary.h"
#include "layout/patch.h"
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

// Patches are written to a staging copy: a second private mapping of the same code, which then replaces the first in
// one step. So weft can be killed at any moment, and the slow part needs no pause. Each executable segment has a copy
// of its own. Where none could be made, patches are written in place.
struct staging {
	address_vec addresses; // by segment; 0 for none
};

// The code must have no changes, since a copy takes the first mapping's private pages with it.
void text_begin_staging(struct caller *caller, struct placement placement, struct staging *staging);
// Whether all of the code has a copy.
bool text_is_staged(struct placement placement, const struct staging *staging);
// Writes only the pages from `from` to `to`, in the file's terms.
struct error *text_patch_staged(const struct remote *remote, struct placement placement, const struct staging *staging,
				uint64_t from, uint64_t to, const patch_vec *patches);
// No thread may be running the code.
struct error *text_commit(const struct remote *remote, struct caller *caller, struct placement placement,
			  struct staging *staging, const patch_vec *patches);
// Unmaps the copies that were not committed.
void text_end_staging(struct caller *caller, struct placement placement, struct staging *staging);
// Writes the file's bytes over all of the code.
struct error *text_rewrite(const struct remote *remote, struct placement placement);
// Writes the file's bytes over each patch.
struct error *text_unpatch(const struct remote *remote, struct placement placement, const patch_vec *patches);
