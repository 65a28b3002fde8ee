// Decodes only as much of a module as its probes need.
#pragma once

#include "probes/plan.h"

// How many functions a thread takes at a time.
#define PLAN_BATCH 128

// Queues a function for plan_decode().
void plan_want(struct plan *plan, uint32_t function);
// Returns whether anything was queued.
bool plan_decode(struct plan *plan);
// The range of functions that a short jump could reach from this one, or come from.
void plan_neighbours(const struct plan *plan, uint32_t function, uint32_t *first, uint32_t *end);
// Makes sure that the landmarks hold every reference into the functions that are about to be laid out.
void plan_complete_landmarks(struct plan *plan);
// Appends the functions that the ifunc resolver at `address` may pick.
void plan_ifunc_candidates(struct plan *plan, uint64_t address, index_vec *candidates);
// Keeps the first.
void plan_note_hazard(struct plan *plan, uint32_t function, const char *what);
