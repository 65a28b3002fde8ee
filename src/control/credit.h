// Under a budget, the time that weft may still spend on following processes and patching libraries. The program earns
// it by using the CPU. Any thread may call these.
#pragma once

#include <stdatomic.h>

#include "base/util.h"

struct credit {
	double budget; // all of it, as a fraction; or 0 if there is no limit to following
	_Atomic int64_t balance_ns;
	atomic_bool follows_forks; // whatever they cost
};

// A zeroed one can afford everything.
void credit_init(struct credit *credit, double budget_percent);
void credit_earn(struct credit *credit, uint64_t program_cpu_ns);
void credit_spend(struct credit *credit, uint64_t cost_ns);
bool credit_is_full(const struct credit *credit);

// What following is expected to cost.
#define FORK_PRICE_NS NS_PER_MS
uint64_t credit_price_of_file(uint64_t size);

bool credit_covers(const struct credit *credit, uint64_t price_ns);
// Whether weft may go into debt, for what it would be a pity to miss.
bool credit_may_borrow(const struct credit *credit);
// Whether something that was left alone has lived long enough to be worth its price.
bool credit_is_repaid(const struct credit *credit, uint64_t price_ns, uint64_t age_ns);
