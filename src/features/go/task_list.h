// Finds the goroutines of another process.
#pragma once

#include "probes/plan.h"
#include "target/remote.h"

// The addresses of all their runtime.g, also of those that have ended. Returns false if they cannot be found.
bool go_list_tasks(struct plan *plan, uint64_t bias, const struct remote *remote, address_vec *tasks);
