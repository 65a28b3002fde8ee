// What is asked about a trace.
#pragma once

#include "base/pattern.h"
#include "cli/command.h"

// With neither patterns nor an id, it asks for the calls that stand out.
struct question {
	pattern_vec *functions; // or NULL
	bool has_id;
	int64_t id;
	bool is_about_tail;
	size_t most; // calls
};

#define WHERE_IDS_ARE "'weft replay --min-duration 1ms' lists slow calls with their ids"

// Exits if the text is no id.
void question_set_id(struct question *question, const struct command *command, const char *text);
