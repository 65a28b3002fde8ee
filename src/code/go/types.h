// The layout of the Go runtime's structures, from the type descriptors that its collector needs.
#pragma once

#include "code/go/module.h"

// Whether the descriptors of the runtime's types lie in this range, with their names counted from its start.
bool go_types_lie_at(const struct binary *binary, uint64_t start, uint64_t end);
// Fills in the layout and the wait reasons, as far as they can be found.
void go_types_load(const struct binary *binary, struct go_module *go);
