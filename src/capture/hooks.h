// What the drain asks of features. Its lock is held.
//
// A feature may keep state in the `features` of the sink, of a process's code views and of a thread's transcript.
#pragma once

#include "base/feature.h"
#include "capture/event.h"
#include "capture/module_table.h"
#include "trace/format.h"

struct code_views;
struct sink;
struct standing;
struct trace_process;
struct trace_writer;
struct transcriber;

// Encodes events from the start of the slots while they are of a kind that it is fast at. Returns how many slots it
// has used. It may not take one that moves a stack.
typedef size_t quick_path(const struct transcriber *at, const volatile struct slot *slots, size_t count);

// Any may be NULL.
struct capture_hooks {
	// The sink is ready, and has had no event.
	void (*start)(struct sink *sink);
	// Says what event one of the feature's points stands for. It is given an EVENT_PROBE at the stack pointer of
	// the thread's last event, with nothing in `more`. Returns false if the point makes no sense.
	bool (*translate)(const struct transcriber *at, struct raw_point point, struct point_event *event);
	// Whether such a point may change which stack the thread is on, or what a checkpoint holds.
	bool (*moves_stack)(uint32_t point_id);
	// Whether such events only say more of a system call or a wait, and so can go where short ones do.
	bool (*is_detail)(uint32_t kind, uint32_t detail);
	// For a WORD_UNTIMED, which is no event by itself. Its values are in the thread's transcript.
	void (*note_untimed)(const struct transcriber *at, struct slot slot);
	// Makes an entry or exit one with a payload, from these values and the bytes in the thread's transcript.
	void (*add_payload)(const struct transcriber *at, struct raw_point point, struct point_event *event);

	// These merge events that come from outside the process into each thread's own, in order of time.
	// A round begins.
	void (*poll)(struct sink *sink);
	// The index of the first slot that is later than the feature's next event for the thread, or `count`. Where
	// two features give the same, the later one goes first.
	size_t (*find_next)(const struct transcriber *at, const volatile struct slot *slots, size_t count);
	// Adds that event, once the slots before it have been read.
	void (*add_next)(const struct transcriber *at, const volatile struct slot *later);
	// Adds those from before a moment at which the thread is known to have run. No slot from before is left.
	void (*add_before)(const struct transcriber *at, uint64_t time_ns);
	// The slots up to this time have just been read. One may yet say that the thread was waiting for weft.
	void (*follow_slots)(const struct transcriber *at, uint64_t until_ns);
	// Adds those up to this time, for which no such slot is to be expected.
	void (*catch_up)(const struct transcriber *at, uint64_t until_ns);
	// Adds the rest.
	void (*end_thread)(const struct transcriber *at);
	// Adds, for one snapshot alone, what the thread is in the middle of. It must leave its own state as it is.
	void (*add_standing)(const struct transcriber *at, struct standing *standing);
	// Whether so many are waiting that a flight recorder should read its events now.
	bool (*is_crowded)(const struct sink *sink);

	// These are for a feature that also writes events of processes and threads that have no probes.

	// Returns the trace's number for a process that is getting probes, or NO_INDEX to leave that to the core.
	// `code` is NULL for a guest.
	uint32_t (*number_process)(struct sink *sink, const struct trace_process *process,
				   const struct code_views *code);
	// It has that number. `inherited` is as for a kernel source.
	void (*watch_process)(struct sink *sink, const struct code_views *code, bool inherited);
	// Its views have been replaced.
	void (*change_code)(struct sink *sink, struct code_views *code);
	// Its streams have ended.
	void (*end_process)(struct sink *sink, const struct code_views *code, enum end_reason reason);
	// A stream begins. Returns whether it has set the transcript's number, to one that the thread has already.
	bool (*number_thread)(const struct transcriber *at, uint32_t process);
	// A stream has ended. Returns whether the feature goes on with the thread, and will call sink_end_thread().
	bool (*keep_thread)(const struct transcriber *at);
	// Every stream has been read up to this time.
	void (*end_round)(struct sink *sink, uint64_t until_ns);
	// Writes the rest. Every process has been let go, and no other thread runs.
	void (*finish)(struct sink *sink);

	// These write the feature's own records.
	// The trace has given a function this number.
	void (*describe_function)(struct sink *sink, const struct module_table *table, uint32_t index, uint32_t number);
	// Looks up what takes long, before a file is finished.
	void (*write_names)(struct sink *sink);
	// Writes the records that a flight recorder makes anew for each snapshot.
	void (*write_snapshot)(struct sink *sink, struct trace_writer *writer);

	// Each frees what a state holds.
	void (*deinit_sink)(void *state);
	void (*deinit_process)(void *state);
	void (*deinit_thread)(void *state);
};

static inline void *obtain_feature_state(void **state, size_t size)
{
	if (UNLIKELY(!*state))
		*state = must_calloc(1, size);
	return *state;
}

// It begins zeroed, when it is first asked for.
#define FEATURE_STATE(owner, feature, tag)                                                                             \
	((struct tag *)obtain_feature_state(&(owner)->features[feature], sizeof(struct tag)))

#define FREE_FEATURE_STATES(owner, deinit)                                                                             \
	do {                                                                                                           \
		FEATURES_WITH(feature, capture, deinit)                                                                \
			if ((owner)->features[feature])                                                                \
				FEATURES[feature]->capture->deinit((owner)->features[feature]);                        \
		for (size_t feature = 0; feature < FEATURE_COUNT; feature++)                                           \
			free((owner)->features[feature]);                                                              \
	} while (0)
