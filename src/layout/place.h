// Lays out one function's probes. Different functions may be laid out in parallel: only the spare bytes are shared.
#pragma once

#include "code/binary.h"
#include "layout/layout.h"

// Memory that is used again from one function to the next. It serves one thread at a time.
struct layout_workspace;

struct layout_workspace *layout_workspace_create(void);
void layout_workspace_destroy(struct layout_workspace *workspace);

// The reason that may go away once a function can borrow from its neighbours.
extern const char LAYOUT_NEEDS_SPARE_BYTES[];

// Returns why the function cannot be patched, or NULL. The layout lies in the workspace, until it plans another.
const char *layout_plan(struct layout_workspace *workspace, const struct binary *binary, uint32_t function,
			const struct code *code, const struct landmarks *landmarks, struct probe_request request,
			struct spare_bytes *spare, struct layout *layout);
