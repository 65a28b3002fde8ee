// Finds a function's instructions by following control flow, since code sections hold data too.
// Different functions may be decoded in parallel: only the landmarks and the known forms are shared.
#pragma once

#include "base/bytes.h"
#include "code/binary.h"
#include "instructions/code.h"

// Memory that is used again from one function to the next. It starts zeroed, and serves one thread at a time.
struct flow_workspace {
	byte_vec seen;
	instruction_vec found, sorted;
	index_vec pending, jumps;
	link_vec links;
};

void flow_workspace_deinit(struct flow_workspace *workspace);

// Adds what the function refers to to the landmarks. The result lies in the workspace, until it decodes another.
void code_decode(struct flow_workspace *workspace, const struct binary *binary, uint32_t function,
		 struct landmarks *landmarks, struct code *code);
