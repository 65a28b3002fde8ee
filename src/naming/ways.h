// Finds the inlined functions that lie between a traced function and its callees. An entry's event does not say where
// the call was made, so this is known only if every instruction that could have led to the callee is in the same one.
#pragma once

#include "naming/namer.h"

// For the module in hand, which must have its binary.
void ways_write(struct namer *namer);
