// Where a function's jumps lead, among the modules that are planned together.
#pragma once

#include "probes/plan.h"

struct target {
	const struct plan_member *member;
	uint32_t function;
};

struct linker {
	const struct plan_member *members;
	size_t count;
	VEC(struct target) targets; // of the link in hand; its owner frees this
	bool known;                 // it can lead nowhere else
};

// Those whose probes can still change.
#define EACH_OPEN_MEMBER(member, linker)                                                                               \
	for (const struct plan_member *member = (linker)->members; member < (linker)->members + (linker)->count;       \
	     member++)                                                                                                 \
		if (!member->coverage)

// Sets `targets` and `known`.
void linker_follow(struct linker *linker, const struct plan_member *member, const struct link *link);

static inline struct function_plan *plan_of(struct target target)
{
	return &target.member->plan->functions[target.function];
}
