// The budget's decisions, and what a demotion meets.
#include "unit.h"

#include <errno.h>
#include <sys/wait.h>

#include "capture/sink.h"
#include "control/budget.h"
#include "target/freeze.h"

enum {
	HOT,
	RARE,
	FUNCTION_COUNT
};

static void add_calls(struct budget *budget, uint32_t function, uint64_t count, uint64_t duration_ns)
{
	struct call call = {.function = function, .duration_ns = duration_ns};
	for (uint64_t i = 0; i < count; i++)
		budget->reviewer.visitor.leave(&budget->reviewer.visitor, &call);
	budget->ledger.sink->tallies.events += 2 * count;
}

static struct sink make_sink(void)
{
	static uint8_t traits[FUNCTION_COUNT] = {[HOT] = TRAIT_TRACED, [RARE] = TRAIT_TRACED};
	static struct module_table table = {.function_count = FUNCTION_COUNT};
	static struct known_module module = {.table = &table, .traits = traits};
	struct sink sink = {.cost.calibrated.typical_ps = 10000};
	for (uint32_t i = 0; i < FUNCTION_COUNT; i++)
		VEC_PUSH(&sink.dictionary.functions, (struct known_function){.module = &module, .index = i});
	return sink;
}

// A backlog is read while the program is off the CPU.
TEST(a_program_without_cpu_time_keeps_its_rare_functions)
{
	struct sink sink = make_sink();
	struct budget budget;
	budget_init(&budget, &sink, (struct budget_memory){.percent = 5, .may_count = true});
	add_calls(&budget, HOT, 1000000, 5);
	add_calls(&budget, RARE, 3, 1000);

	assert_int_equal(budget.reviewer.review(&budget.reviewer, (struct usage){0}), REVIEW_URGENT);

	assert_int_equal(budget.ledger.accounts.items[HOT].demoted, DEMOTED_TO_UNPATCHED);
	assert_int_equal(budget.ledger.accounts.items[RARE].demoted, DEMOTED_NOT);
	budget_deinit(&budget);
	VEC_FREE(&sink.dictionary.functions);
}

// Of an unpatched function, after a burst in which the program did not run.
static bool is_promoted(bool program_rests, bool took_place)
{
	struct sink sink = make_sink();
	struct ledger ledger = {.sink = &sink};
	ledger_account(&ledger, HOT)->demoted = DEMOTED_TO_UNPATCHED;
	sink.clock.latest.ns = NS_PER_S;
	struct bursts bursts = {.program_rests = program_rests};
	struct burst_order order;
	assert_true(bursts_begin(&bursts, &ledger, &order));
	bursts_end(&bursts, &ledger, (struct burst_outcome){.took_place = took_place, .paused_ns = 1});
	bool promoted = ledger_account(&ledger, HOT)->demoted == DEMOTED_NOT;
	VEC_FREE(&order.ids);
	bursts_deinit(&bursts);
	ledger_deinit(&ledger);
	VEC_FREE(&sink.dictionary.functions);
	return promoted;
}

TEST(a_burst_that_is_slept_through_promotes_only_in_a_program_at_rest)
{
	assert_true(is_promoted(true, true));
	assert_false(is_promoted(false, true));
	assert_false(is_promoted(true, false));
}

// After half a second in which the program used that much CPU time.
static bool orders_burst(struct budget *budget, uint64_t cpu_ns)
{
	budget->exchange.burst_state = BURST_NONE;
	VEC_FREE(&budget->exchange.order.ids);
	budget->ledger.sink->clock.latest.ns += NS_PER_S / 2;
	budget->trials.credit_ns = -1e9;
	budget->reviewer.review(&budget->reviewer, (struct usage){.cpu_ns = cpu_ns, .pid = 1, .counted = true});
	return budget->exchange.burst_state == BURST_ORDERED;
}

TEST(a_program_that_comes_to_rest_gets_one_burst_despite_a_debt)
{
	struct sink sink = make_sink();
	struct budget budget;
	budget_init(&budget, &sink, (struct budget_memory){.percent = 2, .may_count = true});
	ledger_account(&budget.ledger, HOT)->demoted = DEMOTED_TO_UNPATCHED;
	budget.bursts.count = 1;
	assert_false(orders_burst(&budget, NS_PER_S / 2));
	assert_true(orders_burst(&budget, NS_PER_MS));
	assert_false(orders_burst(&budget, NS_PER_MS));
	budget_deinit(&budget);
	VEC_FREE(&sink.dictionary.functions);
}

static struct error *refuse_work(void *context, struct freeze *freeze)
{
	(void)context;
	return error_create("process %d has stopped, although it had ended", freeze->pid);
}

static void check_freeze_finds_it_ended(pid_t pid)
{
	struct freeze freeze = {.pid = pid};
	struct error *error = freeze_run(&freeze, refuse_work);
	assert_non_null(error);
	assert_int_equal(error->errno_value, ESRCH);
	error_destroy(error);
}

// Any other error becomes a notice that the budget is not kept.
TEST(a_process_that_has_just_ended_is_no_failure)
{
	pid_t child = fork();
	if (!child)
		_exit(0);
	assert_int_equal(waitid(P_PID, (id_t)child, &(siginfo_t){0}, WEXITED | WNOWAIT), 0);
	check_freeze_finds_it_ended(child);
	assert_int_equal(waitpid(child, NULL, 0), child);
	check_freeze_finds_it_ended(child);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_program_without_cpu_time_keeps_its_rare_functions),
		cmocka_unit_test(a_burst_that_is_slept_through_promotes_only_in_a_program_at_rest),
		cmocka_unit_test(a_program_that_comes_to_rest_gets_one_burst_despite_a_debt),
		cmocka_unit_test(a_process_that_has_just_ended_is_no_failure),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
