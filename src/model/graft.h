// Joins a sample's unwound frames to the calls that are open.
#pragma once

#include "model/state.h"

// Tells the visitor of an EVENT_SAMPLE, unless the filters leave nothing of it.
void graft_sample(struct walk *walk, const struct thread_state *thread, const struct event *event);
void graft_deinit(struct graft_room *room);
