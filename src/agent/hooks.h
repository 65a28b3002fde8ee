// What the agent asks of features.
#pragma once

#include "agent/system.h"
#include "protocol/points.h"

// A signal has come. The registers are those that its handler will be shown.
struct arrived_signal {
	int number;
	uint64_t pc, sp, fp;
};

// Where a signal found a thread, and what its handler was told.
struct interruption {
	uint64_t real_pc, real_sp, shown_pc, shown_sp;
};

// Any may be NULL.
struct agent_hooks {
	// One of the feature's own points has come here, with so many values in the thread's area.
	void (*serve)(struct agent_thread *thread, uint32_t word, size_t count);
	// The same for any probe that has a payload. `orders` are the feature's own, among the probe's code; or NULL.
	void (*serve_payload)(struct agent_thread *thread, uint32_t word, size_t count, const void *orders);
	// The recorder has missed some of the thread's events, or all so far, and should be told which task it runs.
	void (*find_place)(struct agent_thread *thread);

	// These two surround, in the parent, the system call with this number that creates a thread or a process.
	void (*begin_spawn)(struct agent_thread *parent, struct agent_thread *child, uint64_t number);
	void (*end_spawn)(struct agent_thread *parent);

	// A handler is about to run. Returns true if it may make the interrupted code call some function.
	bool (*see_signal)(struct agent_thread *thread, const struct arrived_signal *signal);
	// It has done so. Returns false to have the thread run on instead, as if it had not.
	bool (*allow_call)(struct agent_thread *thread, const struct interruption *interruption);
};

// One for each of MAX_FEATURES. Nothing relocates the agent, so it cannot hold pointers until it runs.
const struct agent_hooks *agent_features(void);

#define AGENT_FEATURES_WITH(hooks, hook)                                                                               \
	for (const struct agent_hooks *hooks = agent_features(), *end = hooks + MAX_FEATURES; hooks < end; hooks++)    \
		if (!hooks->hook)                                                                                      \
			continue;                                                                                      \
		else

// Defines state_of(), which gives a feature its own room in a thread's area.
#define DEFINE_THREAD_STATE(feature, tag)                                                                              \
	_Static_assert(sizeof(struct tag) <= sizeof(struct feature_room), "it must fit");                              \
	static struct tag *state_of(struct agent_thread *thread)                                                       \
	{                                                                                                              \
		return (struct tag *)&thread->features[feature];                                                       \
	}
