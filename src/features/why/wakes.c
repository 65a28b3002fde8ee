#include "features/why/wakes.h"

#include "features/locks/records.h"
#include "features/sched/format.h"

enum {
	// After a poll, a program soon turns to what was ready.
	TRANSFERS_AFTER_POLL = 16,
	// On a busy channel, so many are looked at for the one that ended a wait.
	MOST_TRANSFERS_SEARCHED = 256,
	TELLING_FRAMES = 6,
};

const char *state_name(enum state state)
{
	static const char *const names[STATE_COUNT] = {
		[STATE_RUNNING] = "running",     [STATE_RUNNABLE] = "runnable",
		[STATE_SLEEPING] = "sleeping",   [STATE_DISK] = "disk",
		[STATE_NETWORK] = "network",     [STATE_FAULTS] = "faults",
		[STATE_THROTTLED] = "throttled", [STATE_GC] = "gc",
		[STATE_UNKNOWN] = "unknown",
	};
	return names[state];
}

// `words` has a space before and after each.
static bool is_among(const char *word, const char *words)
{
	size_t length = word ? strlen(word) : 0;
	for (const char *at = words; length && (at = strstr(at + 1, word));)
		if (at[-1] == ' ' && at[length] == ' ')
			return true;
	return false;
}

static const char TIMED_SLEEPS[] = " nanosleep clock_nanosleep ";
static const char POLLS[] = " poll ppoll select pselect6 epoll_wait epoll_pwait epoll_pwait2 ";
static const char TIMED_WAITS[] = " futex futex_waitv semtimedop rt_sigtimedwait rt_sigsuspend pause ";
static const char NETWORK_CALLS[] = " accept accept4 connect ";
static const char SOCKET_CALLS[] = " recvfrom recvmsg recvmmsg sendto sendmsg sendmmsg ";
static const char DISK_CALLS[] = " fsync fdatasync sync syncfs msync sync_file_range pread64 pwrite64 preadv pwritev "
				 "fallocate ftruncate readahead io_getevents getdents64 stat lstat newfstatat statx "
				 "rename renameat renameat2 unlink unlinkat mkdir mkdirat ";
// These may also wait for a pipe or a terminal.
static const char OPENING_CALLS[] = " open openat openat2 creat ";

static enum channel_kind kind_of(const struct transfer *transfer)
{
	return transfer->detail & CHANNEL_KIND_MASK;
}

static const char *channel_name(const struct transfer *transfer)
{
	static const char *const names[CHANNEL_KIND_COUNT] = {
		[CHANNEL_PIPE] = "a pipe",
		[CHANNEL_COUNTER] = "an eventfd",
		[CHANNEL_UNIX] = "a Unix socket",
		[CHANNEL_NETWORK] = "a socket",
	};
	return kind_of(transfer) < CHANNEL_KIND_COUNT ? names[kind_of(transfer)] : NULL;
}

static struct wake end_of_chain(enum state state, const struct spell *spell)
{
	return (struct wake){.waker = NO_INDEX, .state = state, .time_ns = MIN(spell->woken_ns, spell->end_ns)};
}

static struct wake woken_by(const struct spell *spell, uint32_t waker, uint32_t stack, uint64_t time_ns)
{
	time_ns = spell->woken_ns == TIME_UNKNOWN ? time_ns : spell->woken_ns;
	return (struct wake){
		.waker = waker, .stack = stack, .time_ns = MIN(MAX(time_ns, spell->start_ns), spell->end_ns)};
}

// The transfer from the other side that let this one go on, or NULL. Of those since another took its turn, the first
// ended the wait; if its actor made more, the last of those did.
static const struct transfer *find_partner(const struct history *history, const struct transfer *own,
					   const struct spell *spell)
{
	if (own->channel == NO_INDEX)
		return NULL;
	const index_vec *channel = &history->channels.items[own->channel];
	const struct transfer *all = history->transfers.items;
	size_t low = 0;
	for (size_t high = channel->count; low < high;) {
		size_t middle = low + (high - low) / 2;
		if (all[channel->items[middle]].start_ns <= spell->end_ns)
			low = middle + 1;
		else
			high = middle;
	}
	const struct transfer *found = NULL;
	for (size_t at = low; at-- > 0 && low - at <= MOST_TRANSFERS_SEARCHED;) {
		const struct transfer *other = &all[channel->items[at]];
		bool is_opposite = (other->detail ^ own->detail) & CHANNEL_GIVES;
		if (other->actor == own->actor || other->end_ns < spell->start_ns)
			continue;
		if (!is_opposite && found && other->end_ns < found->start_ns)
			break;
		if (is_opposite && (!found || found->actor != other->actor))
			found = other;
	}
	return found;
}

// A thread that was asleep when its process ended had no part in that. Of the others, the last counts.
static uint64_t part_in_end(const struct actor *thread)
{
	const struct spell *last = thread->spells.count ? &VEC_LAST(&thread->spells) : NULL;
	return last && last->is_cut_short ? 0 : thread->ended_ns;
}

// The thread that ended the thread or process with that id, or NO_INDEX.
static uint32_t find_ended(const struct history *history, uint64_t wanted, const struct spell *spell)
{
	const struct thread_with_id *all = history->threads_by_id.items;
	uint32_t found = NO_INDEX;
	for (size_t at = COUNT_UP_TO(all, history->threads_by_id.count, id, wanted);
	     at-- > 0 && all[at].id == wanted;) {
		const struct actor *thread = &history->actors.items[all[at].thread];
		bool is_better = found == NO_INDEX || part_in_end(thread) > part_in_end(&history->actors.items[found]);
		if (is_better && thread->born_ns <= spell->end_ns)
			found = all[at].thread;
	}
	return found;
}

static struct wake wake_by_transfer(const struct history *history, const struct transfer *own,
				    const struct spell *spell)
{
	struct wake wake = end_of_chain(STATE_UNKNOWN, spell);
	const struct transfer *partner = find_partner(history, own, spell);
	uint32_t ended = kind_of(own) == CHANNEL_END ? find_ended(history, own->key, spell) : NO_INDEX;
	uint64_t ended_ns = ended == NO_INDEX ? 0 : history->actors.items[ended].ended_ns;
	if (ended != NO_INDEX)
		wake = woken_by(spell, history_tenant_at(history, ended, ended_ns - 1), 0, ended_ns);
	else if (partner)
		wake = woken_by(spell, partner->actor, partner->stack,
				partner->start_ns < spell->start_ns ? partner->end_ns : partner->start_ns);
	else if (kind_of(own) == CHANNEL_NETWORK)
		wake.state = STATE_NETWORK;
	else if (kind_of(own) == CHANNEL_FILE)
		wake.state = STATE_DISK;
	else if (kind_of(own) == CHANNEL_COUNTER) // it may be a timer's descriptor, or a signal's
		return end_of_chain(spell->by_interrupt ? STATE_SLEEPING : STATE_UNKNOWN, spell);
	wake.channel = channel_name(own);
	return wake;
}

// Only the transfers before the thread's next sleep say what the poll found. The earliest wake among them ended it.
static struct wake wake_of_poll(const struct history *history, uint32_t actor, const struct spell *spell)
{
	const struct actor *thread = &history->actors.items[actor];
	const struct spell *next = spell + 1;
	const struct spell *end = thread->spells.items + thread->spells.count;
	while (next < end && next - spell < TRANSFERS_AFTER_POLL && next->kind != SPELL_ASLEEP)
		next++;
	uint64_t limit_ns = next < end ? next->start_ns : UINT64_MAX;
	struct wake best = end_of_chain(STATE_UNKNOWN, spell);
	uint32_t at = spell->transfer;
	for (unsigned i = 0; i < TRANSFERS_AFTER_POLL && at != NO_INDEX; i++, at = history->transfers.items[at].next) {
		const struct transfer *own = &history->transfers.items[at];
		bool can_be_polled = kind_of(own) != CHANNEL_FILE && kind_of(own) < CHANNEL_FUTEX;
		// What it reads after it has answered may have come for another reason.
		bool is_answer = i && (own->detail & CHANNEL_GIVES);
		if (own->end_ns > limit_ns || (is_answer && can_be_polled))
			break;
		if (!can_be_polled || (own->detail & CHANNEL_FAILED))
			continue;
		struct wake wake = wake_by_transfer(history, own, spell);
		bool is_earlier = wake.waker != NO_INDEX && (best.waker == NO_INDEX || wake.time_ns < best.time_ns);
		if (is_earlier || (best.waker == NO_INDEX && best.state == STATE_UNKNOWN))
			best = wake;
	}
	return best;
}

static enum state state_of_call(const struct spell *spell)
{
	const char *call = spell->reason;
	if (is_among(call, DISK_CALLS) || (spell->by_interrupt && is_among(call, OPENING_CALLS)))
		return STATE_DISK;
	if (is_among(call, NETWORK_CALLS) || (spell->by_interrupt && is_among(call, SOCKET_CALLS)))
		return STATE_NETWORK;
	bool is_timed_out =
		spell->has_failed && !spell->waker_name && (is_among(call, POLLS) || is_among(call, TIMED_WAITS));
	return is_timed_out || (spell->by_interrupt && is_among(call, TIMED_WAITS)) ? STATE_SLEEPING : STATE_UNKNOWN;
}

static struct wake wake_by_calls(const struct history *history, uint32_t actor, const struct spell *spell)
{
	if (spell->owns_transfer && !spell->has_failed)
		return wake_by_transfer(history, &history->transfers.items[spell->transfer], spell);
	if (is_among(spell->reason, POLLS) && !spell->has_failed)
		return wake_of_poll(history, actor, spell);
	bool is_on_network =
		spell->owns_transfer && kind_of(&history->transfers.items[spell->transfer]) == CHANNEL_NETWORK;
	return end_of_chain(is_on_network ? STATE_NETWORK : state_of_call(spell), spell);
}

static struct wake wake_of_thread(const struct history *history, uint32_t actor, const struct spell *spell)
{
	if (spell->is_fault)
		return end_of_chain(STATE_FAULTS, spell);
	if (is_among(spell->reason, TIMED_SLEEPS))
		return end_of_chain(STATE_SLEEPING, spell);
	struct wake wake = wake_by_calls(history, actor, spell);
	// Without the kernel's word, a wake of the same futex may have been for another, and this one's time ran out.
	bool is_sure = history->trace->start.kernel == KERNEL_BPF || !spell->has_failed;
	if (spell->other == NO_INDEX || spell->other == actor || !is_sure)
		return wake;
	// The kernel names whichever of a process's threads was the last to go.
	bool is_at_end = spell->owns_transfer && kind_of(&history->transfers.items[spell->transfer]) == CHANNEL_END;
	if (is_at_end && wake.waker != NO_INDEX)
		return wake;
	// The network's stack does one sender's work in whichever thread is at hand.
	if (wake.state == STATE_NETWORK && wake.waker == NO_INDEX && history->transfers.count)
		return wake;
	uint32_t waker = history_tenant_at(history, spell->other, spell->signalled_ns);
	struct wake named = woken_by(spell, waker, spell->waker_stack, spell->signalled_ns);
	named.channel = spell->owns_transfer || wake.waker == waker ? wake.channel : NULL;
	return named;
}

static bool is_collectors(const char *reason)
{
	return strstr(reason, "GC") || strstr(reason, "garbage") || !strcmp(reason, "preempted") ||
	       !strcmp(reason, "stopping the world");
}

static uint32_t stack_of_release(const struct history *history, const struct spell *spell)
{
	if (spell->lock == NO_INDEX)
		return 0;
	const handoff_vec *handoffs = &history->handoffs.items[spell->lock];
	size_t before = COUNT_UP_TO(handoffs->items, handoffs->count, time_ns, spell->end_ns);
	return before && handoffs->items[before - 1].actor == spell->other ? handoffs->items[before - 1].stack : 0;
}

// Any task may run the timers and the poller, so whoever does is not the cause.
static struct wake wake_of_task(const struct history *history, const struct spell *spell)
{
	const char *reason = spell->reason ? spell->reason : "";
	if (is_collectors(reason))
		return end_of_chain(STATE_GC, spell);
	if (!strcmp(reason, "sleep"))
		return end_of_chain(STATE_SLEEPING, spell);
	if (!strcmp(reason, "IO wait")) {
		const struct transfer *tried =
			spell->transfer == NO_INDEX ? NULL : &history->transfers.items[spell->transfer];
		if (!tried || !(tried->detail & CHANNEL_FAILED))
			return end_of_chain(STATE_NETWORK, spell);
		return wake_by_transfer(history, tried, spell);
	}
	if (spell->other != NO_INDEX)
		return woken_by(spell, spell->other, stack_of_release(history, spell), spell->end_ns);
	// Only a timer sends from outside any task.
	bool is_on_channel = !strcmp(reason, "select") || !strcmp(reason, "chan receive");
	bool has_ended = spell->end_ns < history->trace->end.duration_ns;
	return end_of_chain(is_on_channel && has_ended ? STATE_SLEEPING : STATE_UNKNOWN, spell);
}

struct wake wake_of(const struct history *history, uint32_t actor, const struct spell *spell)
{
	return spell->kind == SPELL_BLOCKED ? wake_of_task(history, spell) : wake_of_thread(history, actor, spell);
}

// Only the functions that wait on a bare futex can tell that it is a lock.
static bool is_in_lock_function(const struct history *history, uint32_t stack)
{
	for (unsigned i = 0; stack && i < TELLING_FRAMES; i++) {
		const struct trace_frame *frame = stack_table_top(&history->stacks, stack);
		const char *name =
			frame->function == NO_INDEX ? "" : trace_function_name(history->trace, frame->function);
		if (strstr(name, "Condvar"))
			return false;
		if (strstr(name, "Mutex") || strstr(name, "RwLock"))
			return true;
		stack = frame->caller;
	}
	return false;
}

bool wake_is_by_poll(const struct spell *spell)
{
	return spell->kind == SPELL_ASLEEP && is_among(spell->reason, POLLS);
}

bool wake_is_by_holders(const struct history *history, const struct spell *spell)
{
	if (spell->lock == NO_INDEX)
		return false;
	switch (trace_lock_kind(history->trace, spell->lock)) {
	case LOCK_MUTEX:
	case LOCK_RWLOCK:
	case LOCK_LIBC:
	case LOCK_GIL:
	case LOCK_TASK_MUTEX:
	case LOCK_TASK_RWLOCK:
		return true;
	case LOCK_FUTEX:
		return is_in_lock_function(history, spell->stack);
	default:
		return false;
	}
}

enum state state_of_waiting_in(const char *reason)
{
	if (!reason)
		return STATE_SLEEPING;
	if (is_among(reason, DISK_CALLS))
		return STATE_DISK;
	if (is_among(reason, NETWORK_CALLS) || is_among(reason, SOCKET_CALLS) || !strcmp(reason, "IO wait"))
		return STATE_NETWORK;
	bool is_idle_worker =
		strstr(reason, "idle") || !strcmp(reason, "GC sweep wait") || !strcmp(reason, "GC scavenge wait");
	return is_collectors(reason) && !is_idle_worker ? STATE_GC : STATE_SLEEPING;
}
