// What a Go module needs besides its functions' own probes, and which of its functions are special.
#pragma once

#include "base/map.h"
#include "base/pattern.h"
#include "features/go/runtime.h"
#include "probes/plan.h"

// Which goroutines to record. With neither list, all are.
struct goroutine_choice {
	pattern_vec goroutines; // ids, or start functions
	pattern_vec labels;     // KEY=VALUE
	bool rooted;            // only while they are within a root
};

static inline bool goroutine_choice_is_made(const struct goroutine_choice *choice)
{
	return choice && (choice->goroutines.count || choice->labels.count);
}

static inline bool goroutine_choice_mutes(const struct goroutine_choice *choice)
{
	return goroutine_choice_is_made(choice) || (choice && choice->rooted);
}

struct go_plan {
	struct go_tables header;
	byte_vec tables;     // for the agent: that header, with its arrays
	struct map by_name;  // the functions, without adapters, by the hash of their names
	struct map inlined;  // likewise, where that could include large ones
	string_vec warnings; // what is turned off, and why
};

// go_points.c. Sets `plan->go`, and `plan->untraceable` if the runtime cannot be followed. `choice` may be NULL.
void go_plan_create(struct plan *plan, struct goroutine_choice *choice);
void go_plan_destroy(struct go_plan *go);
// NO_INDEX if it has none, or has inlined it everywhere.
uint32_t go_plan_find(const struct plan *plan, const char *name);

// go_starts.c
// The function that the programmer wrote after `go`, where the runtime starts `function`. Any thread may ask.
uint32_t go_start_function(const struct plan *plan, uint32_t function);
void go_tables_write(struct plan *plan, struct goroutine_choice *choice);

// go_roles.c
// Whether it is the runtime's, and so traced only on request.
bool go_is_runtime(const struct plan *plan, uint32_t function);
// Marks the functions that are not called and returned from like others.
void go_exclude_special(struct plan *plan);
// Leaves the FIPS module alone if Go will checksum it.
void go_exclude_checksummed(struct plan *plan, struct cursor environment);
// Selects the stages of calls between Go and C.
void go_select_cgo(struct plan *plan);
