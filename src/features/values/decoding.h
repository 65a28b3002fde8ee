// Reads the arguments and results in an event's payload.
#pragma once

#include "features/values/records.h"
#include "model/call.h"
#include "present/datum.h"

// It is unknown if the payload lacks it, or is malformed.
struct datum value_decode(const struct trace *trace, struct payload payload, const struct trace_parameter *parameter);
