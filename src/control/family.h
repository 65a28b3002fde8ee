// Knows which of the machine's processes descend from the traced ones, although weft has not seen most of them start.
//
// It goes by the list in /proc, so a process that comes and goes between two looks costs nothing.
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "base/map.h"
#include "target/census.h"

struct relative {
	struct census_entry entry;
	bool is_descendant;
	// The rest is only for those.
	struct vital_signs signs; // as of the last look
	uint64_t since_ns;        // when it was first seen to run its present program
	uint64_t retry_ns;        // the scout's
};

// A traced process and its forks, which all have their stacks and their agents in the same places.
struct lineage {
	uint64_t stack_start, agent;
};

struct family {
	// The first part is for one thread at a time.
	VEC(struct relative) processes; // all of the machine's, by number
	bool adopts;                    // orphans become weft's children
	uint64_t birth;                 // no orphan of the command's is older
	uint64_t cpu_ns;                // of the descendants, as of the last look
	bool has_cpu_ns;

	pthread_mutex_t lock;         // for the rest, which any thread may use; taken after any other
	struct map claims;            // by number, the low half of a birth
	VEC(struct lineage) lineages; // the oldest first
	struct map lineage_by_stack;
	atomic_bool is_scattered; // some descendant has been left alone
};

// The processes that exist now are strangers, unless they are claimed. With `adopts`, weft becomes a subreaper.
struct error *family_init(struct family *family, bool adopts);
void family_deinit(struct family *family);

// These take NULL for a recording that follows every process, and then do nothing.
// The process is a descendant that needs no scout: it is traced, or it cannot be. `agent` is where it has one, or 0.
void family_claim(struct family *family, pid_t pid, uint64_t agent);
// It has been left alone after all.
void family_disclaim(struct family *family, pid_t pid);

struct family_news {
	uint64_t cpu_ns; // that the descendants have used since the last look
	// Some process ended as weft looked, and may have left a child that weft missed.
	bool is_unsettled;
};

struct family_news family_look(struct family *family);
// Whether it is a live descendant that nobody has claimed.
bool family_is_alone(struct family *family, const struct relative *relative);
// Where it has an agent if it is a fork of a traced process, or of such a fork; else 0.
uint64_t family_inherited_agent(struct family *family, const struct relative *relative);
