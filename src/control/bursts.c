#include "control/bursts.h"

enum {
	// Those with the most samples are in every burst, and the others take turns.
	HOTTEST = 64,
	OTHERS = 16,
	ONE_TIMED_IN = 8,
	MOST_PROMOTED = 8,
	// In a burst. So few are no more than a timed function may have.
	COOL_CALLS = 2,
};

static const uint64_t COUNTING_NS = NS_PER_MS, TIMING_NS = 100 * NS_PER_US;
// By then a function's last counts from before it was unpatched have been read.
static const uint64_t SETTLING_NS = 20 * NS_PER_MS;
// Samples are grouped by slices of time that are about as long as a burst.
static const uint64_t SLICE_NS = 4 * NS_PER_MS;
// What a count adds to a call, in events, and how unsure that is. Being stopped and resumed costs CPU time too.
static const double COUNT_COST = 0.35, COUNT_DOUBT = 0.25, RESUMING_NS = 40e3;

void bursts_deinit(struct bursts *bursts)
{
	VEC_FREE(&bursts->functions);
}

static double hotness(const struct function_account *account)
{
	// Calls only break ties, which is all that there is to go by without samples.
	return (double)account->evidence.sampled_ns + (double)account->patched_calls / 1e6;
}

static void choose(struct bursts *bursts, struct ledger *ledger)
{
	uint64_t now_ns = clock_latest_ns(&ledger->sink->clock);
	AUTO_VEC candidate_vec unpatched = {0};
	for (uint32_t i = 0; i < ledger->accounts.count; i++) {
		const struct function_account *account = &ledger->accounts.items[i];
		if (account->demoted == DEMOTED_TO_UNPATCHED && now_ns >= account->changed_ns + SETTLING_NS)
			VEC_PUSH(&unpatched, (struct candidate){.order = -hotness(account), .function = i});
	}
	candidates_sort(&unpatched);
	for (size_t i = 0; i < unpatched.count; i++) {
		struct candidate *candidate = &unpatched.items[i];
		// Among those that have waited equally long, the hotter still come first.
		double waiting =
			ledger->accounts.items[candidate->function].last_burst + (double)i / (double)unpatched.count;
		candidate->order = i < HOTTEST ? -1 : waiting;
	}
	candidates_sort(&unpatched);
	for (size_t i = 0; i < MIN(unpatched.count, HOTTEST + OTHERS); i++)
		VEC_PUSH(&bursts->functions, unpatched.items[i].function);
}

bool bursts_begin(struct bursts *bursts, struct ledger *ledger, struct burst_order *order)
{
	bursts->functions.count = 0;
	choose(bursts, ledger);
	if (!bursts->functions.count)
		return false;
	bursts->count++;
	bursts->began_at_rest = bursts->program_rests;
	// A flight recorder keeps the record of every epoch, so it has no more of them than it needs.
	bursts->times = bursts->count % ONE_TIMED_IN == 0 && !ledger->sink->flight && !bursts->program_rests;
	*order = (struct burst_order){.times = bursts->times, .length_ns = bursts->times ? TIMING_NS : COUNTING_NS};
	VEC_EACH(function, &bursts->functions) {
		struct function_account *account = &ledger->accounts.items[*function];
		account->burst_calls = 0;
		VEC_PUSH(&order->ids, ledger_id(ledger, *function));
	}
	return true;
}

static void promote_cooled(const struct bursts *bursts, struct ledger *ledger)
{
	AUTO_VEC candidate_vec cooled = {0};
	VEC_EACH(function, &bursts->functions) {
		const struct function_account *account = &ledger->accounts.items[*function];
		const struct rate_evidence *evidence = &account->evidence;
		if (account->burst_calls > COOL_CALLS || !ledger_may_promote(ledger, *function))
			continue;
		// The more steadily it was called before, the more a quiet burst says.
		double busy_bursts =
			evidence->calls > 0 ? evidence->calls * evidence->calls / evidence->calls_squared : 0;
		VEC_PUSH(&cooled,
			 (struct candidate){.order = -busy_bursts / MAX(evidence->bursts, 1), .function = *function});
	}
	candidates_sort(&cooled);
	// When many are quiet at once, the program has phases, and they will soon be hot again.
	size_t most = cooled.count > 2 * MOST_PROMOTED ? MOST_PROMOTED / 4 : MOST_PROMOTED;
	for (size_t i = 0; i < MIN(cooled.count, most); i++)
		ledger_decide(ledger, cooled.items[i].function, DEMOTED_NOT);
}

// Whether the functions that have most of the samples have rates that are known well enough.
static bool knows_enough(const struct bursts *bursts, const struct ledger *ledger)
{
	const double small_spread = 0.3, most = 0.9;
	double known = 0, all = 0;
	VEC_EACH(function, &bursts->functions) {
		const struct function_account *account = &ledger->accounts.items[*function];
		all += hotness(account);
		if (account->evidence.calls > 0 && evidence_spread(&account->evidence) < small_spread)
			known += hotness(account);
	}
	return known >= most * all;
}

static void add_evidence(struct bursts *bursts, struct ledger *ledger, double own_ns, double doubtful_ns)
{
	VEC_EACH(function, &bursts->functions) {
		struct function_account *account = &ledger->accounts.items[*function];
		evidence_add_burst(&account->evidence, (double)account->burst_calls, own_ns, doubtful_ns);
		account->last_burst = bursts->count;
	}
	bursts->knows_enough = knows_enough(bursts, ledger);
}

double bursts_end(struct bursts *bursts, struct ledger *ledger, struct burst_outcome outcome)
{
	double event_ns = (double)cost_meter_read(&ledger->sink->cost).typical_ps / 1000;
	double calls = 0;
	VEC_EACH(function, &bursts->functions)
		calls += (double)ledger->accounts.items[*function].burst_calls;
	double probes_ns = calls * event_ns * (bursts->times ? 2 : COUNT_COST);
	if (!bursts->times && outcome.cpu_ns) {
		double own_ns = MAX((double)outcome.cpu_ns - probes_ns - RESUMING_NS, (double)outcome.cpu_ns / 4);
		add_evidence(bursts, ledger, own_ns, calls * event_ns * COUNT_DOUBT + RESUMING_NS);
	}
	// A program that mostly sleeps may sleep through every burst. A busy one that did not run was only kept
	// waiting.
	bursts->was_telling = outcome.took_place && !bursts->times && (outcome.cpu_ns || bursts->program_rests);
	if (bursts->was_telling)
		promote_cooled(bursts, ledger);
	return (double)outcome.paused_ns + probes_ns;
}

void bursts_note_sample(struct ledger *ledger, uint32_t function, uint64_t time_ns, uint64_t ns)
{
	struct function_account *account = ledger_account(ledger, function);
	if (account->demoted == DEMOTED_TO_UNPATCHED)
		evidence_add_sample(&account->evidence, time_ns / SLICE_NS, ns);
}

void bursts_write_estimates(const struct ledger *ledger)
{
	const double shortest_call_ns = 2;
	uint64_t slices = MIN(ledger->cpu_ns, clock_latest_ns(&ledger->sink->clock)) / SLICE_NS + 1;
	for (uint32_t i = 0; i < ledger->accounts.count; i++) {
		const struct function_account *account = &ledger->accounts.items[i];
		uint64_t unpatched_ns = account->unpatched_ns;
		if (account->demoted == DEMOTED_TO_UNPATCHED)
			unpatched_ns += ledger->cpu_ns - account->unpatched_since_ns;
		double call_ns =
			MAX((double)account->all_self_ns / (double)MAX(account->all_timed_calls, 1), shortest_call_ns);
		struct estimate found;
		if (!unpatched_ns ||
		    !evidence_estimate(&account->evidence, (double)unpatched_ns, slices, call_ns, &found))
			continue;
		struct trace_estimate estimate = {
			.function = i,
			.calls = account->patched_calls + (uint64_t)found.calls,
			.error = (uint64_t)found.error + 1,
		};
		trace_write_estimate(ledger->sink->writer, &estimate);
	}
}
