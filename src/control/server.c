#include "control/server.h"

#include "base/parallel.h"
#include "control/mailbox.h"
#include <linux/futex.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>

static void set_state(struct process *process, enum server_state state)
{
	atomic_store(&process->server_state, state);
	futex_wake_all(&process->server_state);
}

static void await_change(struct process *process, enum server_state from)
{
	while (atomic_load(&process->server_state) == from)
		futex_wait(&process->server_state, from, MAILBOX_POLL_NS);
}

static void *run(void *argument)
{
	struct process *process = argument;
	_Atomic uint32_t *lifeline = &process->pool->control->recorder;
	// The kernel marks every futex on this list when the thread dies, however it dies. The list itself stays in our
	// own memory, where the program cannot touch it.
	struct robust_list entry;
	struct robust_list_head list = {.list = {&entry},
					.futex_offset = (long)((uintptr_t)lifeline - (uintptr_t)&entry)};
	entry.next = &list.list;
	syscall(SYS_set_robust_list, &list, sizeof(list));
	atomic_store(lifeline, (uint32_t)gettid());
	set_state(process, SERVER_READY);
	await_change(process, SERVER_READY);
	if (atomic_load(&process->server_state) == SERVER_RELEASED)
		process->session->serve(process);
	atomic_store(lifeline, 0);
	syscall(SYS_set_robust_list, NULL, sizeof(list));
	int wake_fd = process->session->wake_fd;
	set_state(process, SERVER_FINISHED);
	eventfd_write(wake_fd, 1);
	return NULL;
}

struct error *server_start(struct process *process)
{
	TRY(thread_start(&process->server, run, process));
	process->has_server = true;
	await_change(process, SERVER_STARTING);
	return NULL;
}

void server_release(struct process *process, bool keep)
{
	set_state(process, keep ? SERVER_RELEASED : SERVER_ABANDONED);
}

void server_nudge(struct process *process)
{
	futex_wake_all(&mailbox_of(process)->state);
}
