// The comparison of two traces, for the viewer.
#pragma once

#include "cli/reading.h"

// Adds what `weft diff --json` gives for the two to the open object, and the old trace's caveats to the list.
struct error *diff_write_for_page(struct reading *reading, const char *old_path, struct json *json,
				  string_vec *caveats);
