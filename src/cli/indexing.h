// Gets a trace's indexes ready, for the commands that use them.
#pragma once

#include "cli/hooks.h"
#include "cli/reading.h"
#include "viewer/viewer.h"

// As a progress_callback. It shows only on a terminal, and only once the work has taken a moment.
void indexing_show_progress(double done);
// Builds what the cache lacks. Call viewer_deinit() whatever happens.
struct error *indexing_prepare_viewer(struct viewer *viewer, struct reading *reading, const struct path_wish *wish);
