// The collector's work on a timeline: its phases and pauses, and its suspensions and scans of each goroutine.
#pragma once

#include "present/scene.h"

// These are the `begin_spans` and `end_spans` of present/hooks.h.
struct call_visitor *go_begin_spans(struct scene *scene);
void go_end_spans(struct scene *scene, struct call_visitor *visitor);
