#include "control/budget.h"

#include "base/parallel.h"
#include "base/units.h"
#include "capture/sink.h"

// A probe that runs seldom costs several times as much, in the caches, in branch prediction, and in the recorder's use
// of a core.
static const double HIDDEN_COST = 5;
// What a demoted function's count costs, in events. In a large program most miss the cache.
static const double COUNT_COST = 0.3;
// How much of the share is left to timed and to counted calls by a decision, which leaves room for the program to
// change.
static const double TIMED_PART = 0.4, COUNTED_PART = 0.2, TOLERATED_PART = 0.8;
// A burst may use this many nanoseconds' share in advance.
static const double BURST_NS = 5e8;
// A decision pauses the program, so it must save more than that.
static const double LEAST_EVIDENCE_NS = 2e6;
// A review costs as much as a few thousand events, so they grow rarer while no decision is needed.
static const uint64_t SHORTEST_INTERVAL_NS = 25 * NS_PER_MS, LONGEST_INTERVAL_NS = 200 * NS_PER_MS;

static struct function_cost *cost_of(struct budget *budget, uint32_t function)
{
	VEC_EXTEND_TO(&budget->functions, (size_t)function + 1);
	return &budget->functions.items[function];
}

static void add_call(struct call_visitor *visitor, const struct call *call)
{
	struct function_cost *cost = cost_of((struct budget *)visitor, call->function);
	cost->timed_calls++;
	cost->total_ns += call->duration_ns;
}

static void add_count(struct call_visitor *visitor, uint32_t thread, const struct event *event)
{
	(void)thread;
	struct budget *budget = (struct budget *)visitor;
	cost_of(budget, event->detail)->counted_calls += event->value;
	budget->counted_calls += event->value;
}

void budget_init(struct budget *budget, struct sink *sink, double percent, bool may_count)
{
	*budget = (struct budget){{.leave = add_call, .totals = add_count},
				  sink,
				  percent / 100,
				  may_count,
				  .credit_ns = percent / 100 * BURST_NS,
				  SHORTEST_INTERVAL_NS,
				  .news_lock = PTHREAD_MUTEX_INITIALIZER};
}

void budget_deinit(struct budget *budget)
{
	VEC_FREE(&budget->functions);
	VEC_FREE(&budget->recorded);
	VEC_FREE(&budget->wishes);
	VEC_FREE(&budget->news);
}

enum demotion budget_recorded(const struct budget *budget, uint32_t function)
{
	return function < budget->recorded.count ? budget->recorded.items[function] : DEMOTED_NOT;
}

void budget_add_news(struct budget *budget, const struct trace_demotion *demotions, size_t count)
{
	LOCK_SCOPE(&budget->news_lock);
	// Read under the lock, so that the times are in order.
	uint64_t time_ns = monotonic_ns() - budget->sink->clock.origin.ns;
	for (size_t i = 0; i < count; i++) {
		VEC_PUSH(&budget->news, demotions[i]);
		VEC_LAST(&budget->news).time_ns = time_ns;
	}
}

static demotion_vec take_news(struct budget *budget)
{
	LOCK_SCOPE(&budget->news_lock);
	demotion_vec news = budget->news;
	budget->news = (demotion_vec){0};
	return news;
}

void budget_write_news(struct budget *budget)
{
	AUTO_VEC demotion_vec news = take_news(budget);
	VEC_EACH(demotion, &news) {
		VEC_EXTEND_TO(&budget->recorded, (size_t)demotion->function + 1);
		uint8_t *recorded = &budget->recorded.items[demotion->function];
		*recorded = (uint8_t)MAX(*recorded, demotion->to);
		sink_demote(budget->sink, *demotion);
	}
}

static double event_ns(const struct budget *budget)
{
	return HIDDEN_COST * (double)sink_probe_cost(budget->sink).typical_ps / 1000;
}

bool budget_is_curious(const struct budget *budget)
{
	return (double)budget->sink->encoder.count * event_ns(budget) >= LEAST_EVIDENCE_NS;
}

struct candidate {
	double worth; // the less, the sooner it goes
	double cost_ns;
	uint32_t function;
};

typedef VEC(struct candidate) candidate_vec;

static int compare_candidates(const void *left, const void *right)
{
	const struct candidate *a = left, *b = right;
	return a->worth != b->worth ? COMPARE(a->worth, b->worth) : COMPARE(a->function, b->function);
}

// Demotes the least worthy until the rest cost no more than `allowed_ns`.
static void cut(struct budget *budget, candidate_vec *candidates, double allowed_ns, enum demotion to)
{
	double total_ns = 0;
	VEC_SORT(candidates, compare_candidates);
	VEC_EACH(candidate, candidates)
		total_ns += candidate->cost_ns;
	for (size_t i = 0; i < candidates->count && total_ns > allowed_ns; total_ns -= candidates->items[i++].cost_ns) {
		budget->functions.items[candidates->items[i].function].demoted = (uint8_t)to;
		VEC_PUSH(&budget->wishes, (struct wish){candidates->items[i].function, (uint8_t)to});
	}
	candidates->count = 0;
}

static bool may_demote(const struct budget *budget, uint32_t number)
{
	const struct ran_function *function = &budget->sink->functions.items[number];
	return !(function->module->traits[function->index] & (TRAIT_ROOT | TRAIT_SHARES_EXITS));
}

static void decide(struct budget *budget)
{
	AUTO_VEC candidate_vec candidates = {0};
	// A backlog may be read while the program gets no CPU time. Nothing would be allowed then, not even a single
	// call.
	double allowed_ns = budget->share * MAX(budget->own_ns, LEAST_EVIDENCE_NS), call_ns = 2 * event_ns(budget);
	for (uint32_t i = 0; i < budget->functions.count; i++) {
		const struct function_cost *cost = &budget->functions.items[i];
		double calls = (double)cost->timed_calls, mean_ns = (double)cost->total_ns / MAX(calls, 1) + 1;
		// The hotter and shorter, the less. One whose probes are a small part of its own time goes only after
		// all others.
		bool pays_its_way = call_ns < mean_ns * budget->share * TIMED_PART / 4;
		if (cost->timed_calls && !cost->demoted && may_demote(budget, i))
			VEC_PUSH(&candidates,
				 (struct candidate){pays_its_way ? mean_ns : -calls / mean_ns, calls * call_ns, i});
	}
	cut(budget, &candidates, TIMED_PART * allowed_ns,
	    budget->may_count ? DEMOTED_TO_COUNTED : DEMOTED_TO_UNPATCHED);
	for (uint32_t i = 0; i < budget->functions.count; i++) {
		const struct function_cost *cost = &budget->functions.items[i];
		double calls = (double)(cost->timed_calls + cost->counted_calls);
		if (calls > 0 && cost->demoted == DEMOTED_TO_COUNTED)
			VEC_PUSH(&candidates, (struct candidate){-calls, calls * COUNT_COST * event_ns(budget), i});
	}
	cut(budget, &candidates, COUNTED_PART * allowed_ns, DEMOTED_TO_UNPATCHED);
}

static void forget_costs(struct budget *budget)
{
	VEC_EACH(cost, &budget->functions)
		*cost = (struct function_cost){.demoted = cost->demoted};
	budget->own_ns = budget->cost_ns = 0;
}

bool budget_review(struct budget *budget, uint64_t cpu_ns)
{
	double cost_ns =
		((double)(budget->sink->events - budget->seen_events) + (double)budget->counted_calls * COUNT_COST) *
		event_ns(budget);
	// Where probes are nearly all of the time, what remains cannot be told from the error in their cost.
	double own_ns = MAX((double)cpu_ns - cost_ns / HIDDEN_COST, (double)cpu_ns / 10),
	       most_ns = budget->share * BURST_NS;
	cost_ns += (double)(budget->sink->stalled_ns - budget->seen_stalled_ns);
	budget->seen_stalled_ns = budget->sink->stalled_ns;
	budget->seen_events = budget->sink->events;
	budget->counted_calls = 0;
	budget->credit_ns = MIN(budget->credit_ns + budget->share * own_ns - cost_ns, most_ns);
	budget->own_ns += own_ns;
	budget->cost_ns += cost_ns;
	bool too_dear = budget->credit_ns < 0 &&
			budget->cost_ns > MAX(TOLERATED_PART * budget->share * budget->own_ns, LEAST_EVIDENCE_NS);
	size_t before = budget->wishes.count;
	if (too_dear && !before)
		decide(budget);
	if (too_dear || budget->own_ns > 2 * BURST_NS)
		forget_costs(budget);
	budget->count_interval_ns = budget->wishes.count ? SHORTEST_INTERVAL_NS
							 : MIN(budget->count_interval_ns / 2 * 3, LONGEST_INTERVAL_NS);
	budget->generation += budget->wishes.count > before;
	return budget->wishes.count > 0;
}

void budget_charge(struct budget *budget, uint64_t pause_ns)
{
	budget->credit_ns -= (double)pause_ns;
	forget_costs(budget);
}
