// A call: as a walk keeps it while it is open, and as a visitor sees it.
#pragma once

#include "model/task.h"
#include "trace/format.h"
#include "trace/places.h"

enum outcome {
	OUTCOME_RETURNED,
	OUTCOME_ESTIMATED,  // it ended in untraced code, or among lost events, so its end is a guess
	OUTCOME_UNWOUND,    // by an exception, longjmp or cancellation
	OUTCOME_UNFINISHED, // its thread, its process, the recording or the window ended first
	OUTCOME_COUNT,
};

const char *outcome_name(enum outcome outcome);
// NULL for none.
const char *demotion_name(enum demotion demotion);

// What an entry, an exit or an instant carries. The core passes it on, and a feature says what it means.
struct payload {
	uint64_t word_count;
	struct cursor bytes;
};

struct call_payloads {
	byte_vec bytes; // the entry's, and then the exit's
	uint32_t entry_size;
	uint8_t entry_words, exit_words;
};

// These take NULL too.
struct payload call_entry_payload(const struct call_payloads *payloads);
struct payload call_exit_payload(const struct call_payloads *payloads);

// A clock is a thread's or a stack's time without the probes' cost. It counts in fractions of a nanosecond, because a
// probe's cost is no whole number of them.
#define CLOCK_SHIFT 8

static inline uint64_t clock_to_ns(uint64_t clock)
{
	return clock >> CLOCK_SHIFT;
}

static inline uint64_t clock_span_ns(uint64_t from, uint64_t to)
{
	return clock_to_ns(to - MIN(from, to));
}

// The id of the first call that could begin in a chunk of events, and the chunk in which a call with a positive id
// began.
static inline int64_t call_first_id_in(size_t chunk)
{
	return (int64_t)chunk * MAX_CHUNK_EVENTS + 1;
}

static inline size_t call_chunk_of(int64_t id)
{
	return (size_t)(id - 1) / MAX_CHUNK_EVENTS;
}

// A new field here or in struct call must also be set in steps.h and plain_steps.h.
struct open_call {
	uint32_t function, sp;
	uint32_t tag, depth; // what its children get
	int64_t id;          // from its entry's place in the trace; negative if the walk has not seen that
	uint64_t start_ns;   // on the trace's timeline
	uint64_t start, start_events;
	uint64_t children, children_events, parked_ns, off_cpu_ns;
	uint64_t tail_call_at; // on the stack's clock; 0 unless it has jumped to code whose exit should be seen
	uint8_t within;        // the RULES_OF_PLACE of this call and its callers
	bool shown, inherited, recursive;
	bool spans_loss, has_payloads;
	bool was_found;         // it is inherited from before weft attached, and not from a parent
	uint16_t early_us;      // how long it had lasted when the window opened, or UINT16_MAX if more
	uint32_t early_cost_ns; // its stack's as it began, which wraps
};

struct call {
	uint32_t function, thread;
	uint32_t stack; // each thread, coroutine and task of a runtime has its own
	uint32_t depth;
	uint32_t tag;        // the caller's on entry; afterwards what `enter` returned
	uint32_t caller_tag; // NO_INDEX for an outermost call
	bool inherited;      // it began unseen: in the parent of a forked child, or before weft attached
	bool recursive;      // it is inside another call of the same function
	uint8_t outcome;
	uint64_t time_ns; // when it began, or ended, on the trace's timeline
	struct task task;
	int64_t id; // its frame's

	// These are known at its end. Time that its task spent parked is in the duration, but not in self.
	uint64_t duration_ns, self_ns, parked_ns;
	uint64_t elapsed_ns;          // the duration as the clock had it, with all of weft's cost left in
	uint64_t off_cpu_ns;          // part of the duration, and apart from what was parked
	uint64_t events, self_events; // whose cost was taken out

	// These are good only during the callback.
	const struct call_payloads *payloads;      // NULL unless it has some, and a visitor wants them
	const struct open_call *frame, *outermost; // on its stack. Their tags are the walk's own
};

// The id of this call or, if the filters hide it, of its nearest caller that they do not. 0 if there is none.
int64_t call_id_of_shown(const struct open_call *call, const struct open_call *outermost);
// Lists the inlined functions between one of the open calls and the one before it, outermost first.
size_t call_list_inlined(const struct trace *trace, const struct open_call *calls, size_t index,
			 uint32_t functions[MAX_INLINE_DEPTH]);
