// What the files that fill a history in have in common.
#pragma once

#include "features/why/history.h"

// Of spells, transfers and handoffs together.
#define MOST_ITEMS 40000000

struct shared_hold {
	uint32_t lock;
	uint64_t since_ns;
};

// What must be remembered of an actor from one event to the next.
struct progress {
	// Of a thread:
	bool is_in_call;
	uint64_t call_start_ns; // of its latest system call
	uint32_t call_stack;    // one of the trace's
	uint32_t awaited_lock;  // plus one
	size_t first_in_call;   // the first of its spells since then
	size_t first_unlinked;  // and the first that has no transfer
	uint64_t on_core_since_ns;
	uint32_t core_plus_one;
	VEC(struct shared_hold) holds;
	// Of a runtime's task:
	uint32_t thread;                 // plus one
	uint32_t park_stack, park_lock;  // the second is plus one
	uint64_t assist_start_ns;        // or 0
	uint32_t last_transfer_plus_one; // of either
};

struct lock_progress {
	uint32_t waiters;
	uint32_t owner_plus_one;
};

struct gatherer {
	struct call_visitor visitor;
	struct wait_listener listener;
	struct wait_feed feed;
	struct history *history;
	uint64_t from_ns, to_ns;
	uint64_t item_count;
	VEC(struct progress) progress;
	struct lock_progress *locks;
	struct world_stop *stops; // each process's, while `start_ns` is not 0
	struct map thread_by_tid, channel_by_key, spawn_by_ticket;
	tenure_vec spawns;
};

static inline struct actor *gatherer_actor(const struct gatherer *gatherer, uint32_t actor)
{
	return &gatherer->history->actors.items[actor];
}

// Adding an actor moves what this and the one above return.
static inline struct progress *gatherer_progress(struct gatherer *gatherer, uint32_t actor)
{
	VEC_EXTEND_TO(&gatherer->progress, gatherer->history->actors.count);
	return &gatherer->progress.items[actor];
}

static inline uint32_t gatherer_adopt(struct gatherer *gatherer, uint32_t stack)
{
	struct history *history = gatherer->history;
	return stack_table_adopt(&history->stacks, (struct wait_stack){history->trace->frames.items, stack});
}

static inline bool gatherer_keeps(struct gatherer *gatherer, uint64_t start_ns, uint64_t end_ns)
{
	if (end_ns < gatherer->from_ns || start_ns > gatherer->to_ns)
		return false;
	gatherer->visitor.done = ++gatherer->item_count > MOST_ITEMS;
	return true;
}

static inline void gatherer_add_spell(struct gatherer *gatherer, uint32_t index, struct spell spell)
{
	struct actor *actor = gatherer_actor(gatherer, index);
	if (actor->spells.count)
		spell.start_ns = MAX(spell.start_ns, VEC_LAST(&actor->spells).end_ns);
	if (spell.start_ns < spell.end_ns && gatherer_keeps(gatherer, spell.start_ns, spell.end_ns))
		VEC_PUSH(&actor->spells, spell);
}

static inline struct spell plain_spell(enum spell_kind kind, uint64_t start_ns, uint64_t end_ns)
{
	return (struct spell){
		.kind = kind,
		.start_ns = start_ns,
		.end_ns = end_ns,
		.woken_ns = TIME_UNKNOWN,
		.lock = NO_INDEX,
		.other = NO_INDEX,
		.transfer = NO_INDEX,
	};
}
