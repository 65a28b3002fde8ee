// A scene's waits, at every level that the trace has, and the runs of a runtime's tasks between them.
#pragma once

#include "present/scene.h"

struct scene_waits {
	struct wait_listener listener;
	struct scene *scene;
	struct wait_feed feed;
	struct map thread_by_tid; // the one that has run last
};

// The pass then adds them.
void scene_waits_init(struct scene_waits *waits, struct scene *scene, struct pass *pass);
void scene_waits_deinit(struct scene_waits *waits);
