// Go functions that are chosen, or left alone, for what they are.
#pragma once

#include "probes/plan.h"

// Whether it is the runtime's, and so traced only on request.
bool go_is_runtime(const struct plan *plan, uint32_t function);
// Rules out the functions that are not called and returned from like others.
void go_exclude_special(struct plan *plan);
// Leaves the FIPS module alone if Go will checksum it.
void go_exclude_checksummed(struct plan *plan, struct cursor environment);
// Selects the stages of calls between Go and C.
void go_select_cgo(struct plan *plan);
