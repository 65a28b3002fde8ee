// How a runtime's task is named in results.
#pragma once

#include "analysis/lives.h"
#include "present/json.h"

// NULL for NO_INDEX.
const char *identity_function_name(struct trace *trace, uint32_t function);
// Its start function, or what is known instead.
const char *identity_start(struct trace *trace, const struct identity *who);
// As in "role=server zone=a". The caller frees it.
char *identity_labels(const struct identity *who);
// The runtime's word for a task, and then as in "7 (main.f, role=server)", escaped for a terminal. The caller frees it.
char *identity_describe(struct trace *trace, const struct identity *who);
// Adds pid, id, function, created_by and labels to the open object.
void identity_json(struct json *json, struct trace *trace, const struct identity *who);
