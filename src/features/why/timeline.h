// Critical paths in a timeline.
#pragma once

#include "cli/hooks.h"

// As the command hook.
struct error *timeline_mark_paths(struct reading *reading, const struct path_wish *wish, struct scene *scene,
				  struct json *page);
// Likewise.
struct error *timeline_explain_call(struct reading *reading, int64_t id, struct json *json);
