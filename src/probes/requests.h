// What may be asked of a plan. Nothing takes effect until it is solved.
#pragma once

#include "probes/plan.h"

// Asks for a function's calls to be recorded.
void plan_select(struct plan *plan, uint32_t function);
// Leaves a function alone, for a reason that the file does not show.
void plan_exclude(struct plan *plan, uint32_t function, const char *reason);

// Takes over the point's custom data. Without a `vital` point, the module's other probes would be unsafe or misleading.
void plan_add_point(struct plan *plan, uint32_t function, struct point point, bool vital);
// After one of its points has been changed.
void plan_note_new_points(struct plan *plan, uint32_t function);

// Each takes over a text for the user. The second is for what may be said of many functions, and keeps only a few.
void plan_notice(struct plan *plan, char *text);
void plan_notice_limited(struct plan *plan, char *text);
