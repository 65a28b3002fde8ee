#include "features/why/echoes.h"

#include "features/sched/format.h"

static bool share_delay(const struct paths *paths, const struct explanation *a, const struct explanation *b)
{
	const struct piece *left = explanation_main_piece(paths, a);
	const struct piece *right = explanation_main_piece(paths, b);
	if (!left || !right || left->actor != right->actor || a->causes.items[0].state != b->causes.items[0].state)
		return false;
	return left->start_ns < right->end_ns && right->start_ns < left->end_ns;
}

static bool woke_within(const struct history *history, uint32_t waker, uint32_t woken, uint64_t from_ns, uint64_t to_ns)
{
	const struct actor *actor = &history->actors.items[woken];
	if (actor->spawned_ns >= from_ns && actor->spawned_ns <= to_ns)
		return true;
	for (size_t i = FIRST_ENDING_AFTER(&actor->spells, from_ns); i < actor->spells.count; i++) {
		const struct spell *spell = &actor->spells.items[i];
		if (spell->start_ns > to_ns)
			break;
		if (spell->kind != SPELL_ASLEEP && spell->kind != SPELL_BLOCKED)
			continue;
		struct wake wake = wake_of(history, woken, spell);
		if (wake.waker == waker && wake.time_ns >= from_ns)
			return true;
	}
	return false;
}

static bool wrote_within(const struct history *history, uint32_t actor, uint64_t from_ns, uint64_t to_ns)
{
	const struct transfer *all = history->transfers.items;
	for (size_t i = FIRST_ENDING_AFTER(&history->transfers, from_ns);
	     i < history->transfers.count && all[i].end_ns <= to_ns; i++)
		if (all[i].actor == actor && (all[i].detail & CHANNEL_GIVES))
			return true;
	return false;
}

// The further a call is from the delay, the more of the story it has. But one that always waits, and has neither asked
// the other for anything nor wants its lock, was only idle.
static size_t rank_of(const struct history *history, const struct paths *paths, const struct explanation *explained)
{
	const struct piece *piece = explanation_main_piece(paths, explained);
	const struct hop *first = NULL;
	uint32_t awaited = NO_INDEX;
	size_t length = 0;
	for (uint32_t at = piece ? piece->hop : NO_INDEX; at != NO_INDEX; at = first->before, length++) {
		awaited = first ? first->actor : piece->actor;
		first = &paths->hops.items[at];
	}
	if (!first || !first->spell || !explained->usually_waits || wake_is_by_holders(history, first->spell))
		return length + 1;
	uint64_t from_ns = explained->call.start_ns, to_ns = first->spell->start_ns;
	bool has_asked = wrote_within(history, first->actor, from_ns, to_ns) ||
			 woke_within(history, first->actor, awaited, from_ns, to_ns);
	return has_asked ? length + 1 : 0;
}

// An event loop that always waits, and for once had nothing to do.
static bool is_idle_loop(const struct paths *paths, const struct explanation *explained)
{
	const struct piece *piece = explanation_main_piece(paths, explained);
	bool is_own_wait = piece && piece->hop == NO_INDEX && piece->spell && piece->state != STATE_RUNNABLE;
	return explained->usually_waits && is_own_wait && wake_is_by_poll(piece->spell);
}

void echoes_order(explanation_vec *calls, const struct history *history, const struct paths *paths)
{
	AUTO_VEC explanation_vec leaders = {0};
	AUTO_VEC explanation_vec echoes = {0};
	AUTO_VEC index_vec leader_of_echo = {0};
	VEC_EACH(next, calls) {
		uint32_t at = 0;
		while (at < leaders.count && !share_delay(paths, &leaders.items[at], next))
			at++;
		if (at == leaders.count) {
			VEC_PUSH(&leaders, *next);
			continue;
		}
		struct explanation *leader = &leaders.items[at];
		bool is_as_long = next->causes.items[0].excess_ns >= leader->causes.items[0].excess_ns / 5 * 4;
		bool takes_over = is_as_long && rank_of(history, paths, next) > rank_of(history, paths, leader);
		VEC_PUSH(&echoes, takes_over ? *leader : *next);
		VEC_PUSH(&leader_of_echo, at);
		*leader = takes_over ? *next : *leader;
	}
	calls->count = 0;
	for (int idle = 0; idle < 2; idle++)
		VEC_EACH(leader, &leaders)
			if (is_idle_loop(paths, leader) == idle)
				VEC_PUSH(calls, *leader);
	for (size_t i = 0; i < echoes.count; i++) {
		echoes.items[i].is_echo = true;
		echoes.items[i].leader_id = leaders.items[leader_of_echo.items[i]].call.id;
		VEC_PUSH(calls, echoes.items[i]);
	}
}
