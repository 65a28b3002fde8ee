#include "control/ledger.h"

static const uint64_t FIRST_WAIT_NS = 200 * NS_PER_MS;

enum {
	MOST_DOUBLINGS = 10
};

void ledger_deinit(struct ledger *ledger)
{
	VEC_FREE(&ledger->accounts);
	VEC_FREE(&ledger->wishes);
}

struct function_account *ledger_account(struct ledger *ledger, uint32_t function)
{
	VEC_EXTEND_TO(&ledger->accounts, (size_t)function + 1);
	return &ledger->accounts.items[function];
}

static const struct known_function *function_of(const struct ledger *ledger, uint32_t function)
{
	return &ledger->sink->dictionary.functions.items[function];
}

uint32_t ledger_id(const struct ledger *ledger, uint32_t function)
{
	const struct known_function *known = function_of(ledger, function);
	return known->module->table->first_id + known->index;
}

static bool has_trait(const struct ledger *ledger, uint32_t function, uint8_t trait)
{
	const struct known_function *known = function_of(ledger, function);
	return known->module->traits[known->index] & trait;
}

bool ledger_may_demote(const struct ledger *ledger, uint32_t function)
{
	return !has_trait(ledger, function, TRAIT_MUST_STAY);
}

bool ledger_may_promote(const struct ledger *ledger, uint32_t function)
{
	const struct function_account *account = &ledger->accounts.items[function];
	uint64_t wait_ns = FIRST_WAIT_NS << MIN(2 * account->promotions, MOST_DOUBLINGS);
	return !has_trait(ledger, function, TRAIT_TINY) &&
	       clock_latest_ns(&ledger->sink->clock) >= account->changed_ns + wait_ns;
}

void ledger_decide(struct ledger *ledger, uint32_t function, enum demotion to)
{
	// A promotion that has lasted so long was no mistake.
	const uint64_t lasting_ns = 10 * NS_PER_S;
	struct function_account *account = &ledger->accounts.items[function];
	uint64_t now_ns = clock_latest_ns(&ledger->sink->clock);
	if (account->demoted == DEMOTED_TO_UNPATCHED)
		account->unpatched_ns += ledger->cpu_ns - account->unpatched_since_ns;
	if (account->demoted == DEMOTED_NOT && now_ns - account->changed_ns > lasting_ns)
		account->promotions = 0;
	if (to == DEMOTED_NOT && account->promotions < UINT8_MAX)
		account->promotions++;
	account->unpatched_since_ns = ledger->cpu_ns;
	account->demoted = (uint8_t)to;
	account->changed_ns = now_ns;
	account->calls_in_mode = 0;
	VEC_PUSH(&ledger->wishes, (struct probe_change){.id = ledger_id(ledger, function), .to = (uint8_t)to});
}

void ledger_inherit(struct ledger *ledger, struct probe_change change)
{
	struct function_account *account =
		ledger_account(ledger, dictionary_function(&ledger->sink->dictionary, change.id));
	account->demoted = change.to;
	account->changed_ns = clock_latest_ns(&ledger->sink->clock);
	account->unpatched_since_ns = ledger->cpu_ns;
}

static int compare_candidates(const void *left, const void *right)
{
	const struct candidate *a = left, *b = right;
	return a->order != b->order ? COMPARE(a->order, b->order) : COMPARE(a->function, b->function);
}

void candidates_sort(candidate_vec *candidates)
{
	VEC_SORT(candidates, compare_candidates);
}
