#include "features/watch/turns.h"

#include "arch/machine.h"

enum site_kind {
	SITE_NONE,
	SITE_WRITE,
	SITE_ALWAYS_IDLE,
	SITE_POLL,
	SITE_RECEIVE,
	SITE_READ, // which may be of a file
	SITE_FUTEX,
};

enum {
	HABIT = 3,             // calls
	RARE_ONE_IN = 16,      // of those of the thread's commonest site
	BLOCKING_ONE_IN = 8,   // of a site's calls
	MOST_CALLS = 1U << 12, // of one site. Then all counts are halved, so that habits can change
};

static const uint64_t LONG_SLEEP_NS = 20 * NS_PER_MS;

void turns_deinit(struct turns *turns)
{
	VEC_FREE(&turns->lulls);
}

static enum site_kind kind_of(uint32_t number, bool is_for_work)
{
	switch (number) {
	case __NR_write:
	case __NR_writev:
	case __NR_sendto:
	case __NR_sendmsg:
	case __NR_sendmmsg:
		return SITE_WRITE;
	case __NR_accept:
	case __NR_accept4:
	case __NR_rt_sigsuspend:
	case __NR_rt_sigtimedwait:
		return SITE_ALWAYS_IDLE;
	case __NR_ppoll:
	case __NR_pselect6:
	case __NR_epoll_pwait:
	case __NR_epoll_pwait2:
	case __NR_io_uring_enter:
		return SITE_POLL;
	case __NR_recvfrom:
	case __NR_recvmsg:
	case __NR_recvmmsg:
	case __NR_msgrcv:
	case __NR_mq_timedreceive:
		return SITE_RECEIVE;
	case __NR_read:
	case __NR_readv:
		return SITE_READ;
	case __NR_futex:
		return is_for_work ? SITE_FUTEX : SITE_NONE;
	default:
		return machine_syscall_is_old_poll(number) ? SITE_POLL : SITE_NONE;
	}
}

// A new one takes the place of the rarest.
static struct wait_site *obtain_site(struct turns *turns, uint32_t sp, enum site_kind kind)
{
	struct wait_site *rarest = turns->sites;
	for (struct wait_site *site = turns->sites; site < turns->sites + ARRAY_SIZE(turns->sites); site++) {
		if (site->sp == sp && site->kind == kind)
			return site;
		rarest = site->calls < rarest->calls ? site : rarest;
	}
	*rarest = (struct wait_site){.sp = sp, .kind = kind};
	return rarest;
}

static void count_call(struct turns *turns, struct wait_site *site)
{
	if (++site->calls < MOST_CALLS)
		return;
	for (size_t i = 0; i < ARRAY_SIZE(turns->sites); i++) {
		turns->sites[i].calls /= 2;
		turns->sites[i].sleeps /= 2;
		turns->sites[i].long_sleeps /= 2;
	}
}

// A busy server's poll may never sleep. Its reads never do.
static bool is_for_waiting(const struct wait_site *site)
{
	return site->calls >= HABIT && (site->kind == SITE_POLL || site->sleeps * BLOCKING_ONE_IN >= site->calls);
}

// A thread that hands its work to others waits for them far more often than for its own input.
static bool may_be_input(const struct wait_site *site)
{
	bool is_usually_answered = site->calls >= RARE_ONE_IN && site->long_sleeps * BLOCKING_ONE_IN < site->calls;
	return (site->kind == SITE_READ || site->kind == SITE_RECEIVE) && !is_usually_answered;
}

static bool has_habit_further_out(const struct turns *turns, const struct wait_site *site)
{
	const struct wait_site *end = turns->sites + ARRAY_SIZE(turns->sites);
	for (const struct wait_site *other = turns->sites; other < end; other++) {
		bool is_further_out = (int32_t)(other->sp - site->sp) > 0;
		if (other->kind == SITE_FUTEX && may_be_input(site))
			continue;
		if (is_further_out && is_for_waiting(other) && other->calls * RARE_ONE_IN >= site->calls)
			return true;
	}
	return false;
}

static void end_lull(struct turns *turns, uint64_t time_ns)
{
	if (turns->lulls.count && VEC_LAST(&turns->lulls).span.to_ns == UINT64_MAX)
		VEC_LAST(&turns->lulls).span.to_ns = time_ns;
}

void turns_begin_syscall(struct turns *turns, uint32_t number, uint32_t sp, bool is_for_work, uint64_t time_ns)
{
	enum site_kind kind = kind_of(number, is_for_work);
	end_lull(turns, time_ns);
	turns->open_site = NULL;
	if (kind == SITE_WRITE)
		turns->wrote_ns = time_ns;
	if (kind <= SITE_WRITE)
		return;
	struct wait_site *site = turns->open_site = obtain_site(turns, sp, kind);
	turns->opened_ns = time_ns;
	count_call(turns, site);
	bool is_of_file = kind == SITE_READ && site->calls > HABIT && !site->sleeps;
	if (kind != SITE_ALWAYS_IDLE && (is_of_file || has_habit_further_out(turns, site)))
		return;
	bool may_be_answer = kind == SITE_RECEIVE || kind == SITE_READ;
	VEC_PUSH(&turns->lulls, (struct lull){{time_ns, UINT64_MAX}, .asked_ns = may_be_answer ? turns->wrote_ns : 0});
}

void turns_end_syscall(struct turns *turns, uint64_t time_ns, bool has_slept)
{
	if (turns->open_site) {
		turns->open_site->sleeps += has_slept;
		turns->open_site->long_sleeps += time_ns >= turns->opened_ns + LONG_SLEEP_NS;
	}
	turns->open_site = NULL;
	end_lull(turns, time_ns);
}

static bool pass_lull(struct turns *turns, struct lull lull, uint64_t long_ns)
{
	struct time_span turn = {turns->last.span.to_ns, lull.span.from_ns};
	turns->before_last_ns = turns->last.span.to_ns;
	turns->last = lull;
	turns->count++;
	if (span_length_ns(turn) < long_ns)
		return false;
	memmove(turns->long_turns + 1, turns->long_turns, sizeof(turns->long_turns) - sizeof(*turns->long_turns));
	turns->long_turns[0] = turn;
	turns->long_count++;
	return true;
}

bool turns_pass(struct turns *turns, uint64_t time_ns, uint64_t long_ns)
{
	while (turns->passed < turns->lulls.count && turns->lulls.items[turns->passed].span.to_ns <= time_ns)
		if (pass_lull(turns, turns->lulls.items[turns->passed++], long_ns))
			return true;
	if (turns->passed && turns->passed + 1 >= turns->lulls.count) {
		turns->lulls.items[0] = VEC_LAST(&turns->lulls);
		turns->lulls.count -= turns->passed;
		turns->passed = 0;
	}
	return false;
}

struct time_span turns_current(const struct turns *turns, uint64_t time_ns)
{
	bool has_next = turns->passed < turns->lulls.count;
	return (struct time_span){turns->last.span.to_ns,
				  has_next ? MIN(turns->lulls.items[turns->passed].span.from_ns, time_ns) : time_ns};
}

bool turns_has_lull(const struct turns *turns, struct time_span call)
{
	bool is_its_only = turns->before_last_ns <= call.from_ns;
	bool is_answer = is_its_only && turns->last.asked_ns >= call.from_ns;
	return turns->count && turns->last.span.from_ns >= call.from_ns && !is_answer;
}

static struct time_span overlap(struct time_span a, struct time_span b)
{
	return (struct time_span){MAX(a.from_ns, b.from_ns), MIN(a.to_ns, b.to_ns)};
}

struct time_span turns_longest_within(const struct turns *turns, struct time_span call)
{
	struct time_span longest = overlap(turns_current(turns, call.to_ns), call);
	for (size_t i = 0; i < ARRAY_SIZE(turns->long_turns); i++) {
		struct time_span part = overlap(turns->long_turns[i], call);
		longest = span_length_ns(part) > span_length_ns(longest) ? part : longest;
	}
	return longest;
}
