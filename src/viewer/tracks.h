// Gives each stack of calls a track, and the tracks their titles and their order.
#pragma once

#include "present/scene.h"
#include "viewer/viewer.h"

// The scene has been played, and `work_ns` is what that gave. This also takes the scene's texts.
void tracks_list(struct viewer *viewer, struct scene *scene, address_vec *work_ns);
