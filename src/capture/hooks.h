// What the drain asks of features. Its lock is held.
//
// A feature may keep state in the `features` of the sink, of a process's code views and of a thread's transcript.
#pragma once

#include "base/feature.h"
#include "capture/event.h"
#include "capture/module_table.h"

struct sink;
struct trace_writer;
struct transcriber;

// Encodes events from the start of the slots while they are of a kind that it is fast at. Returns how many slots it
// has used. It may not take one that moves a stack.
typedef size_t quick_path(const struct transcriber *at, const volatile struct slot *slots, size_t count);

// Any may be NULL.
struct capture_hooks {
	// Says what event one of the feature's points stands for. It is given an EVENT_PROBE at the stack pointer of
	// the thread's last event, with nothing in `more`. Returns false if the point makes no sense.
	bool (*translate)(const struct transcriber *at, struct raw_point point, struct point_event *event);
	// Whether such a point may change which stack the thread is on, or what a checkpoint holds.
	bool (*moves_stack)(uint32_t point_id);
	// For a WORD_UNTIMED, which is no event by itself. Its values are in the thread's transcript.
	void (*note_untimed)(const struct transcriber *at, struct slot slot);
	// Makes an entry or exit one with a payload, from these values and the bytes in the thread's transcript.
	void (*add_payload)(const struct transcriber *at, struct raw_point point, struct point_event *event);

	// These merge events that come from outside the process into each thread's own, in order of time.
	// A round begins.
	void (*poll)(struct sink *sink);
	// The index of the first slot that is later than the feature's next event for the thread, or `count`.
	size_t (*find_next)(const struct transcriber *at, const volatile struct slot *slots, size_t count);
	// Adds that event, once the slots before it have been read.
	void (*add_next)(const struct transcriber *at, const volatile struct slot *later);
	// Adds those up to this time. No slot from before is left.
	void (*catch_up)(const struct transcriber *at, uint64_t until_ns);
	// Adds the rest.
	void (*end_thread)(const struct transcriber *at);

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
