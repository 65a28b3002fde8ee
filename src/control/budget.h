// Decides which functions to demote, so that the probes cost no more than a share of the program's own time.
// The drain's lock is held, unless a function says otherwise.
#pragma once

#include <pthread.h>

#include "model/live.h"

struct sink;

// Since the last decision.
struct function_cost {
	uint64_t timed_calls, counted_calls, total_ns;
	uint8_t demoted; // enum demotion
};

struct wish {
	uint32_t function; // the trace's number
	uint8_t to;
};

typedef VEC(struct trace_demotion) demotion_vec;

struct budget {
	struct call_visitor visitor;
	struct sink *sink;
	double share;
	bool may_count;
	VEC(struct function_cost) functions;
	byte_vec recorded; // for each function, the furthest enum demotion that the trace tells of
	uint64_t seen_events, seen_stalled_ns, counted_calls;
	double credit_ns;
	uint64_t count_interval_ns;  // how often it wants the counters to be read
	double own_ns, cost_ns;      // since the last decision
	VEC(struct wish) wishes;     // that no plan has yet
	_Atomic uint32_t generation; // bumped with each decision. Any thread may read it

	pthread_mutex_t news_lock; // taken after any other
	demotion_vec news;         // carried out, and not yet in the trace
};

// Its visitor must be shown every event.
void budget_init(struct budget *budget, struct sink *sink, double percent, bool may_count);
void budget_deinit(struct budget *budget);
// Whether enough has happened that the events so far should be flushed for it now.
bool budget_is_curious(const struct budget *budget);
// `cpu_ns` is what the program has used since the last time. Returns whether there are wishes.
bool budget_review(struct budget *budget, uint64_t cpu_ns);
// The furthest demotion of the function that the trace tells of.
enum demotion budget_recorded(const struct budget *budget, uint32_t function);
// Notes that these take effect now. It needs no lock, so a paused program never waits for the drain.
void budget_add_news(struct budget *budget, const struct trace_demotion *demotions, size_t count);
// Puts those into the trace, which must happen before any later event is read.
void budget_write_news(struct budget *budget);
// A demotion has been carried out, which paused the program for so long.
void budget_charge(struct budget *budget, uint64_t pause_ns);
