// A scene's calls, instants and losses.
#pragma once

#include "present/scene.h"

struct scene_calls {
	struct call_visitor visitor;
	struct scene *scene;
};

// Returns the visitor that adds them, or NULL if the scene wants none. There is nothing to free.
struct call_visitor *scene_calls_init(struct scene_calls *calls, struct scene *scene);
