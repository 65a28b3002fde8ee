// What is asked about a trace.
#pragma once

#include "base/pattern.h"
#include "cli/command.h"

// A stretch of one task's time.
struct stall {
	uint64_t from_ns, to_ns;
	uint64_t task_id; // a runtime's, or 0
	uint32_t thread;
	uint32_t function; // whose call is to stand for it; or NO_INDEX, for the one that fits best
	bool goes_on;
};

// With no patterns, id or stalls, it asks for the calls that stand out.
struct question {
	pattern_vec *functions; // or NULL
	bool has_id;
	int64_t id;
	const struct stall *stalls;
	size_t stall_count;
	bool is_about_tail;
	size_t most; // calls
};

#define WHERE_IDS_ARE "'weft replay --min-duration 1ms' lists slow calls with their ids"

// Exits if the text is no id.
void question_set_id(struct question *question, const struct command *command, const char *text);
