// Critical paths in a timeline.
#pragma once

#include "cli/hooks.h"

// As the command hook.
struct error *timeline_mark_paths(struct reading *reading, const struct path_wish *wish, struct scene *scene,
				  struct json *page);
