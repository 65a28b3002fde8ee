// Compilers emit the same few small functions over and over, with other constants. This remembers their layouts.
#pragma once

#include "layout/survey.h"

enum {
	PRECEDENT_COUNT = 128,
	PRECEDENT_INSTRUCTIONS = 12,
};

// Everything that the layout of a small function without calls depends on.
struct situation {
	uint64_t landmarks[5]; // a bit for each byte
	uint32_t size, reach, entry;
	uint8_t has_indirect_jump, irregular, wants_entry, cold, exits, hooks;
	uint16_t count;
	struct instruction instructions[PRECEDENT_INSTRUCTIONS];
	uint32_t details[PRECEDENT_INSTRUCTIONS]; // a branch's target, or the first byte of padding
	uint32_t unused;                          // in place of padding, since situations are compared as bytes
};

struct precedent {
	struct situation situation;
	struct layout layout;
	struct move moves[PRECEDENT_INSTRUCTIONS];
	uint64_t spare; // a bit for each byte
};

// It starts zeroed.
struct precedents {
	unsigned turn; // which of a pair is replaced next
	struct precedent items[PRECEDENT_COUNT];
};

// Returns where the layout for this situation is remembered, or NULL if the function is not that simple.
struct precedent *precedent_find(struct precedents *precedents, const struct survey *survey, const struct code *code,
				 const struct landmarks *landmarks, struct probe_request request,
				 struct situation *situation);
// Returns false if it has yet to be set.
bool precedent_follow(struct precedent *precedent, const struct situation *situation, uint64_t address,
		      struct spare_bytes *spare, struct layout *layout);
void precedent_set(struct precedent *precedent, const struct situation *situation, uint64_t address,
		   const struct spare_bytes *spare, const struct layout *layout);
