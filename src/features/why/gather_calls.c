#include "features/why/gather_calls.h"

#include "features/locks/format.h"
#include "features/sched/format.h"
#include "features/sched/sleeps.h"

void gather_call_start(struct gatherer *gatherer, const struct event_context *now, uint32_t lock)
{
	struct progress *progress = gatherer_progress(gatherer, now->thread);
	if (progress->awaited_lock)
		gatherer->locks[progress->awaited_lock - 1].waiters--;
	progress->awaited_lock = lock + 1;
	if (progress->awaited_lock)
		gatherer->locks[lock].waiters++;
	progress->is_in_call = now->event->kind == EVENT_SYSCALL;
	progress->call_start_ns = now->time_ns;
	progress->call_stack = trace_stack_in(gatherer->history->trace, now->event->value);
	progress->first_in_call = gatherer_actor(gatherer, now->thread)->spells.count;
}

void gather_call_end(struct gatherer *gatherer, const struct event_context *now)
{
	struct progress *progress = gatherer_progress(gatherer, now->thread);
	if (progress->awaited_lock)
		gatherer->locks[progress->awaited_lock - 1].waiters--;
	progress->awaited_lock = 0;
	progress->is_in_call = false;
	if (!progress->call_stack)
		progress->call_stack = sleeps_late_stack(gatherer->history->trace, now->event);
	if (now->event->detail == SYSCALL_UNCHECKED && progress->call_start_ns)
		gatherer_add_spell(gatherer, now->thread,
				   plain_spell(SPELL_UNCHECKED, progress->call_start_ns, now->time_ns));
}

// Whoever woke it to end it did not end its wait.
void gather_thread_end(struct gatherer *gatherer, uint32_t thread)
{
	const struct progress *progress = gatherer_progress(gatherer, thread);
	struct actor *actor = gatherer_actor(gatherer, thread);
	for (size_t i = progress->first_in_call; progress->is_in_call && i < actor->spells.count; i++) {
		struct spell *spell = &actor->spells.items[i];
		spell->is_cut_short = true;
		spell->other = NO_INDEX;
		spell->waker_name = NULL;
		spell->by_interrupt = false;
	}
}

static uint32_t channel_of(struct gatherer *gatherer, const struct event *event)
{
	struct history *history = gatherer->history;
	if (!event->value)
		return NO_INDEX;
	uint64_t key = hash_mix(hash_mix(0, event->detail & CHANNEL_KIND_MASK), event->value);
	uint32_t channel = map_get(&gatherer->channel_by_key, key);
	if (channel == NO_INDEX) {
		channel = (uint32_t)history->channels.count;
		map_put(&gatherer->channel_by_key, key, channel);
		VEC_PUSH(&history->channels, (index_vec){0});
	}
	return channel;
}

void gather_transfer(struct gatherer *gatherer, const struct event_context *now, uint32_t actor)
{
	struct history *history = gatherer->history;
	struct progress *progress = gatherer_progress(gatherer, now->thread);
	struct actor *thread = gatherer_actor(gatherer, now->thread);
	bool has_failed = now->event->detail & CHANNEL_FAILED;
	for (size_t i = progress->first_in_call; i < thread->spells.count; i++)
		thread->spells.items[i].has_failed = has_failed;
	if (!(now->event->detail & CHANNEL_KIND_MASK) ||
	    !gatherer_keeps(gatherer, progress->call_start_ns, now->time_ns))
		return;

	uint32_t index = (uint32_t)history->transfers.count;
	struct transfer transfer = {
		.key = now->event->value,
		.start_ns = progress->call_start_ns,
		.end_ns = now->time_ns,
		.actor = actor,
		.stack = gatherer_adopt(gatherer, progress->call_stack),
		.next = NO_INDEX,
		.channel = channel_of(gatherer, now->event),
		.detail = (uint8_t)now->event->detail,
	};
	VEC_PUSH(&history->transfers, transfer);
	if (transfer.channel != NO_INDEX && !has_failed)
		VEC_PUSH(&history->channels.items[transfer.channel], index);
	for (size_t i = progress->first_unlinked; i < thread->spells.count; i++) {
		thread->spells.items[i].transfer = index;
		thread->spells.items[i].owns_transfer = i >= progress->first_in_call;
	}
	progress->first_unlinked = progress->first_in_call = thread->spells.count;
	if (progress->last_transfer_plus_one)
		history->transfers.items[progress->last_transfer_plus_one - 1].next = index;
	progress->last_transfer_plus_one = gatherer_progress(gatherer, actor)->last_transfer_plus_one = index + 1;
}

static int compare_transfers(const void *a, const void *b, void *transfers)
{
	const struct transfer *all = transfers;
	uint32_t left = *(const uint32_t *)a, right = *(const uint32_t *)b;
	return all[left].start_ns != all[right].start_ns ? COMPARE(all[left].start_ns, all[right].start_ns)
							 : COMPARE(left, right);
}

void gather_order_channels(struct history *history)
{
	VEC_EACH(channel, &history->channels)
		if (channel->count)
			qsort_r(channel->items, channel->count, sizeof(uint32_t), compare_transfers,
				history->transfers.items);
}
