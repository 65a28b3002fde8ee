// Finds, or frees, the spare bytes that hold the long jump through which a short one reaches a stub.
#pragma once

#include "layout/windows.h"

struct hops {
	struct windows *windows;
	struct spare_bytes *spare; // the module's
	uint8_t *free;             // for each byte of the function, whether it is spare
	address_vec taken;         // where long jumps have been put; its owner frees this
};

// Returns false if some hop has nowhere to go. A `generous` function also frees bytes for its neighbours.
bool hops_place(struct hops *hops, bool any_hops, bool generous);
// Tells the neighbours which bytes are taken, and which are left.
void hops_publish_spare_bytes(const struct hops *hops);
