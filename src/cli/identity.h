// How a goroutine is named in results.
#pragma once

#include "analysis/lives.h"
#include "cli/reading.h"

// NULL for NO_INDEX.
const char *identity_function_name(const struct reading *reading, uint32_t function);
// Its start function, or what is known instead.
const char *identity_start(const struct reading *reading, const struct identity *who);
// As in "role=server zone=a". The caller frees it.
char *identity_labels(const struct identity *who);
// As in "goroutine 7 (main.f, role=server)", escaped for a terminal. The caller frees it.
char *identity_describe(const struct reading *reading, const struct identity *who);
// Adds pid, id, function, created_by and labels to the open object.
void identity_json(struct reading *reading, const struct identity *who);
// Ends a result that is empty because the trace has no Go in it, or the filters left none.
void identity_say_none(const struct reading *reading, const char *what, bool any_before_filters);
