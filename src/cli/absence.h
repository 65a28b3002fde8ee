// Why a function that was asked for has no calls in a trace.
#pragma once

#include "base/pattern.h"
#include "trace/reader.h"

// `pattern` was given after `option`, and has been matched against the trace's functions. These return a message that
// the caller frees, or NULL if they have nothing to say.

// For a pattern that names nothing that ran: its functions were skipped, not traced, or never called.
char *absence_explain(struct trace *trace, const struct pattern *pattern, const char *option, bool samples_will_do);
// For one that also names functions that were skipped.
char *absence_of_skipped(const struct trace *trace, const struct pattern *pattern, const char *option);
