#include "control/budget.h"

#include "base/parallel.h"
#include "base/units.h"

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

static double event_ns(const struct budget *budget)
{
	return HIDDEN_COST * (double)cost_meter_read(&budget->sink->cost).typical_ps / 1000;
}

static bool is_curious(const struct reviewer *reviewer)
{
	const struct budget *budget = (const struct budget *)reviewer;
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

static const struct known_function *function_of(const struct budget *budget, uint32_t number)
{
	return &budget->sink->dictionary.functions.items[number];
}

// Demotes the least worthy until the rest cost no more than `allowed_ns`.
static void cut(struct budget *budget, candidate_vec *candidates, double allowed_ns, enum demotion to)
{
	double total_ns = 0;
	VEC_SORT(candidates, compare_candidates);
	VEC_EACH(candidate, candidates)
		total_ns += candidate->cost_ns;
	VEC_EACH(candidate, candidates) {
		if (total_ns <= allowed_ns)
			break;
		total_ns -= candidate->cost_ns;
		budget->functions.items[candidate->function].demoted = (uint8_t)to;
		const struct known_function *function = function_of(budget, candidate->function);
		uint32_t id = function->module->table->first_id + function->index;
		VEC_PUSH(&budget->wishes, (struct probe_change){.id = id, .to = (uint8_t)to});
	}
	candidates->count = 0;
}

static bool may_demote(const struct budget *budget, uint32_t number)
{
	const struct known_function *function = function_of(budget, number);
	return !(function->module->traits[function->index] & (TRAIT_ROOT | TRAIT_SHARES_EXITS));
}

static void decide(struct budget *budget)
{
	AUTO_VEC candidate_vec candidates = {0};
	// A backlog may be read while the program gets no CPU time. Nothing would be allowed then, not even a single
	// call.
	double allowed_ns = budget->share * MAX(budget->own_ns, LEAST_EVIDENCE_NS);
	double call_ns = 2 * event_ns(budget);
	for (uint32_t i = 0; i < budget->functions.count; i++) {
		const struct function_cost *cost = &budget->functions.items[i];
		double calls = (double)cost->timed_calls;
		double mean_ns = (double)cost->total_ns / MAX(calls, 1) + 1;
		// The hotter and shorter, the less. One whose probes are a small part of its own time goes only after
		// all others.
		bool pays_its_way = call_ns < mean_ns * budget->share * TIMED_PART / 4;
		if (cost->timed_calls && !cost->demoted && may_demote(budget, i))
			VEC_PUSH(&candidates, (struct candidate){.worth = pays_its_way ? mean_ns : -calls / mean_ns,
								 .cost_ns = calls * call_ns,
								 .function = i});
	}
	cut(budget, &candidates, TIMED_PART * allowed_ns,
	    budget->may_count ? DEMOTED_TO_COUNTED : DEMOTED_TO_UNPATCHED);
	for (uint32_t i = 0; i < budget->functions.count; i++) {
		const struct function_cost *cost = &budget->functions.items[i];
		double calls = (double)(cost->timed_calls + cost->counted_calls);
		if (calls > 0 && cost->demoted == DEMOTED_TO_COUNTED)
			VEC_PUSH(&candidates, (struct candidate){.worth = -calls,
								 .cost_ns = calls * COUNT_COST * event_ns(budget),
								 .function = i});
	}
	cut(budget, &candidates, COUNTED_PART * allowed_ns, DEMOTED_TO_UNPATCHED);
}

static void forget_costs(struct budget *budget)
{
	VEC_EACH(cost, &budget->functions)
		*cost = (struct function_cost){.demoted = cost->demoted};
	budget->own_ns = budget->cost_ns = 0;
}

// Takes in what has happened since the last review.
static void account(struct budget *budget, uint64_t cpu_ns)
{
	const struct tallies *tallies = &budget->sink->tallies;
	double events = (double)(tallies->events - budget->seen_events) + (double)budget->counted_calls * COUNT_COST;
	double probes_ns = events * event_ns(budget);
	// Where probes are nearly all of the time, what remains cannot be told from the error in their cost.
	double own_ns = MAX((double)cpu_ns - probes_ns / HIDDEN_COST, (double)cpu_ns / 10);
	double cost_ns = probes_ns + (double)(tallies->stalled_ns - budget->seen_stalled_ns);
	budget->seen_stalled_ns = tallies->stalled_ns;
	budget->seen_events = tallies->events;
	budget->counted_calls = 0;
	budget->credit_ns = MIN(budget->credit_ns + budget->share * own_ns - cost_ns, budget->share * BURST_NS);
	budget->own_ns += own_ns;
	budget->cost_ns += cost_ns;
}

static bool review(struct reviewer *reviewer, uint64_t cpu_ns)
{
	struct budget *budget = (struct budget *)reviewer;
	account(budget, cpu_ns);
	double tolerated_ns = MAX(TOLERATED_PART * budget->share * budget->own_ns, LEAST_EVIDENCE_NS);
	bool too_dear = budget->credit_ns < 0 && budget->cost_ns > tolerated_ns;

	LOCK_SCOPE(&budget->lock);
	if (too_dear && !budget->wishes.count) {
		decide(budget);
		budget->generation += budget->wishes.count > 0;
	}
	if (too_dear || budget->own_ns > 2 * BURST_NS)
		forget_costs(budget);
	bool has_wishes = budget->wishes.count > 0;
	reviewer->count_interval_ns =
		has_wishes ? SHORTEST_INTERVAL_NS : MIN(reviewer->count_interval_ns / 2 * 3, LONGEST_INTERVAL_NS);
	return has_wishes;
}

static void charge_pauses(struct reviewer *reviewer)
{
	struct budget *budget = (struct budget *)reviewer;
	LOCK_SCOPE(&budget->lock);
	if (!budget->paused_ns)
		return;
	budget->credit_ns -= (double)budget->paused_ns;
	budget->paused_ns = 0;
	forget_costs(budget);
}

void budget_init(struct budget *budget, struct sink *sink, double percent, bool may_count)
{
	struct reviewer reviewer = {
		.visitor = {.leave = add_call, .totals = add_count},
		.count_interval_ns = SHORTEST_INTERVAL_NS,
		.begin_round = charge_pauses,
		.is_curious = is_curious,
		.review = review,
	};
	*budget = (struct budget){
		.reviewer = reviewer,
		.sink = sink,
		.share = percent / 100,
		.may_count = may_count,
		.credit_ns = percent / 100 * BURST_NS,
		.lock = PTHREAD_MUTEX_INITIALIZER,
	};
}

void budget_deinit(struct budget *budget)
{
	VEC_FREE(&budget->functions);
	VEC_FREE(&budget->wishes);
}

uint32_t budget_take_wishes(struct budget *budget, probe_change_vec *wishes)
{
	LOCK_SCOPE(&budget->lock);
	*wishes = budget->wishes;
	budget->wishes = (probe_change_vec){0};
	return budget->generation;
}

void budget_charge(struct budget *budget, uint64_t pause_ns)
{
	LOCK_SCOPE(&budget->lock);
	budget->paused_ns += MAX(pause_ns, 1);
}
