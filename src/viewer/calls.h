// Single calls, as the page gets them.
#pragma once

#include "present/span.h"
#include "viewer/reply.h"

// Its arguments, results and outcome as one line, or NULL if there is nothing to say. The caller frees it.
char *call_note(const struct trace *trace, const struct call *call, bool is_instant);
// The same for a call's bar, whose extra bytes these are.
char *call_note_of_bar(const struct trace *trace, const struct bar *bar, struct cursor extra);
// An array, which unpackCall() in calls.js reads.
void call_write(struct reply *reply, const char *key, const struct call_list *list, const struct kept_call *call);
