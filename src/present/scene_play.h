// Plays a scene: walks its trace once, and hands every span to a sink.
#pragma once

#include "present/scene.h"

void scene_play(struct scene *scene, struct scene_sink *sink);
