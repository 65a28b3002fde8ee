// The pages of a process's stub areas that samples have needed. A zeroed one is empty.
#pragma once

#include "features/samples/space.h"

struct stub_copy {
	struct registry pages; // by address
};

// Also when the stubs may have changed.
void stub_copy_clear(struct stub_copy *copy);
// If the sample is in an instruction that was moved into the module's stubs, puts it where that instruction belongs.
// Returns false if it is in a probe, or the process can no longer tell.
bool stub_copy_move_back(struct stub_copy *copy, const struct patched_module *patched, struct raw_sample *sample);
