// The spans that are not calls. No bookmark can resume their readers, so the viewer's index has every one of them.
#pragma once

#include "present/scene.h"
#include "viewer/viewer.h"

// What such a span's bar has as its extra bytes.
struct span_extra {
	uint32_t stack; // a name, plus one; or 0
	uint32_t waker; // a track, plus one; or 0
	uint64_t woken_ns, task_id;
	const char *note;
};

// Plays the scene into the viewer's tiles. Returns each track's time on a CPU, roughly.
address_vec spans_store(struct viewer *viewer, struct scene *scene);
struct span_extra span_extra_read(struct cursor in, const struct bar *bar);
