#include "control/credit.h"

// Probes and samples get the rest of the budget.
static const double SHARE_OF_BUDGET = 0.15;
// Given at the start, and the most that can be saved up.
static const int64_t ADVANCE_NS = 20 * NS_PER_MS;
// With its plan in the cache.
static const uint64_t FILE_PRICE_NS = 3 * NS_PER_MS, BYTE_PRICE_NS = 6;

void credit_init(struct credit *credit, double budget_percent)
{
	*credit = (struct credit){.budget = budget_percent / 100, .balance_ns = ADVANCE_NS};
}

void credit_earn(struct credit *credit, uint64_t program_cpu_ns)
{
	int64_t earned_ns = (int64_t)((double)program_cpu_ns * credit->budget * SHARE_OF_BUDGET);
	int64_t room_ns = ADVANCE_NS - atomic_load(&credit->balance_ns);
	atomic_fetch_add(&credit->balance_ns, MIN(earned_ns, room_ns));
}

void credit_spend(struct credit *credit, uint64_t cost_ns)
{
	if (credit->budget > 0)
		atomic_fetch_sub(&credit->balance_ns, (int64_t)cost_ns);
}

bool credit_is_full(const struct credit *credit)
{
	return atomic_load(&credit->balance_ns) >= ADVANCE_NS;
}

uint64_t credit_price_of_file(uint64_t size)
{
	const uint64_t largest = UINT64_C(1) << 40;
	return FILE_PRICE_NS + MIN(size, largest) * BYTE_PRICE_NS;
}

bool credit_covers(const struct credit *credit, uint64_t price_ns)
{
	return credit->budget <= 0 || atomic_load(&credit->balance_ns) >= (int64_t)price_ns;
}

bool credit_may_borrow(const struct credit *credit)
{
	return atomic_load(&credit->balance_ns) > -ADVANCE_NS;
}

// What has lived so long is likely to live as long again. So while there is no debt, the whole budget counts.
bool credit_is_repaid(const struct credit *credit, uint64_t price_ns, uint64_t age_ns)
{
	double share = credit->budget * (credit_covers(credit, 0) ? 1 : SHARE_OF_BUDGET);
	return (double)age_ns * share >= (double)price_ns;
}
