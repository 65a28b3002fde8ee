// The pages of a process's stub areas that samples have needed. A zeroed one is empty.
#pragma once

#include "features/samples/space.h"

struct stub_copy {
	struct registry pages; // by address
};

// Also when the stubs may have changed.
void stub_copy_clear(struct stub_copy *copy);
// Returns whether a sample in the module's stubs is the program's and not weft's. If it is in an instruction that was
// moved there, it is put where that instruction belongs. Thread `tid` has the same stubs.
bool stub_copy_move_back(struct stub_copy *copy, pid_t tid, const struct patched_module *patched,
			 struct raw_sample *sample);
