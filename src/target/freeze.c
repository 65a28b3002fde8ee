#include "target/freeze.h"

#include <errno.h>
#include <sched.h>
#include <stddef.h>
#include <sys/ptrace.h>
#include <sys/rseq.h>
#include <time.h>

#include "base/map.h"
#include "base/parallel.h"
#include "base/units.h"
#include "target/glimpse.h"

// A thread that is only short of CPU time is worth waiting for. One in an uninterruptible wait may be there for good.
static const uint64_t STUCK_AFTER_NS = 100 * NS_PER_MS;
static const uint64_t LONGEST_WAIT_NS = 5 * NS_PER_S;
static const uint64_t LONGEST_INSISTENCE_NS = 60 * NS_PER_S;
static const uint64_t SPIN_NS = 200 * NS_PER_US;
static const uint64_t REST_NS = 200 * NS_PER_MS;

static struct error *seize_new_threads(struct freeze *freeze, pid_t pid, struct map *seen, bool *found)
{
	AUTO_VEC index_vec tids = {0};
	TRY(procfs_threads(pid, &tids));
	*found = false;
	VEC_EACH(tid, &tids) {
		if (map_get(seen, *tid) != NO_INDEX || (freeze->spared && map_get(freeze->spared, *tid) != NO_INDEX))
			continue;
		map_put(seen, *tid, 0);
		// Even a thread that has just ended may have started another.
		*found = true;
		struct error *error = tracee_seize((pid_t)*tid, 0);
		if (!error)
			VEC_PUSH(&freeze->threads, (struct frozen_thread){.tid = (pid_t)*tid});
		else if (error->errno_value == ESRCH || procfs_has_ended((pid_t)*tid))
			error_destroy(error);
		else
			return error;
	}
	return NULL;
}

// Gives 0 where nothing is mapped.
static uint64_t peek(pid_t tid, uint64_t address)
{
	errno = 0;
	long word = ptrace(PTRACE_PEEKDATA, tid, address, 0);
	return errno ? 0 : (uint64_t)word;
}

// The kernel would do this as the thread resumes. But if that is elsewhere first, to make a system call for us, the
// kernel forgets the sequence, and the thread would finish it as if nothing had interrupted it.
static void abort_restartable_sequence(struct frozen_thread *thread)
{
	pid_t tid = thread->tid;
	struct __ptrace_rseq_configuration registered = {0};
	if (ptrace(PTRACE_GET_RSEQ_CONFIGURATION, tid, sizeof(registered), &registered) < 0 ||
	    !registered.rseq_abi_pointer)
		return;
	uint64_t descriptor = peek(tid, registered.rseq_abi_pointer + offsetof(struct rseq, rseq_cs));
	if (!descriptor)
		return;
	uint64_t start = peek(tid, descriptor + offsetof(struct rseq_cs, start_ip));
	uint64_t length = peek(tid, descriptor + offsetof(struct rseq_cs, post_commit_offset));
	uint64_t handler = peek(tid, descriptor + offsetof(struct rseq_cs, abort_ip));
	bool is_inside = cpu_pc(&thread->cpu) - start < length;
	if (is_inside && (uint32_t)peek(tid, handler - sizeof(registered.signature)) == registered.signature)
		cpu_take_jump(&thread->cpu, handler);
}

// Lets the thread run on, unless this is a stop that it can stay in.
static struct error *handle_stop(struct freeze *freeze, struct frozen_thread *thread, const struct stop *stop)
{
	if (stop->kind == STOP_SIGNAL) {
		tracee_pass_signal(thread->tid, stop->signal);
		return NULL;
	}
	if (stop->kind == STOP_SYSCALL_ENTRY) {
		tracee_step(thread->tid, 0);
		return NULL;
	}
	// If this fails the thread has been killed, and its end is the next thing seen.
	if (error_discard(cpu_get(thread->tid, &thread->cpu)))
		return NULL;
	if (freeze->is_busy && freeze->is_busy(freeze->context, &thread->cpu)) {
		tracee_step(thread->tid, 0);
		return NULL;
	}
	thread->stopped = true;
	if (stop->kind == STOP_INTERRUPTED)
		cpu_resume_interrupted_call(&thread->cpu);
	abort_restartable_sequence(thread);
	return cpu_set(thread->tid, &thread->cpu);
}

static struct error *poll_threads(struct freeze *freeze, pid_t pid, bool is_overdue, bool *all_stopped)
{
	*all_stopped = true;
	for (size_t i = freeze->threads.count; i-- > 0;) {
		struct frozen_thread *thread = &freeze->threads.items[i];
		if (thread->stopped)
			continue;
		struct stop stop;
		TRY(tracee_wait(thread->tid, false, &stop));
		// A main thread that exits before the others is not reported until they have.
		bool may_end_unreported = stop.kind == STOP_NONE && is_overdue && thread->tid == pid;
		if (stop.kind == STOP_ENDED || (may_end_unreported && procfs_has_ended(thread->tid))) {
			*thread = VEC_POP(&freeze->threads);
			continue;
		}
		if (stop.kind != STOP_NONE)
			TRY(handle_stop(freeze, thread, &stop));
		*all_stopped &= thread->stopped;
	}
	return NULL;
}

static pid_t find_stuck_thread(const struct freeze *freeze)
{
	VEC_EACH(thread, &freeze->threads)
		if (!thread->stopped && procfs_state(thread->tid) == 'D')
			return thread->tid;
	return 0;
}

static struct error *check_patience(struct freeze *freeze, pid_t pid, uint64_t waited_ns)
{
	if (!freeze->insists && waited_ns > STUCK_AFTER_NS)
		freeze->stuck_tid = find_stuck_thread(freeze);
	bool too_long = waited_ns > (freeze->insists ? LONGEST_INSISTENCE_NS : LONGEST_WAIT_NS);
	if (!freeze->stuck_tid && !too_long)
		return NULL;
	return error_create("a thread of process %d is stuck in the kernel and does not stop; try again later", pid);
}

static void rest(uint64_t duration_ns)
{
	nanosleep(&(struct timespec){.tv_nsec = (long)duration_ns}, NULL);
}

static struct error *await_stops(struct freeze *freeze, pid_t pid, uint64_t start_ns)
{
	for (;;) {
		uint64_t waited_ns = monotonic_ns() - start_ns;
		bool all_stopped;
		TRY(poll_threads(freeze, pid, waited_ns > 5 * NS_PER_MS, &all_stopped));
		if (all_stopped)
			return NULL;
		if (freeze->meanwhile)
			freeze->insists |= freeze->meanwhile(freeze->context);
		TRY(check_patience(freeze, pid, waited_ns));
		// The shortest sleep takes longer than most threads do to stop.
		if (waited_ns < SPIN_NS)
			sched_yield();
		else
			rest(MIN(waited_ns / 8 + 1, NS_PER_MS));
	}
}

struct error *freeze_add(struct freeze *freeze, pid_t pid)
{
	AUTO(map_deinit) struct map seen = {0};
	uint64_t start_ns = monotonic_ns();
	size_t count_before = freeze->threads.count;
	for (bool found = true; found;) {
		struct error *error = seize_new_threads(freeze, pid, &seen, &found);
		// Even after a failure, a call that was cut short in those already seized must be made to start again.
		TRY(error_first(error, await_stops(freeze, pid, start_ns)));
	}
	errno = ESRCH;
	bool has_any = freeze->threads.count > count_before || (freeze->spared && freeze->spared->count);
	return has_any ? NULL : error_from_errno("process %d has ended", pid);
}

void freeze_end(struct freeze *freeze)
{
	VEC_EACH(thread, &freeze->threads)
		if (thread->stopped)
			tracee_release(thread->tid, 0);
	VEC_FREE(&freeze->threads);
}

struct attempt {
	struct freeze *freeze;
	freeze_work *work;
	pid_t tracer;
	struct error *error;
};

// ptrace cannot let go of a thread that has not stopped, and it would stop later with nobody to release it. But the
// kernel lets go of all of a tracer's threads when that ends. So each attempt has a tracer of its own.
static void *run_tracer(void *argument)
{
	struct attempt *attempt = argument;
	struct freeze *freeze = attempt->freeze;
	uint64_t start_ns = monotonic_ns();
	attempt->tracer = gettid();
	attempt->error = freeze_add(freeze, freeze->pid);
	if (!attempt->error)
		attempt->error = attempt->work(freeze->context, freeze);
	freeze_end(freeze);
	uint64_t paused_ns = monotonic_ns() - start_ns;
	freeze->paused_ns = MAX(freeze->paused_ns, paused_ns);
	return NULL;
}

static struct error *try_once(struct freeze *freeze, freeze_work *work)
{
	struct attempt attempt = {.freeze = freeze, .work = work};
	pthread_t tracer;
	freeze->stuck_tid = 0;
	TRY(thread_start(&tracer, run_tracer, &attempt));
	pthread_join(tracer, NULL);
	// A thread can be joined a moment before the kernel lets go of its tracees.
	while (attempt.error && !procfs_has_ended(attempt.tracer))
		sched_yield();
	return attempt.error;
}

struct error *freeze_run(struct freeze *freeze, freeze_work *work)
{
	uint64_t deadline_ns = monotonic_ns() + freeze->patience_ns;
	for (;;) {
		glimpses_bar();
		struct error *error = try_once(freeze, work);
		glimpses_unbar();
		if (!freeze->stuck_tid)
			return error;
		do {
			if (monotonic_ns() >= deadline_ns)
				return error;
			rest(REST_NS);
		} while (procfs_state(freeze->stuck_tid) == 'D');
		error_destroy(error);
	}
}
