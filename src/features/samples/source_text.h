// The lines of the source files that a trace names, as those are on this machine now.
#pragma once

#include "base/map.h"
#include "trace/trace.h"

struct source_file {
	const char *path; // as the trace has it
	string_vec lines;
	char *problem; // why it has no lines, or why they may not be the ones that ran; or NULL
};

// It starts with its first two fields.
struct source_texts {
	const struct trace *trace;
	const char *folder; // in which to look first, for each path's last parts; or NULL
	VEC(struct source_file *) files;
	struct map file_by_hash;
};

void source_texts_deinit(struct source_texts *texts);
const struct source_file *source_texts_find(struct source_texts *texts, const char *path);
// Lines count from 1. NULL if it has no such line.
const char *source_file_line(const struct source_file *file, uint32_t line);
