// Makes a scene fit an output of limited size, by leaving its shortest spans out.
#pragma once

#include "present/scene.h"

// In bytes of output.
struct scene_prices {
	unsigned span, arrow, track, note;
	unsigned name_copies; // in each span; 0 if a name is written once for all
};

// Chooses the shortest span with which the output stays within the size.
void scene_fit(struct scene *scene, struct scene_prices prices, uint64_t size);
