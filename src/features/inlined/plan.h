// What a plan keeps of the inlined functions that it times.
#pragma once

#include "features/table.h"
#include "probes/plan.h"
#include "protocol/points.h"

// A point's argument is its site. Its values are an address in the module and, unless the frame is found by the stack
// pointer, the register that it is found by and the stack pointer.
enum inlined_point {
	POINT_COPY_BEGINS = FIRST_POINT_OF(FEATURE_INLINED),
	POINT_COPY_ENDS,
};

struct inlined_function {
	char *symbol, *file; // the second may be NULL
	uint32_t line;
	uint32_t holder; // one of the functions that it is in
};

struct inlined_site {
	uint32_t function; // among the plan's inlined ones
	// From that register to the stack pointer that stands for the copy's calls. That lies just below its holder's,
	// and so above those of its callees.
	int32_t distance;
};

struct inlined_plan {
	VEC(struct inlined_function) functions;
	VEC(struct inlined_site) sites;
};

// Or NULL.
static inline struct inlined_plan *inlined_plan(const struct plan *plan)
{
	return plan ? plan->features[FEATURE_INLINED] : NULL;
}
