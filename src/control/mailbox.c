#include "control/mailbox.h"

#include <errno.h>

#include "base/parallel.h"
#include "base/units.h"

static const uint64_t COMMAND_PATIENCE_NS = 5 * NS_PER_S;

static void mailbox_post(struct process *process, enum mailbox_state state)
{
	// Release: the agent's await_answer() acquires the state, so it sees the fields.
	atomic_store_explicit(&mailbox_of(process)->state, state, memory_order_release);
	futex_wake_all(&mailbox_of(process)->state);
}

bool mailbox_await(struct process *process, enum mailbox_state wanted, uint64_t limit_ns)
{
	_Atomic uint32_t *word = &mailbox_of(process)->state;
	// Acquire: pairs with the agent's post().
	uint32_t state = atomic_load_explicit(word, memory_order_acquire);
	if (state != wanted && limit_ns)
		futex_wait(word, state, limit_ns);
	return atomic_load_explicit(word, memory_order_acquire) == wanted;
}

void mailbox_answer(struct process *process, uint64_t answer)
{
	mailbox_of(process)->result = answer;
	mailbox_post(process, MAILBOX_ANSWERED);
}

// A process may be stopped for any length of time, which matters only once the recording is to end.
static struct error *await_result(struct process *process)
{
	for (uint64_t start_ns = monotonic_ns(); !mailbox_await(process, MAILBOX_RESULT, MAILBOX_POLL_NS);) {
		bool gives_up = atomic_load(&process->must_leave) && monotonic_ns() - start_ns > COMMAND_PATIENCE_NS;
		bool has_ended = atomic_load(&process->ended);
		errno = has_ended ? ESRCH : ETIMEDOUT;
		if (has_ended || gives_up)
			return error_from_errno("process %d does not answer", process->pid);
	}
	return NULL;
}

static struct error *call_through_agent(struct caller *caller, long number, const uint64_t arguments[6], long *result)
{
	struct agent_caller *agent = (struct agent_caller *)caller;
	struct process *process = agent->process;
	struct mailbox *mailbox = mailbox_of(process);
	mailbox->number = (uint64_t)number;
	memcpy(mailbox->arguments, arguments, sizeof(mailbox->arguments));
	mailbox_post(process, MAILBOX_COMMAND);
	uint64_t start_ns = monotonic_ns();
	while (monotonic_ns() - start_ns < agent->patience_ns && !atomic_load(&process->ended) &&
	       !mailbox_await(process, MAILBOX_RESULT, MAILBOX_POLL_NS))
		continue;
	bool gives_up_lock = agent->lock && !mailbox_await(process, MAILBOX_RESULT, 0);
	if (gives_up_lock)
		pthread_mutex_unlock(agent->lock);
	struct error *error = await_result(process);
	if (gives_up_lock)
		pthread_mutex_lock(agent->lock);
	agent->was_unlocked |= gives_up_lock;
	*result = (long)mailbox->result;
	return error;
}

struct agent_caller mailbox_caller(struct process *process)
{
	return (struct agent_caller){.caller = {call_through_agent}, .process = process};
}
