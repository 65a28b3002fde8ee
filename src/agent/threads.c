#include "agent/threads.h"

#include <linux/mman.h>
#include <linux/sched.h>

#include "agent/counters.h"
#include "agent/events.h"
#include "agent/handlers.h"
#include "agent/mailbox.h"
#include "agent/names.h"
#include "agent/orphan.h"

static struct agent_thread *add_area(const struct agent_thread *parent)
{
	long address = machine_syscall(__NR_mmap, 0, PROBE_AREA_SIZE, PROT_READ | PROT_WRITE,
				       MAP_PRIVATE | MAP_ANONYMOUS, (uint64_t)-1, 0);
	if (address < 0)
		return NULL;
	struct agent_thread *thread = (struct agent_thread *)address;
	agent_thread_init(thread, (uint64_t)address, parent->probe.gate, parent->probe.claims, parent->probe.handlers);
	thread->next = (uint64_t)agent_first_thread();
	while (!atomic_compare_exchange_weak(&agent_state.threads, &thread->next, (uint64_t)address))
		continue;
	return thread;
}

static struct agent_thread *threads_acquire(const struct agent_thread *parent)
{
	for (struct agent_thread *thread = agent_first_thread(); thread; thread = (struct agent_thread *)thread->next)
		// Acquire: pairs with release() and gate_exit_thread().
		if (!atomic_load_explicit(&thread->in_use, memory_order_relaxed) &&
		    !atomic_exchange_explicit(&thread->in_use, 1, memory_order_acquire))
			return thread;
	return add_area(parent);
}

static void release(struct agent_thread *thread)
{
	atomic_store_explicit(&thread->in_use, 0, memory_order_release);
}

// Without the recorder that patched it, code is restored from its file.
static bool can_be_restored_alone(void)
{
	uint32_t index = 0;
	for (const struct stub_area_entry *area = agent_next_area(&index); area; area = agent_next_area(&index))
		if (area->foreign_changes)
			return false;
	return !agent_state.has_moved_code;
}

// Returns a ticket, or SPAWN_LEFT_ALONE, or 0.
static uint64_t announce_spawn(struct agent_thread *thread, uint64_t clone_flags)
{
	if (!agent_has_recorder())
		return 0;
	struct pool_control *control = agent_control();
	bool is_fork = !(clone_flags & CLONE_VM);
	bool must_be_followed = is_fork ? !can_be_restored_alone() : !(clone_flags & CLONE_VFORK);
	bool is_left = thread->is_unseen || atomic_load(is_fork ? &control->leaves_forks : &control->leaves_vforks);
	uint64_t answer = is_left && !must_be_followed
				  ? SPAWN_LEFT_ALONE
				  : mailbox_ask(thread, REQUEST_SPAWN, clone_flags, must_be_followed);
	if (answer == SPAWN_LEFT_ALONE)
		atomic_fetch_add(&control->left_processes, 1);
	return answer;
}

struct agent_thread *threads_prepare_child(struct agent_thread *thread, uint64_t clone_flags)
{
	struct agent_thread *child = threads_acquire(thread);
	if (!child)
		return NULL;
	child->tid = child->stream = child->sequence = 0;
	child->lost = child->hidden_cursor = child->ticket = 0;
	child->discarding = child->place_unknown = false;
	child->stack_start = child->stack_end = 0;
	__builtin_memset(child->features, 0, sizeof(child->features));
	counters_forget(child);
	child->clone_flags = clone_flags;
	// A thread may be gone, and its area reused, by the time its parent runs again. These two cannot be.
	child->borrowed = !(clone_flags & CLONE_VM) || (clone_flags & CLONE_VFORK);
	thread->child_is_borrowed = child->borrowed;
	child->guest = thread->guest;
	child->is_unseen = thread->is_unseen;
	child->probe.handlers = thread->probe.handlers;
	if (!(clone_flags & CLONE_SIGHAND))
		handlers_move(child, &child->own_handlers);
	if (clone_flags & CLONE_THREAD)
		return child;
	if (!child->borrowed)
		agent_state.may_share_memory = true;
	uint64_t answer = announce_spawn(thread, clone_flags);
	child->is_unseen = answer == SPAWN_LEFT_ALONE;
	child->ticket = child->is_unseen ? 0 : answer;
	child->guest = clone_flags & CLONE_VM ? (uint32_t)child->ticket : 0;
	if (child->ticket)
		events_write(thread, WORD(WORD_NOTE, NOTE_SPAWN), (uint32_t)thread->probe.sp, &child->ticket);
	return child;
}

void threads_child_created(struct agent_thread *thread, struct agent_thread *child, bool succeeded)
{
	if (succeeded && !thread->child_is_borrowed)
		return;
	counters_release(child);
	events_close(child);
	release(child);
}

// The other threads did not come along, and their locks and blocks are not ours.
static void begin_process(struct agent_thread *thread)
{
	for (struct agent_thread *other = agent_first_thread(); other; other = (struct agent_thread *)other->next)
		if (other != thread)
			release(other);
	handlers_move(thread, &agent_state.handlers);
	thread->borrowed = thread->is_unseen = false;
	thread->probe.is_barred = false;
	atomic_store(&agent_state.mailbox_lock, 0);
	for (size_t i = 0; i < ARRAY_SIZE(agent_state.touched); i++)
		atomic_store_explicit(&agent_state.touched[i], 0, memory_order_relaxed);
	if (!agent_state.adopted)
		orphan_begin(thread);
	agent_state.adopted = agent_state.may_share_memory = false;
}

void threads_begin_child(struct agent_thread *thread)
{
	if (!(thread->clone_flags & CLONE_VM))
		begin_process(thread);
	// The recorder may look for it here, even if it never writes an event.
	agent_tid(thread);
	if (thread->ticket)
		events_write(thread, WORD(WORD_NOTE, NOTE_BORN), (uint32_t)thread->probe.sp, &thread->ticket);
	else if (agent_state.settings.follows_switches)
		events_reserve(thread, (uint32_t)thread->probe.sp, 0);
}

bool threads_finish(struct agent_thread *thread)
{
	names_note_own(thread);
	counters_release(thread);
	events_close(thread);
	return !thread->borrowed;
}
