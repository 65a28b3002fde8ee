// The formats of other tools. A failure to write shows in ferror(out).
#pragma once

#include "present/scene.h"

struct timeline_format {
	struct scene_prices prices;
	void (*write)(FILE *out, struct scene *scene);
};

extern const struct timeline_format perfetto_format, chrome_format;

struct walk_summary pprof_write(FILE *out, struct trace *trace, struct filter *filter);
struct walk_summary jsonl_write(FILE *out, struct trace *trace, struct filter *filter);
