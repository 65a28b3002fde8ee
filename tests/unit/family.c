// What is remembered of the traced processes, so as to know their forks.
#include "unit.h"

#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "control/family.h"

enum {
	PROGRAMS = 20000,
	OLD_AGENT = 1 << 30,
};

// Returns once it runs its program. Until then the kernel may still move the start of its stack.
static struct relative start_sleeper(void)
{
	struct relative sleeper = {0};
	char *command[] = {"sh", "-c", "kill -STOP $$", NULL};
	assert_int_equal(posix_spawnp(&sleeper.entry.pid, *command, NULL, NULL, command, environ), 0);
	assert_int_equal(waitpid(sleeper.entry.pid, NULL, WUNTRACED), sleeper.entry.pid);
	assert_true(census_examine(sleeper.entry.pid, &sleeper.signs));
	return sleeper;
}

static void end_sleeper(const struct relative *sleeper)
{
	kill(sleeper->entry.pid, SIGKILL);
	waitpid(sleeper->entry.pid, NULL, 0);
}

TEST(a_lineage_is_forgotten_only_when_it_is_old_and_has_no_member)
{
	AUTO(family_deinit) struct family family;
	assert_null(family_init(&family, false));
	struct relative alive = start_sleeper(), long_gone = start_sleeper(), just_gone = start_sleeper();
	family_claim(&family, alive.entry.pid, OLD_AGENT);
	family_claim(&family, long_gone.entry.pid, OLD_AGENT + 1);
	end_sleeper(&long_gone);
	for (uint64_t agent = 1; agent <= PROGRAMS; agent++)
		family_claim(&family, getpid(), agent);
	family_claim(&family, just_gone.entry.pid, OLD_AGENT + 2);
	end_sleeper(&just_gone);
	family_look(&family);
	end_sleeper(&alive);

	assert_in_range(family.lineages.count, 2, PROGRAMS / 10);
	assert_int_equal(family_inherited_agent(&family, &alive), OLD_AGENT);
	assert_int_equal(family_inherited_agent(&family, &long_gone), 0);
	assert_int_equal(family_inherited_agent(&family, &just_gone), OLD_AGENT + 2);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_lineage_is_forgotten_only_when_it_is_old_and_has_no_member),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
