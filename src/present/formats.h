// The formats of other tools' timelines. A failure to write shows in ferror(out).
#pragma once

#include "present/scene_fit.h"

struct timeline_format {
	struct scene_prices prices;
	void (*write)(FILE *out, struct scene *scene);
};

extern const struct timeline_format perfetto_format, chrome_format;
