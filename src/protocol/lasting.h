// Finds the few slots that leave a mark on a thread's stack. Whatever happens at some depth ends every deeper call. So,
// going backwards, an event matters only if it is higher than all later ones, or as high with no exit there in between.
// This is compiled into the agent and into the recorder.
#pragma once

#include "protocol/pool.h"

// Beyond so many, a block's marks save too little.
#define MOST_NOTED_LASTING 512

// Of entries, exits and tail calls, among slots that lie in one block. Returns how many there are, latest first.
size_t lasting_find(const volatile struct slot *slots, size_t count, uint16_t *marks);
// For the thread that has filled the block, and still has it in its cache. Here all other events are marks too.
void lasting_note(struct block_header *block, size_t count);
// Finds those again, and reads only the strides that hold them. Returns 0 if none were noted.
size_t lasting_recall(const struct block_header *block, size_t count, uint16_t marks[MOST_NOTED_LASTING]);
// Begins to bring those strides into the cache.
void lasting_fetch(const struct block_header *block);
