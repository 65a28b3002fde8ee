// Figures by function and by stack, as the page gets them.
#pragma once

#include "index/trend.h"
#include "viewer/reply.h"

// The whole trace's table and flame graph. Returns the functions that are to be featured.
index_vec functions_write_all(struct reply *reply);
// The same for a range of time, more briefly.
void functions_write_range(struct reply *reply, uint64_t from_ns, uint64_t to_ns);
void functions_write_trends(struct reply *reply, const struct trend_wish *wish);
