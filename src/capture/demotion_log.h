// Keeps a flight recorder's list of demotions from growing with its history. The drain's lock is held.
#pragma once

#include "model/live.h"

// Drops the demotions from before `from_ns` that a later one has replaced, and all those of `process` unless that is
// NO_INDEX. How far each function has ever been demoted stays known. The walks are those that have seen the list.
void demotion_log_compact(struct trace *outline, uint64_t from_ns, uint32_t process, struct live_walk *const *walks,
			  size_t walk_count);
