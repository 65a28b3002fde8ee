// An inquiry's findings, as text and as JSON.
#pragma once

#include "features/why/inquiry.h"
#include "present/json.h"

// The first two add to the open object.
void results_calls_json(struct json *json, const struct inquiry *inquiry, bool with_paths);
void results_tail_json(struct json *json, const struct inquiry *inquiry);
void results_print_calls(FILE *out, const struct inquiry *inquiry);
void results_print_tail(FILE *out, const struct inquiry *inquiry);
