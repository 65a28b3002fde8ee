// Checks the code that a process has made at run time for what would break probes.
#pragma once

#include "target/remote.h"

// Looks at the pages of the range that are in use. It never makes the process use more.
struct error *generated_check_range(const struct remote *remote, uint64_t start, uint64_t size);
// The same for all executable memory that belongs to no file on disk.
struct error *generated_check_all(const struct remote *remote, const struct maps *maps);
