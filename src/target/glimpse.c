#include "target/glimpse.h"

#include <assert.h>
#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/parallel.h"
#include "base/units.h"
#include "target/pauses.h"
#include "target/procfs.h"

// A thread that is on a CPU stops well within this, and being woken from sleep would make its pause longer.
static const uint64_t SPIN_NS = 100 * NS_PER_US;
static const uint64_t CHECK_INTERVAL_NS = NS_PER_MS;
// For a thread that only waits for a CPU.
static const uint64_t LONGEST_WAIT_NS = 250 * NS_PER_MS;

// A thread has one tracer at most, so the turns are the whole process's.
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t turn_has_ended = PTHREAD_COND_INITIALIZER;
static bool is_in_turn;
static _Atomic unsigned bars;

bool glimpse_begin_turn(void)
{
	LOCK_SCOPE(&lock);
	assert(!is_in_turn);
	is_in_turn = !bars;
	return is_in_turn;
}

void glimpse_end_turn(void)
{
	LOCK_SCOPE(&lock);
	assert(is_in_turn);
	is_in_turn = false;
	pthread_cond_broadcast(&turn_has_ended);
}

void glimpses_bar(void)
{
	LOCK_SCOPE(&lock);
	bars++;
	while (is_in_turn)
		pthread_cond_wait(&turn_has_ended, &lock);
}

void glimpses_unbar(void)
{
	assert(bars > 0);
	bars--;
}

static void on_alarm(int signal)
{
	(void)signal;
}

// waitid() has no time limit, so a signal to this thread breaks into it.
struct error *glimpser_init(struct glimpser *glimpser, const _Atomic uint32_t *must_stop)
{
	*glimpser = (struct glimpser){.must_stop = must_stop};
	struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGRTMAX};
	event._sigev_un._tid = gettid();
	if (timer_create(CLOCK_MONOTONIC, &event, &glimpser->alarm))
		return error_from_errno("cannot create a timer");
	sigaction(SIGRTMAX, &(struct sigaction){.sa_handler = on_alarm}, NULL);
	sigset_t alarm;
	sigemptyset(&alarm);
	sigaddset(&alarm, SIGRTMAX);
	pthread_sigmask(SIG_UNBLOCK, &alarm, NULL);
	thread_set_slice(SPIN_NS);
	return NULL;
}

void glimpser_deinit(struct glimpser *glimpser)
{
	timer_delete(glimpser->alarm);
}

static void set_alarm(const struct glimpser *glimpser, uint64_t interval_ns)
{
	struct timespec interval = {.tv_nsec = (long)interval_ns};
	timer_settime(glimpser->alarm, 0, &(struct itimerspec){.it_interval = interval, .it_value = interval}, NULL);
}

// Returns whether there is news. The stop is left uncollected: if weft dies, the kernel then delivers any signal that
// the thread stopped for.
static bool peek(pid_t tid, int flags, siginfo_t *info)
{
	*info = (siginfo_t){0};
	if (waitid(P_PID, (id_t)tid, info, __WALL | __WNOTHREAD | WEXITED | WNOWAIT | flags))
		return errno != EINTR;
	return info->si_pid;
}

static bool is_worth_waiting_for(const struct glimpser *glimpser, pid_t tid, uint64_t waited_ns)
{
	if (bars || atomic_load(glimpser->must_stop) || waited_ns > LONGEST_WAIT_NS)
		return false;
	char state = procfs_state(tid);
	return state == 'R' || state == 't';
}

// Returns false if the thread has not stopped.
static bool await_stop(const struct glimpser *glimpser, pid_t tid, siginfo_t *info)
{
	uint64_t start_ns = monotonic_ns();
	// The thread may need this very CPU.
	for (; monotonic_ns() - start_ns < SPIN_NS; sched_yield())
		if (peek(tid, WNOHANG, info))
			return info->si_code == CLD_TRAPPED;

	set_alarm(glimpser, CHECK_INTERVAL_NS);
	while (!peek(tid, 0, info) && is_worth_waiting_for(glimpser, tid, monotonic_ns() - start_ns))
		continue;
	set_alarm(glimpser, 0);
	return info->si_code == CLD_TRAPPED;
}

// For a call that has no guard.
static void resume_interrupted_call(pid_t tid, struct cpu cpu)
{
	if (cpu_syscall_number(&cpu) < 0 || cpu_syscall_result(&cpu) != -EINTR)
		return;
	cpu_resume_interrupted_call(&cpu);
	error_discard(cpu_set(tid, &cpu));
}

// The program counter stays as it is, so the kernel aborts a restartable sequence as it would after preemption.
static bool look_once_stopped(struct glimpser *glimpser, pid_t tid, glimpse_callback *look, void *context, int *signal)
{
	siginfo_t stop;
	struct cpu cpu;
	if (!await_stop(glimpser, tid, &stop) || error_discard(cpu_get(tid, &cpu)))
		return false;
	look(context, &cpu);

	// A signal that came first is as good a stop, and goes on its way. After job control, the thread stays stopped.
	bool is_for_signal = !(stop.si_status >> 8);
	if (stop.si_status == (SIGTRAP | PTRACE_EVENT_STOP << 8))
		resume_interrupted_call(tid, cpu);
	*signal = is_for_signal ? stop.si_status : 0;
	return true;
}

enum glimpse_outcome glimpse_take(struct glimpser *glimpser, pid_t tid, glimpse_callback *look, void *context)
{
	if (ptrace(PTRACE_SEIZE, tid, 0, 0))
		return errno == ESRCH ? GLIMPSE_MISSED : GLIMPSE_REFUSED;
	pauses_begin(tid);
	ptrace(PTRACE_INTERRUPT, tid, 0, 0);
	int signal = 0;
	bool has_looked = look_once_stopped(glimpser, tid, look, context, &signal);
	pauses_end(tid);
	return has_looked && !ptrace(PTRACE_DETACH, tid, 0, (uintptr_t)signal) ? GLIMPSE_TAKEN : GLIMPSE_ABANDONED;
}
