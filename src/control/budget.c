#include "control/budget.h"

#include "base/parallel.h"
#include "base/units.h"

// The parts of a budget. Samples, and following processes and libraries, have the rest.
static const double PROBES_PART = 0.25, TRIALS_PART = 0.15;
// A probe that runs seldom costs several times as much, in the caches, in branch prediction, and in the recorder's use
// of a core.
static const double HIDDEN_COST = 4;
// Outermost calls may have a part of their own. Those that need it run so often that little of their cost is hidden.
static const double OUTER_PART = 0.3, OUTER_HIDDEN_COST = 1.5;
// A call that has lasted so long is taken for a loop, and those that it makes for outermost ones.
static const uint64_t LOOP_NS = 10 * NS_PER_MS;
// What a demoted function's count costs, in events. In a large program most miss the cache.
static const double COUNT_COST = 0.3;
// How much of the probes' part is left to timed and to counted calls by a decision, which leaves room for the program
// to change.
static const double TIMED_PART = 0.5, COUNTED_PART = 0.2, TOLERATED_PART = 0.9;
// The share of so many nanoseconds may be spent in advance.
static const double ADVANCE_NS = 1e9;
// A decision pauses the program, so it must save more than that.
static const double LEAST_EVIDENCE_NS = 5e5;
// A decision counts as having seen at least so much of the program's time.
static const double SHORTEST_WINDOW_NS = 5e6;
// A review costs as much as a few thousand events, so they grow rarer while no decision is needed.
static const uint64_t SHORTEST_INTERVAL_NS = 25 * NS_PER_MS, LONGEST_INTERVAL_NS = 100 * NS_PER_MS;
static const uint64_t BURST_INTERVAL_NS = 100 * NS_PER_MS, PROMOTION_INTERVAL_NS = 250 * NS_PER_MS;
// Between bursts that have little to add to the counts. A function that cools is still timed again within a second.
static const uint64_t WATCHING_INTERVAL_NS = 400 * NS_PER_MS;
// Where outermost calls are spared, a function that turns slow shows in those anyway.
static const uint64_t VIGIL_INTERVAL_NS = 2 * NS_PER_S;
// A program that uses less of one CPU than this is at rest.
static const double RESTING_SHARE = 0.05;
// For a burst that no process has taken.
static const uint64_t ORDER_PATIENCE_NS = 300 * NS_PER_MS;

enum {
	// Demoting a function costs as much as timing so many of its calls.
	FEWEST_CALLS = 48,
	// A program that has run up the most debt has many phases, and each further decision costs more than that.
	FEWEST_CALLS_IN_DEBT = 8,

	// So many samples in the probes mean that a counted function has turned hot.
	ALARMING_SAMPLES = 4,
	MOST_PROMOTED = 16,
};

static struct sink *sink_of(const struct budget *budget)
{
	return budget->ledger.sink;
}

static bool is_outer(struct budget *budget, const struct call *call)
{
	if (!budget->memory.spares_outermost || !ledger_may_demote(&budget->ledger, call->function))
		return false;
	if (call->frame == call->outermost)
		return true;
	const struct open_call *caller = call->frame - 1;
	return caller->start_ns + LOOP_NS < call->frame->start_ns ||
	       !ledger_account(&budget->ledger, caller->function)->all_timed_calls;
}

static void add_call(struct call_visitor *visitor, const struct call *call)
{
	struct budget *budget = (struct budget *)visitor;
	bool outer = is_outer(budget, call);
	struct function_account *account = ledger_account(&budget->ledger, call->function);
	account->all_timed_calls++;
	account->all_self_ns += call->self_ns;
	// It is a burst's, or from just before the demotion. Neither says what the probes cost now.
	if (account->demoted)
		budget->excused_events += 2;
	if (account->demoted == DEMOTED_TO_UNPATCHED) {
		account->burst_calls++;
		return;
	}
	account->timed_calls++;
	account->total_ns += call->duration_ns;
	account->calls_in_mode++;
	account->patched_calls++;
	if (outer && !account->demoted) {
		account->outer_calls++;
		budget->outer_calls++;
		budget->excused_events += 2;
	}
}

static void add_count(struct call_visitor *visitor, uint32_t thread, const struct event *event)
{
	(void)thread;
	struct budget *budget = (struct budget *)visitor;
	struct function_account *account = ledger_account(&budget->ledger, event->detail);
	budget->excused_events++;
	if (account->demoted == DEMOTED_TO_UNPATCHED) {
		account->burst_calls += event->value;
		return;
	}
	account->counted_calls += event->value;
	account->recent_calls += event->value;
	account->patched_calls += event->value;
	budget->counted_calls += event->value;
}

static void add_sample(struct sample_listener *listener, const uint32_t *functions, size_t count, uint64_t ns,
		       unsigned flags)
{
	struct budget *budget = (struct budget *)((uint8_t *)listener - offsetof(struct budget, listener));
	budget->excused_events++;
	if (flags & SAMPLE_IN_WEFT)
		budget->sampled_in_weft++;
	else if (count && functions[0] != NO_INDEX)
		bursts_note_sample(&budget->ledger, functions[0], clock_latest_ns(&sink_of(budget)->clock), ns);
}

static double event_ns(const struct budget *budget)
{
	return HIDDEN_COST * (double)cost_meter_read(&sink_of(budget)->cost).typical_ps / 1000;
}

static double outer_call_ns(const struct budget *budget)
{
	return 2 * event_ns(budget) * OUTER_HIDDEN_COST / HIDDEN_COST;
}

static bool is_curious(const struct reviewer *reviewer)
{
	const struct budget *budget = (const struct budget *)reviewer;
	return (double)sink_of(budget)->encoder.count * event_ns(budget) >= LEAST_EVIDENCE_NS;
}

// Demotes the first candidates, until the rest cost no more than `allowed_ns`.
static void cut(struct budget *budget, candidate_vec *candidates, double allowed_ns, enum demotion to)
{
	double total_ns = 0;
	candidates_sort(candidates);
	VEC_EACH(candidate, candidates)
		total_ns += candidate->cost_ns;
	VEC_EACH(candidate, candidates) {
		if (total_ns <= allowed_ns)
			break;
		total_ns -= candidate->cost_ns;
		ledger_decide(&budget->ledger, candidate->function, to);
	}
}

static double most_debt_ns(const struct allowance *allowance)
{
	return 2 * allowance->share * ADVANCE_NS;
}

static void demote_timed(struct budget *budget, double allowed_ns, double outer_allowed_ns)
{
	AUTO_VEC candidate_vec candidates = {0};
	AUTO_VEC candidate_vec outer = {0};
	double call_ns = 2 * event_ns(budget), kept_ns = 0;
	bool is_deep_in_debt = budget->probes.credit_ns <= -most_debt_ns(&budget->probes);
	uint64_t fewest_calls = is_deep_in_debt ? FEWEST_CALLS_IN_DEBT : FEWEST_CALLS;

	for (uint32_t i = 0; i < budget->ledger.accounts.count; i++) {
		const struct function_account *account = &budget->ledger.accounts.items[i];
		double calls = (double)account->timed_calls;
		if (!account->timed_calls || account->demoted || account->calls_in_mode < fewest_calls)
			continue;
		if (!ledger_may_demote(&budget->ledger, i)) {
			kept_ns += calls * call_ns;
			continue;
		}
		// The hotter and shorter, the sooner. One whose probes are a small part of its own time goes last.
		double mean_ns = (double)account->total_ns / calls + 1;
		bool pays_its_way = call_ns < mean_ns * budget->probes.share * TIMED_PART / 2;
		struct candidate candidate = {
			.order = pays_its_way ? mean_ns : -calls / mean_ns,
			.cost_ns = calls * call_ns,
			.function = i,
		};
		bool is_mostly_outer = 2 * account->outer_calls > account->timed_calls;
		if (is_mostly_outer)
			candidate.cost_ns = calls * outer_call_ns(budget);
		VEC_PUSH(is_mostly_outer ? &outer : &candidates, candidate);
	}
	enum demotion to = budget->may_count ? DEMOTED_TO_COUNTED : DEMOTED_TO_UNPATCHED;
	cut(budget, &candidates, allowed_ns, to);
	cut(budget, &outer, outer_allowed_ns, to);
	budget->kept_excess_ns =
		MAX(budget->kept_excess_ns + kept_ns / HIDDEN_COST - allowed_ns / TIMED_PART / PROBES_PART, 0);
}

static void demote_counted(struct budget *budget, double allowed_ns)
{
	AUTO_VEC candidate_vec candidates = {0};
	double count_ns = COUNT_COST * event_ns(budget);
	for (uint32_t i = 0; i < budget->ledger.accounts.count; i++) {
		const struct function_account *account = &budget->ledger.accounts.items[i];
		double calls = (double)(account->timed_calls + account->counted_calls);
		if (calls > 0 && account->demoted == DEMOTED_TO_COUNTED)
			VEC_PUSH(&candidates,
				 (struct candidate){.order = -calls, .cost_ns = calls * count_ns, .function = i});
	}
	cut(budget, &candidates, allowed_ns, DEMOTED_TO_UNPATCHED);
}

static void demote(struct budget *budget)
{
	// A backlog may be read while the program gets no CPU time. Nothing would be allowed then, not even one call.
	double allowed_ns = budget->probes.share * MAX(budget->own_ns, SHORTEST_WINDOW_NS);
	demote_timed(budget, TIMED_PART * allowed_ns,
		     (TIMED_PART + COUNTED_PART) * allowed_ns * OUTER_PART / PROBES_PART);
	demote_counted(budget, COUNTED_PART * allowed_ns);
	if (budget->kept_excess_ns > budget->probes.share / PROBES_PART * ADVANCE_NS)
		sink_notice(sink_of(budget), "the functions that may not be demoted cost more than the budget; name "
					     "fewer with --keep and its like");
}

// Times again the counted functions that are called, but seldom. `elapsed_ns` is since the last look.
static void promote_counted(struct budget *budget, uint64_t elapsed_ns)
{
	AUTO_VEC candidate_vec candidates = {0};
	double call_ns = 2 * event_ns(budget);
	for (uint32_t i = 0; i < budget->ledger.accounts.count; i++) {
		struct function_account *account = &budget->ledger.accounts.items[i];
		double cost_ns = (double)account->recent_calls * call_ns;
		if (account->demoted == DEMOTED_TO_COUNTED && account->recent_calls &&
		    ledger_may_promote(&budget->ledger, i))
			VEC_PUSH(&candidates, (struct candidate){.order = cost_ns, .cost_ns = cost_ns, .function = i});
		account->recent_calls = 0;
	}
	candidates_sort(&candidates);
	double spare_ns = budget->probes.share * (double)elapsed_ns * (TOLERATED_PART - TIMED_PART - COUNTED_PART) / 4;
	for (size_t i = 0; i < MIN(candidates.count, MOST_PROMOTED) && candidates.items[i].cost_ns <= spare_ns; i++) {
		spare_ns -= candidates.items[i].cost_ns;
		ledger_decide(&budget->ledger, candidates.items[i].function, DEMOTED_NOT);
	}
}

static void forget_costs(struct budget *budget)
{
	VEC_EACH(account, &budget->ledger.accounts)
		account->timed_calls = account->outer_calls = account->counted_calls = account->total_ns = 0;
	budget->own_ns = budget->cost_ns = budget->outer_cost_ns = 0;
}

static void earn(struct allowance *allowance, double own_ns, double cost_ns)
{
	double most_ns = allowance->share * ADVANCE_NS;
	allowance->credit_ns = MIN(allowance->credit_ns + allowance->share * own_ns - cost_ns, most_ns);
	// A debt that nothing could repay would only keep the budget from ever trying again.
	allowance->credit_ns = MAX(allowance->credit_ns, -most_debt_ns(allowance));
}

// Takes in what has happened since the last review.
static void account(struct budget *budget, struct usage usage)
{
	const struct tallies *tallies = &sink_of(budget)->tallies;
	uint64_t written = tallies->events - budget->seen_events;
	double events =
		(double)(written - MIN(budget->excused_events, written)) + (double)budget->counted_calls * COUNT_COST;
	double probes_ns = events * event_ns(budget);
	double outer_ns = (double)budget->outer_calls * outer_call_ns(budget);
	// Where probes are nearly all of the time, what remains cannot be told from the error in their cost.
	double own_ns = MAX((double)usage.cpu_ns - probes_ns / HIDDEN_COST - outer_ns / OUTER_HIDDEN_COST,
			    (double)usage.cpu_ns / 10);
	double cost_ns = probes_ns + (double)(tallies->stalled_ns - budget->seen_stalled_ns);
	budget->seen_stalled_ns = tallies->stalled_ns;
	budget->seen_events = tallies->events;
	budget->counted_calls = budget->excused_events = 0;
	budget->ledger.cpu_ns += (uint64_t)own_ns;
	budget->own_ns += own_ns;
	budget->cost_ns += cost_ns;
	earn(&budget->probes, own_ns, cost_ns);
	budget->outer_calls = 0;
	budget->outer_cost_ns += outer_ns;
	earn(&budget->outer, own_ns, outer_ns);

	// A function may turn slow by sleeping, so trials go on while the program does anything at all.
	uint64_t now_ns = clock_latest_ns(&sink_of(budget)->clock);
	if (usage.cpu_ns)
		earn(&budget->trials, MAX(own_ns, (double)(now_ns - budget->reviewed_ns)), 0);
	// Where outermost calls are spared, a lull in a server's load is no reason to promote.
	budget->bursts.program_rests = !budget->memory.spares_outermost &&
				       (double)usage.cpu_ns < RESTING_SHARE * (double)(now_ns - budget->reviewed_ns);
	budget->reviewed_ns = now_ns;
}

// From half of it to one and a half, so that bursts do not keep step with the program.
static uint64_t jitter(struct budget *budget, uint64_t interval_ns)
{
	budget->random = hash_u64(budget->random + clock_latest_ns(&sink_of(budget)->clock));
	return interval_ns / 2 + (budget->random * interval_ns >> 32);
}

// The exchange's lock is held, here and in the next two.
static void order_burst(struct budget *budget, pid_t pid, uint64_t now_ns)
{
	struct budget_exchange *exchange = &budget->exchange;
	if (!bursts_begin(&budget->bursts, &budget->ledger, &exchange->order))
		return;
	exchange->burst_state = BURST_ORDERED;
	exchange->burst_pid = pid;
	budget->ordered_ns = now_ns;
}

static void follow_burst(struct budget *budget, uint64_t now_ns)
{
	struct budget_exchange *exchange = &budget->exchange;
	if (exchange->burst_state == BURST_ORDERED && now_ns > budget->ordered_ns + ORDER_PATIENCE_NS) {
		VEC_FREE(&exchange->order.ids);
		exchange->burst_state = BURST_NONE;
	}
	if (exchange->burst_state != BURST_BEING_READ)
		return;
	budget->trials.credit_ns -= bursts_end(&budget->bursts, &budget->ledger, exchange->outcome);
	exchange->burst_state = BURST_NONE;
	bool may_wait = budget->bursts.knows_enough && (budget->bursts.was_telling || !exchange->outcome.took_place);
	uint64_t interval_ns = may_wait ? WATCHING_INTERVAL_NS : BURST_INTERVAL_NS;
	if (budget->memory.spares_outermost)
		interval_ns = VIGIL_INTERVAL_NS;
	budget->next_burst_ns =
		now_ns + jitter(budget, exchange->outcome.paused_ns ? interval_ns : SHORTEST_INTERVAL_NS);
}

static void try_more(struct budget *budget, struct usage usage, uint64_t now_ns)
{
	struct budget_exchange *exchange = &budget->exchange;
	// A burst that overran takes seconds to repay. A program that has just come to rest has changed, and a look at
	// it costs little, so that does not wait.
	bool has_come_to_rest = budget->bursts.program_rests && !budget->bursts.began_at_rest && budget->bursts.count;
	bool may_spend = budget->trials.credit_ns >= 0 || has_come_to_rest;
	if (!usage.counted || !usage.pid || !may_spend || exchange->burst_state != BURST_NONE)
		return;
	uint64_t interval_ns = budget->memory.spares_outermost ? VIGIL_INTERVAL_NS : PROMOTION_INTERVAL_NS;
	if (now_ns >= budget->promoted_ns + interval_ns) {
		promote_counted(budget, now_ns - budget->promoted_ns);
		budget->promoted_ns = now_ns;
	}
	if (now_ns >= budget->next_burst_ns && budget->may_count)
		order_burst(budget, usage.pid, now_ns);
}

static void hand_wishes_on(struct budget *budget)
{
	probe_change_vec *wishes = &budget->ledger.wishes;
	if (!wishes->count)
		return;
	uint32_t generation = budget->generation + 1;
	VEC_EACH(wish, wishes) {
		VEC_PUSH(&budget->exchange.wishes, *wish);
		if (wish->to != DEMOTED_NOT)
			budget->demoting_generation = generation;
	}
	wishes->count = 0;
	budget->generation = generation;
}

static bool is_overspent(const struct allowance *allowance, double cost_ns, double own_ns)
{
	return allowance->credit_ns < 0 && cost_ns > MAX(TOLERATED_PART * allowance->share * own_ns, LEAST_EVIDENCE_NS);
}

static enum review_result review(struct reviewer *reviewer, struct usage usage)
{
	struct budget *budget = (struct budget *)reviewer;
	struct budget_exchange *exchange = &budget->exchange;
	uint64_t now_ns = clock_latest_ns(&sink_of(budget)->clock);
	account(budget, usage);
	bool too_dear = is_overspent(&budget->probes, budget->cost_ns, budget->own_ns) ||
			is_overspent(&budget->outer, budget->outer_cost_ns, budget->own_ns);
	if (usage.counted)
		budget->sampled_in_weft = 0;

	LOCK_SCOPE(&exchange->lock);
	uint32_t demoted_before = budget->demoting_generation;
	bool was_waiting = exchange->wishes.count && budget->exchange.taken_generation < demoted_before;
	follow_burst(budget, now_ns);
	if (too_dear && !was_waiting)
		demote(budget);
	if (too_dear || budget->own_ns > ADVANCE_NS)
		forget_costs(budget);
	if (!too_dear)
		try_more(budget, usage, now_ns);
	uint32_t before = budget->generation;
	hand_wishes_on(budget);

	bool is_urgent = was_waiting || budget->demoting_generation != demoted_before;
	reviewer->wants_counts = false;
	reviewer->count_interval_ns =
		is_urgent ? SHORTEST_INTERVAL_NS : MIN(reviewer->count_interval_ns / 2 * 3, LONGEST_INTERVAL_NS);
	if (is_urgent)
		return REVIEW_URGENT;
	return budget->generation != before || exchange->burst_state == BURST_ORDERED ? REVIEW_HAS_WORK
										      : REVIEW_CONTENT;
}

static void begin_round(struct reviewer *reviewer)
{
	struct budget *budget = (struct budget *)reviewer;
	struct budget_exchange *exchange = &budget->exchange;
	LOCK_SCOPE(&exchange->lock);
	VEC_EACH(change, &exchange->inherited)
		ledger_inherit(&budget->ledger, *change);
	VEC_FREE(&exchange->inherited);
	if (exchange->burst_state == BURST_OVER)
		exchange->burst_state = BURST_BEING_READ;
	bool is_alarmed = budget->sampled_in_weft >= ALARMING_SAMPLES && exchange->burst_state == BURST_NONE;
	reviewer->wants_counts = is_alarmed || exchange->burst_state == BURST_BEING_READ;
	if (!exchange->paused_ns)
		return;
	// A pause that only promotes is a trial.
	bool has_demoted = budget->exchange.charged_generation < budget->demoting_generation;
	earn(has_demoted ? &budget->probes : &budget->trials, 0, (double)exchange->paused_ns);
	budget->exchange.charged_generation = budget->exchange.taken_generation;
	exchange->paused_ns = 0;
	forget_costs(budget);
}

static void finish(struct reviewer *reviewer, struct usage usage)
{
	struct budget *budget = (struct budget *)reviewer;
	account(budget, usage);
	// A snapshot holds only a part of the time that they are for.
	if (!sink_of(budget)->flight)
		bursts_write_estimates(&budget->ledger);
}

void budget_init(struct budget *budget, struct sink *sink, struct budget_memory terms)
{
	struct reviewer reviewer = {
		.visitor = {.leave = add_call, .totals = add_count},
		.listener = &budget->listener,
		.count_interval_ns = SHORTEST_INTERVAL_NS,
		.begin_round = begin_round,
		.is_curious = is_curious,
		.review = review,
		.finish = finish,
	};
	double share = terms.percent / 100;
	*budget = (struct budget){
		.reviewer = reviewer,
		.listener = {.hear = add_sample},
		.ledger = {.sink = sink},
		.may_count = terms.may_count,
		.memory = terms,
		.probes = {.share = PROBES_PART * share, .credit_ns = PROBES_PART * share * ADVANCE_NS},
		.outer = {.share = OUTER_PART * share, .credit_ns = OUTER_PART * share * ADVANCE_NS},
		.trials = {.share = TRIALS_PART * share},
		.exchange = {.lock = PTHREAD_MUTEX_INITIALIZER},
	};
}

void budget_deinit(struct budget *budget)
{
	ledger_deinit(&budget->ledger);
	bursts_deinit(&budget->bursts);
	VEC_FREE(&budget->exchange.wishes);
	VEC_FREE(&budget->exchange.inherited);
	VEC_FREE(&budget->exchange.order.ids);
}

void budget_inherit(struct budget *budget, const probe_change_vec *changes)
{
	LOCK_SCOPE(&budget->exchange.lock);
	VEC_EACH(change, changes)
		VEC_PUSH(&budget->exchange.inherited, *change);
}

uint32_t budget_take_wishes(struct budget *budget, probe_change_vec *wishes)
{
	LOCK_SCOPE(&budget->exchange.lock);
	*wishes = budget->exchange.wishes;
	budget->exchange.wishes = (probe_change_vec){0};
	budget->exchange.taken_generation = budget->generation;
	return budget->exchange.taken_generation;
}

void budget_charge(struct budget *budget, uint64_t pause_ns)
{
	LOCK_SCOPE(&budget->exchange.lock);
	budget->exchange.paused_ns += MAX(pause_ns, 1);
}

bool budget_take_burst(struct budget *budget, pid_t pid, struct burst_order *order)
{
	struct budget_exchange *exchange = &budget->exchange;
	LOCK_SCOPE(&exchange->lock);
	if (exchange->burst_state != BURST_ORDERED || exchange->burst_pid != pid)
		return false;
	exchange->burst_state = BURST_RUNNING;
	*order = exchange->order;
	exchange->order = (struct burst_order){0};
	return true;
}

void budget_end_burst(struct budget *budget, struct burst_outcome outcome)
{
	LOCK_SCOPE(&budget->exchange.lock);
	budget->exchange.outcome = outcome;
	budget->exchange.burst_state = BURST_OVER;
}
