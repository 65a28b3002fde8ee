// Changes a module's code in a process, and puts it back.
#pragma once

#include "arch/code.h"
#include "inject/remote.h"

// A binary at its place in a process.
struct placement {
	const struct binary *binary;
	uint64_t bias;
};

// Appends the file addresses of code bytes that differ from the file's: breakpoints, uprobes, the program's own work.
struct error *text_find_changes(const struct remote *remote, struct placement placement, address_vec *changes);
// No thread may be running the code. Where the kernel allows, the patches take effect all at once, so that weft can be
// killed at any moment. That needs the code to be `pristine`: without changes.
struct error *text_patch(const struct remote *remote, struct caller *caller, struct placement placement,
			 const patch_vec *patches, bool pristine);
// Writes the file's bytes over each patch.
struct error *text_unpatch(const struct remote *remote, struct placement placement, const patch_vec *patches);
// Opens the file behind a mapping, wherever it can still be reached. `tid` is a live thread.
struct error *text_open_file(pid_t tid, const struct mapping *mapping, int *fd);
