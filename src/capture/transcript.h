// One thread's events on their way into the encoder.
#pragma once

#include "capture/code_views.h"
#include "capture/sink.h"
#include "capture/thread_names.h"

// How far the thread's slots have been read.
struct thread_transcript {
	uint32_t thread;    // the trace's number
	uint32_t tid;       // as the kernel's events have it, or 0
	uint32_t inner_tid; // as its process numbers it
	struct thread_name name;
	bool ended;
	bool has_news_of_loss; // until a listener has taken note
	bool is_preview;       // it only feeds a flight's preview. Another transcript of the same thread follows

	uint64_t time_ns, first_ns; // of its last and first events
	uint64_t kept_ns;           // of the last that went to a tracker
	uint32_t sp;                // of its last event, shifted
	// Added to its stack pointers. A runtime's feature sets it, so that each task seems to have one stack.
	uint32_t sp_shift;
	uint64_t events, counted_calls, stalled_ns;

	// For the next event
	uint64_t values[MAX_EVENT_VALUES];
	size_t value_count;
	uint32_t value_sp; // of the last of those slots
	byte_vec bytes;
	// A feature may give this a kind while it translates a point, to put it just after the thread's last event.
	struct point_event preceding;

	void *features[MAX_FEATURES];
};

// All that reading a thread's slots takes.
struct transcriber {
	struct sink *sink;
	struct code_views *code;
	struct thread_transcript *thread;
};

// Where a run of the encoder's began.
struct run_start {
	uint64_t time_ns;
	uint32_t sp;
};

void transcript_deinit(struct thread_transcript *thread);

struct run_start transcript_begin_run(const struct transcriber *at);
void transcript_end_run(const struct transcriber *at, struct run_start start);
// Within a run.
void transcript_add(const struct transcriber *at, const struct point_event *event, uint64_t time_ns);
// The same for an entry, exit or tail call, whose shape quick loops can then find by its slot's word.
void transcript_add_call(const struct transcriber *at, uint32_t word, const struct point_event *event,
			 uint64_t time_ns);
// A run of its own.
void transcript_add_alone(const struct transcriber *at, const struct point_event *event, uint64_t time_ns);
void transcript_track(struct thread_transcript *thread, struct tracker *tracker, const struct point_event *event,
		      uint64_t time_ns);

// The rest is for quick loops.

// Slots to fetch in advance, since another core has them.
#define SLOTS_AHEAD 128
// Added to the word of an entry or exit with a payload, this gives a kind that no slot has.
#define PAYLOAD_KEY (WORD_SYSCALL - WORD_ENTER)

// The key by which the encoder knows the shape of a call's event.
static inline uint64_t transcript_key(uint32_t word, uint32_t sp_change)
{
	return (uint64_t)sp_change << 32 | word;
}

// The key that the slot would have after a stack pointer of 0, in one load.
ALWAYS_INLINE uint64_t slot_word_and_sp(const volatile struct slot *slot)
{
	_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ && SLOT_SP == SLOT_WORD + 4, "sp is the upper half");
	typedef uint64_t __attribute__((may_alias)) both;
	return *(const volatile both *)&slot->word;
}

// As encoder_find(), for a copy of its map in a local variable.
ALWAYS_INLINE uint32_t transcript_find_symbol(const struct map *symbol_by_key, uint64_t key)
{
	const struct map_slot *found = map_first_slot(symbol_by_key, key);
	return (LIKELY(found->key == key) ? found : map_probe(symbol_by_key, key))->value_plus_one - 1;
}

// Makes this the thread's last event, and returns the time since the one before.
static inline uint64_t transcript_advance(struct thread_transcript *thread, uint32_t sp, uint64_t time_ns)
{
	uint64_t delta_ns = time_ns - MIN(thread->time_ns, time_ns);
	thread->time_ns += delta_ns;
	thread->sp = sp;
	return delta_ns;
}
