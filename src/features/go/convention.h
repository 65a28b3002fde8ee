// Where Go's functions find their arguments and leave their results.
#pragma once

#include "features/values/signature.h"
#include "layout/point.h"

// The `index`th word-sized argument or result, while the function's frame is empty. Before Go 1.17 all were on the
// stack, `offset` bytes into the arguments.
struct capture go_argument(const struct binary *binary, unsigned index, unsigned offset);
// Sets the places of parameters and results. Returns the size of what the caller sets aside on the stack, or
// UINT64_MAX if some type is unknown.
uint64_t go_place_signature(const struct binary *binary, struct signature *signature);
