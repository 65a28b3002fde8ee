// Now and then, some unpatched functions get their probes back for a moment. Such a burst shows how often they are
// called, and which have cooled. This chooses the functions and learns from the outcome, on the drain's thread.
#pragma once

#include "control/ledger.h"

struct burst_order {
	index_vec ids;
	bool times; // and does not only count
	uint64_t length_ns;
};

struct burst_outcome {
	bool took_place;
	uint64_t cpu_ns; // that the process used in it
	uint64_t paused_ns;
};

// A zeroed one has had none.
struct bursts {
	uint32_t count;
	index_vec functions; // of the one under way, by the trace's numbers
	bool times;
	bool knows_enough;  // further ones need only watch for a change
	bool program_rests; // it has hardly used the CPU of late. The caller keeps this up to date.
	bool began_at_rest; // the last did
	bool was_telling;   // the last showed whether any function has cooled
};

void bursts_deinit(struct bursts *bursts);
// Returns false if no function is unpatched. The caller frees the ids.
bool bursts_begin(struct bursts *bursts, struct ledger *ledger, struct burst_order *order);
// Once its counts have been read. Promotes the functions that have cooled, and returns what it cost the program.
double bursts_end(struct bursts *bursts, struct ledger *ledger, struct burst_outcome outcome);

void bursts_note_sample(struct ledger *ledger, uint32_t function, uint64_t time_ns, uint64_t ns);
// For each function that has been unpatched, if anything can be said.
void bursts_write_estimates(const struct ledger *ledger);
