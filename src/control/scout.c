#include "control/scout.h"

#include <errno.h>
#include <sys/wait.h>

#include "base/units.h"
#include "control/attach.h"
#include "target/withdraw.h"

// The time between looks is also at least so many times what one takes, up to the longest.
static const uint64_t SHORTEST_REST_NS = 50 * NS_PER_MS, LONGEST_REST_NS = NS_PER_S, RESTS_PER_LOOK = 500;
// A fork's probes cost as much as if they recorded, and no budget holds them back.
static const uint64_t BUSY_ORPHAN_NS = 50 * NS_PER_MS;
static const uint64_t RETRY_NS = 200 * NS_PER_MS, SWEEP_PATIENCE_NS = 5 * NS_PER_S;
// After these, a process cannot be traced.
static const uint32_t FATAL_PLEAS =
	PLEA(REQUEST_THREAD_REGISTER) | PLEA(REQUEST_FORBID_CLOCK) | PLEA(REQUEST_CHANGE_CODE);

// It was changing as weft came, and another try may do.
static bool is_passing(const struct error *error)
{
	return error->errno_value == ESRCH || error->errno_value == EAGAIN;
}

static bool is_running(pid_t pid)
{
	struct vital_signs signs;
	return census_examine(pid, &signs) && !signs.has_ended;
}

// Takes over the error.
static void give_up(struct session *session, pid_t pid, struct error *error)
{
	family_claim(session->family, pid, 0);
	AUTO_FREE char *name = procfs_text(pid, "comm");
	AUTO_FREE char *consequence = must_format("%s (process %d) ran untraced", name, pid);
	session_report_gap(session, consequence, error);
}

// Takes over the error.
static void note_kept_probes(struct session *session, pid_t pid, struct error *error)
{
	family_claim(session->family, pid, 0);
	atomic_store(&session->failed, true);
	AUTO_FREE char *consequence =
		must_format("process %d keeps its probes, which record nothing; 'weft detach' may remove them", pid);
	session_report(session, consequence, error_create("%s", error->message));
	error_destroy(error);
}

// Returns whether it has no probes now.
static bool restore(struct session *session, struct relative *relative, struct orphan_fate *fate)
{
	pid_t pid = relative->entry.pid;
	bool may_have_probes = family_inherited_agent(session->family, relative) || !relative->signs.stack_start;
	struct error *error = may_have_probes ? attach_restore_orphan(pid, fate) : NULL;
	session->expenses.paused_ns += fate->paused_ns;
	if (!error)
		return true;
	// One that hides its memory from weft may be a set-id program, which has no probes.
	bool is_unknown = !relative->signs.stack_start;
	if (is_passing(error) || !is_running(pid))
		error_destroy(error);
	else if (is_unknown)
		give_up(session, pid, error);
	else
		note_kept_probes(session, pid, error);
	return false;
}

static void answer_plea(struct session *session, struct relative *relative)
{
	// Its siblings are likely to do the same, and each would wait for a look.
	atomic_store(&session->credit.follows_forks, true);
	struct orphan_fate fate = {0};
	if (restore(session, relative, &fate) && (fate.pleas & FATAL_PLEAS))
		give_up(session, relative->entry.pid,
			error_create("it changes its own code, or takes away a register or a clock that probes need"));
}

static void take_in(struct session *session, struct relative *relative, uint64_t price_ns)
{
	pid_t pid = relative->entry.pid;
	struct orphan_fate fate = {0};
	relative->retry_ns = monotonic_ns() + RETRY_NS;
	if (!restore(session, relative, &fate) || fate.pleas)
		return;
	credit_spend(&session->credit, price_ns);
	struct error *error = attach_late(session, pid);
	if (!error || is_passing(error) || !is_running(pid)) {
		if (error)
			family_disclaim(session->family, pid);
		error_destroy(error);
	} else {
		give_up(session, pid, error);
	}
}

static void answer_pleas(struct session *session)
{
	struct family *family = session->family;
	VEC_EACH(relative, &family->processes) {
		uint64_t agent = family_is_alone(family, relative) ? family_inherited_agent(family, relative) : 0;
		if (agent && agent_link_peek(relative->entry.pid, agent).pleas)
			answer_plea(session, relative);
	}
}

// Returns whether it tried.
static bool take_in_if_worthwhile(struct session *session, struct relative *relative)
{
	uint64_t now_ns = monotonic_ns();
	uint64_t age_ns = now_ns - relative->since_ns;
	if (!family_is_alone(session->family, relative) || now_ns < relative->retry_ns || age_ns < SHORTEST_REST_NS)
		return false;
	uint64_t price_ns = credit_price_of_file(procfs_program_size(relative->entry.pid));
	bool is_busy_orphan = relative->signs.cpu_ns >= MAX(BUSY_ORPHAN_NS, price_ns) &&
			      family_inherited_agent(session->family, relative);
	if (!is_busy_orphan && !credit_is_repaid(&session->credit, price_ns, age_ns))
		return false;
	take_in(session, relative, price_ns);
	return true;
}

// Nothing tells which files a process has run that weft never saw. The catalog's lock is held.
static void note_unpatched_modules(struct scout *scout)
{
	struct session *session = scout->session;
	VEC_EACH(module, &session->catalog.modules)
		if ((*module)->traced_count)
			capture_note_unpatched(&session->drain, &(*module)->table);
	scout->noted_modules = session->catalog.modules.count;
}

// For whoever reads the trace before its end.
static void warn_early(struct scout *scout)
{
	struct session *session = scout->session;
	if (pthread_mutex_trylock(&session->catalog.lock))
		return;
	if (session->options->flight_size && !scout->noted_modules)
		session_report_omission(session, "some processes", true);
	if (scout->noted_modules < session->catalog.modules.count)
		note_unpatched_modules(scout);
	pthread_mutex_unlock(&session->catalog.lock);
}

// Returns how long to rest.
static uint64_t make_round(struct scout *scout)
{
	struct session *session = scout->session;
	struct family *family = session->family;
	bool is_scattered = atomic_load(&family->is_scattered);
	if (!is_scattered && credit_is_full(&session->credit))
		return SHORTEST_REST_NS;

	LOCK_SCOPE(&scout->lock);
	uint64_t start_ns = thread_cpu_ns();
	credit_earn(&session->credit, family_look(family).cpu_ns);
	uint64_t rest_ns = MIN(MAX((thread_cpu_ns() - start_ns) * RESTS_PER_LOOK, SHORTEST_REST_NS), LONGEST_REST_NS);
	answer_pleas(session);
	if (!is_scattered)
		return rest_ns;
	warn_early(scout);
	uint64_t deadline_ns = monotonic_ns() + rest_ns;
	VEC_EACH(relative, &family->processes) {
		// A plea must not wait for a crowd.
		if (atomic_load(&scout->must_stop) ||
		    (take_in_if_worthwhile(session, relative) && monotonic_ns() > deadline_ns))
			break;
	}
	return rest_ns;
}

static void *run(void *argument)
{
	struct scout *scout = argument;
	for (uint64_t rest_ns = SHORTEST_REST_NS;;) {
		futex_wait(&scout->bell, 0, rest_ns);
		if (atomic_load(&scout->must_stop))
			return NULL;
		rest_ns = make_round(scout);
	}
}

struct error *scout_start(struct scout *scout, struct session *session)
{
	*scout = (struct scout){.session = session, .lock = PTHREAD_MUTEX_INITIALIZER};
	TRY(thread_start(&scout->thread, run, scout));
	scout->is_running = true;
	return NULL;
}

static bool has_no_descendants(const struct family *family)
{
	siginfo_t info;
	return family->adopts && waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT | __WALL) && errno == ECHILD;
}

static bool anyone_is_alone(struct family *family)
{
	enum {
		// On a machine where processes end all the time, no look is settled.
		MOST_LOOKS = 8
	};
	if (has_no_descendants(family))
		return false;
	for (int looks = 0; looks < MOST_LOOKS; looks++) {
		bool is_unsettled = family_look(family).is_unsettled;
		VEC_EACH(relative, &family->processes)
			if (family_is_alone(family, relative))
				return true;
		if (!is_unsettled)
			break;
	}
	return false;
}

bool scout_has_work(struct scout *scout)
{
	if (pthread_mutex_trylock(&scout->lock))
		return true;
	struct family *family = scout->session->family;
	bool has_work = atomic_load(&family->is_scattered) && anyone_is_alone(family);
	pthread_mutex_unlock(&scout->lock);
	return has_work;
}

void scout_stop(struct scout *scout)
{
	if (!scout->is_running)
		return;
	scout->is_running = false;
	atomic_store(&scout->must_stop, true);
	atomic_store(&scout->bell, 1);
	futex_wake_all(&scout->bell);
	pthread_join(scout->thread, NULL);
}

// Returns whether it may have probes still, or may have passed them on since the look.
static bool sweep_one(struct session *session, struct relative *relative, bool is_last_try)
{
	struct orphan_fate fate = {0};
	if (!restore(session, relative, &fate)) {
		pid_t pid = relative->entry.pid;
		if (is_last_try && is_running(pid) && family_is_alone(session->family, relative))
			note_kept_probes(session, pid, error_create("it did not hold still"));
		return relative->signs.stack_start != 0;
	}
	session->restore_pause_ns = MAX(session->restore_pause_ns, fate.paused_ns);
	return fate.had_probes;
}

static void sweep(struct session *session)
{
	struct family *family = session->family;
	uint64_t deadline_ns = monotonic_ns() + SWEEP_PATIENCE_NS;
	// One that ends during a look may leave a fork behind, which only the next look finds.
	for (int clean_looks = 0; clean_looks < 2 && anyone_is_alone(family);) {
		bool is_last_try = monotonic_ns() > deadline_ns;
		bool found = false;
		VEC_EACH(relative, &family->processes)
			if (family_is_alone(family, relative))
				found |= sweep_one(session, relative, is_last_try);
		if (is_last_try)
			return;
		clean_looks = found ? 0 : clean_looks + 1;
	}
}

static void tell_of_libraries(struct session *session)
{
	const struct omissions *libraries = &session->left_libraries;
	if (!libraries->count)
		return;
	AUTO_FREE char *names = omissions_names(libraries);
	AUTO_FREE char *which = must_format("%s of %s", label_things(libraries->count, "load").text, names);
	session_report_omission(session, which, libraries->count > 1);
}

static void tell_of_processes(struct session *session)
{
	const struct omissions *processes = &session->left_processes;
	if (!processes->count)
		return;
	bool are_several = processes->count > 1;
	AUTO_FREE char *names = omissions_names(processes);
	AUTO_FREE char *which = must_format("at least %s %s from %s", label_count(processes->count).text,
					    are_several ? "processes" : "process", names);
	session_report_omission(session, which, are_several);
}

void scout_finish(struct scout *scout)
{
	struct session *session = scout->session;
	scout_stop(scout);
	sweep(session);
	tell_of_processes(session);
	tell_of_libraries(session);
	LOCK_SCOPE(&session->catalog.lock);
	if (atomic_load(&session->family->is_scattered))
		note_unpatched_modules(scout);
}
