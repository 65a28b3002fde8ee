// A build or a script runs the same few programs again and again. This spares each later process the solving of its
// plans, and the writing of its large modules' stubs.
#pragma once

#include "probes/image.h"

struct kept_image {
	struct image image; // its patches are sorted
	struct image_spec spec;
	struct cache_key fingerprint;
};

// A zeroed one is empty.
struct repeats {
	VEC(struct cache_key) solved;  // groups of plans, as they were just after solving
	VEC(struct kept_image) images; // one for each plan at most
	uint64_t image_bytes;
};

void repeats_deinit(struct repeats *repeats);
// As plan_solve_with_cache().
void repeats_solve(struct repeats *repeats, const struct plan_member *members, size_t count);
// As image_write().
struct error *repeats_write_image(struct repeats *repeats, struct image_spec spec, struct image_sink *sink);
