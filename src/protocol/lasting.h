// Finds a block's lasting events: the few that still show in its thread's stack once the block is over.
//
// An event at some depth ends every deeper call. So, going backwards, an event lasts only if it is higher on the stack
// than all later ones, or as high with no exit there in between. The agent and the recorder both have this code.
#pragma once

#include "protocol/pool.h"

// Beyond so many, noting them saves too little.
#define MOST_NOTED_LASTING 512

// Of entries, exits and tail calls, among slots that lie in one block. Returns how many there are, latest first.
size_t lasting_find(const volatile struct slot *slots, size_t count, uint16_t *lasting);
// For the thread that has filled the block, and still has it in its cache. Here events of all other kinds count as
// lasting.
void lasting_note(struct block_header *block, size_t count);
// Finds those again, and reads only the strides that hold them. Returns 0 if none were noted.
size_t lasting_recall(const struct block_header *block, size_t count, uint16_t lasting[MOST_NOTED_LASTING]);
// Begins to bring those strides into the cache.
void lasting_fetch(const struct block_header *block);
