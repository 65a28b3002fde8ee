// Which function a goroutine was started for, and the tables by which the agent picks goroutines.
#pragma once

#include "features/go/settings.h"

// The function that the programmer wrote after `go`, where the runtime starts `function`. Any thread may ask.
uint32_t go_start_function(const struct plan *plan, uint32_t function);
// Fills in the feature's table in the plan.
void go_tables_write(struct plan *plan, struct goroutine_choice *choice);
