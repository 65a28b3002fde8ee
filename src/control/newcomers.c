#include "control/newcomers.h"

#include <errno.h>

#include "base/units.h"
#include "control/attach.h"

// The time between looks is also at least so many times what one takes.
static const uint64_t EMPTY_REST_NS = 200 * NS_PER_MS, EMPTY_RESTS_PER_LOOK = 50;
static const uint64_t BUSY_REST_NS = NS_PER_S, BUSY_RESTS_PER_LOOK = 2000;
// One that is younger may be loading its libraries, or about to leave the work to a child.
static const uint64_t SETTLING_NS = 100 * NS_PER_MS;

void newcomers_deinit(struct newcomers *newcomers)
{
	map_deinit(&newcomers->tried);
}

static bool has(const index_vec *pids, pid_t pid)
{
	VEC_EACH(other, pids)
		if ((pid_t)*other == pid)
			return true;
	return false;
}

static uint32_t birth_of(const struct vital_signs *signs)
{
	return (uint32_t)signs->birth & INT32_MAX;
}

static bool is_settled(const struct vital_signs *signs)
{
	uint64_t age_ticks = census_now() - MIN(signs->birth, census_now());
	return age_ticks * NS_PER_S / (uint64_t)sysconf(_SC_CLK_TCK) >= SETTLING_NS;
}

// Returns false if it is worth another try.
static bool attach(struct session *session, pid_t pid)
{
	struct error *error = attach_with_descendants(session, pid);
	bool is_passing =
		error && (error->errno_value == ESRCH || error->errno_value == EAGAIN || procfs_has_ended(pid));
	if (is_passing)
		error_destroy(error);
	else
		session->options->on_found(pid, error);
	return !is_passing;
}

static bool is_due(const struct newcomers *newcomers, bool is_empty)
{
	uint64_t rest_ns = is_empty ? MAX(EMPTY_REST_NS, EMPTY_RESTS_PER_LOOK * newcomers->look_cost_ns)
				    : MAX(BUSY_REST_NS, BUSY_RESTS_PER_LOOK * newcomers->look_cost_ns);
	return !newcomers->looked_ns || monotonic_ns() >= newcomers->looked_ns + rest_ns;
}

void newcomers_attach(struct newcomers *newcomers, struct session *session, const index_vec *traced)
{
	if (!is_due(newcomers, !traced->count))
		return;
	AUTO_VEC index_vec found = {0};
	uint64_t start_ns = thread_cpu_ns();
	session->options->find_processes(session->options, &found);
	newcomers->look_cost_ns = thread_cpu_ns() - start_ns;
	newcomers->looked_ns = monotonic_ns();

	struct map tried = {0};
	VEC_EACH(entry, &found) {
		pid_t pid = (pid_t)*entry;
		struct vital_signs signs;
		if (!census_examine(pid, &signs) || signs.has_ended)
			continue;
		bool is_done = has(traced, pid) || map_get(&newcomers->tried, *entry) == birth_of(&signs);
		// That one's descendants are seen to with it.
		bool has_parent = has(traced, signs.parent) || has(&found, signs.parent);
		if (is_done || (!has_parent && is_settled(&signs) && attach(session, pid)))
			map_put(&tried, *entry, birth_of(&signs));
	}
	map_deinit(&newcomers->tried);
	newcomers->tried = tried;
}
