#include "agent/mailbox.h"

#include <linux/errno.h>

#include "agent/events.h"
#include "agent/orphan.h"

enum {
	UNLOCKED,
	LOCKED
};

static void post(struct mailbox *mailbox, enum mailbox_state state)
{
	// Release: mailbox_await() in the recorder acquires the state, so it sees the fields.
	atomic_store_explicit(&mailbox->state, state, memory_order_release);
	agent_wake(&mailbox->state);
}

static uint64_t run_command(const struct mailbox *mailbox)
{
	const uint64_t *arguments = mailbox->arguments;
	uint64_t number = mailbox->number;
	if (number != __NR_mmap && number != __NR_munmap && number != __NR_mremap)
		return (uint64_t)-ENOSYS;
	return (uint64_t)machine_syscall((long)number, arguments[0], arguments[1], arguments[2], arguments[3],
					 arguments[4], arguments[5]);
}

static uint64_t await_answer(struct mailbox *mailbox)
{
	while (agent_has_recorder()) {
		// Acquire: pairs with the recorder's mailbox_post().
		uint32_t state = atomic_load_explicit(&mailbox->state, memory_order_acquire);
		if (state == MAILBOX_COMMAND) {
			mailbox->result = run_command(mailbox);
			post(mailbox, MAILBOX_RESULT);
		} else if (state == MAILBOX_REQUEST || state == MAILBOX_RESULT) {
			agent_wait(&mailbox->state, state);
		} else {
			return state == MAILBOX_ANSWERED ? mailbox->result : 0;
		}
	}
	return 0;
}

static bool lock(void)
{
	while (agent_has_recorder()) {
		// Acquire: pairs with the store at the end of mailbox_ask().
		if (atomic_exchange_explicit(&agent_state.mailbox_lock, LOCKED, memory_order_acquire) == UNLOCKED)
			return true;
		agent_wait(&agent_state.mailbox_lock, LOCKED);
	}
	return false;
}

uint64_t mailbox_ask(struct agent_thread *thread, enum request request, uint64_t first, uint64_t second)
{
	if (agent_state.left_alone)
		orphan_plead(thread, request);
	uint64_t start = agent_now();
	if (!lock())
		return 0;
	struct mailbox *mailbox = &agent_control()->mailbox;
	mailbox->request = request;
	mailbox->tid = agent_tid(thread);
	mailbox->guest = thread->guest;
	mailbox->arguments[0] = first;
	mailbox->arguments[1] = second;
	post(mailbox, MAILBOX_REQUEST);
	uint64_t answer = await_answer(mailbox);
	atomic_store_explicit(&agent_state.mailbox_lock, UNLOCKED, memory_order_release);
	agent_wake(&agent_state.mailbox_lock);
	events_note_stall(thread, start, (uint32_t)thread->probe.sp);
	return answer;
}
