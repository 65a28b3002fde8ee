// A window of the timeline, with the bars of all its tracks.
#pragma once

#include "index/window.h"
#include "viewer/reply.h"

struct timeline {
	struct window window;
	struct bars bars; // in order of track
};

// How much of a timeline the page is to get.
struct timeline_ration {
	const index_vec *groups; // those whose bars it must have, each by any of its tracks
	size_t most_bars;        // then it gets the busiest other groups' up to this
	size_t most_groups;      // of which it learns at all
};

void timeline_init(struct timeline *timeline, const struct viewer *viewer, const struct window *window);
void timeline_deinit(struct timeline *timeline);
// Adds an object, which tracks.js reads.
void timeline_write(struct reply *reply, const struct timeline *timeline, const struct timeline_ration *ration);
