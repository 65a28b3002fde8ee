// Walks the Python frames of a thread in another process. The thread must stand still.
#pragma once

#include "features/python/layout.h"
#include "target/remote.h"

struct python_walker {
	const struct python_layout *layout; // or NULL
	uint32_t known_key;                 // it starts as 0
};

// Returns how many words it has stored.
size_t python_walk_remote(struct python_walker *walker, const struct remote *remote, uint64_t thread_pointer,
			  uint64_t *words, size_t most_frames);
// As in the second word of a frame.
uint32_t python_hash_remote(const struct python_layout *layout, const struct remote *remote, uint64_t code);
