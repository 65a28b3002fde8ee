#include "features/why/stretch.h"

#include "model/plain_steps.h"

// Samples are about so far apart anyway. A path leaves a thread for less than that each time that its waiter looks up.
static const uint64_t NEAR_NS = 2 * NS_PER_MS;

struct watched_actor {
	size_t first_slot, end_slot;
	size_t next_slot; // the first that ends after `last_ns`
	uint64_t last_ns; // of its latest entry or exit
};

// What was last looked up for a stack, which is mostly what is wanted next.
struct shortcut {
	uint32_t function, callee; // the second is a stack, or 0
	uint32_t tally;            // plus one
};

struct reader {
	struct call_visitor visitor;
	struct stretch *stretch;
	VEC(struct watched_actor) watched;
	struct map watched_by_actor, tally_by_key, sighting_by_key;
	VEC(struct shortcut) shortcuts;
	struct watched_actor *current; // during a run of ordinary events
	uint32_t stack, depth;         // that one's, during a run of plain calls
};

static struct slot_tally *find_tally(struct reader *reader, size_t slot, uint32_t stack)
{
	struct stretch *stretch = reader->stretch;
	uint64_t key = (uint64_t)slot << 32 | stack;
	uint32_t index = map_get(&reader->tally_by_key, key);
	if (index == NO_INDEX) {
		index = (uint32_t)stretch->tallies.count;
		map_put(&reader->tally_by_key, key, index);
		VEC_PUSH(&stretch->tallies, (struct slot_tally){.stack = stack,
								.slot = (uint32_t)slot,
								.earlier = stretch->slots[slot].last_tally});
		stretch->slots[slot].last_tally = index + 1;
	}
	reader->shortcuts.items[stack].tally = index + 1;
	return &stretch->tallies.items[index];
}

ALWAYS_INLINE struct slot_tally *tally_of(struct reader *reader, size_t slot, uint32_t stack)
{
	uint32_t last = reader->shortcuts.items[stack].tally;
	struct slot_tally *tallies = reader->stretch->tallies.items;
	return LIKELY(last && tallies[last - 1].slot == slot) ? &tallies[last - 1] : find_tally(reader, slot, stack);
}

ALWAYS_INLINE uint32_t push(struct reader *reader, uint32_t stack, uint32_t function)
{
	if (LIKELY(reader->shortcuts.items[stack].function == function && reader->shortcuts.items[stack].callee))
		return reader->shortcuts.items[stack].callee;
	uint32_t callee = stack_table_push(&reader->stretch->stacks, stack, function);
	VEC_EXTEND_TO(&reader->shortcuts, (size_t)callee + 1);
	reader->shortcuts.items[stack].function = function;
	return reader->shortcuts.items[stack].callee = callee;
}

// NULL unless it has slots.
static struct watched_actor *find_watched(const struct reader *reader, uint32_t thread, struct task task)
{
	const struct history *history = reader->stretch->history;
	uint32_t actor = history_find_actor(history, trace_process_of(history->trace, thread), task);
	uint32_t index = map_get(&reader->watched_by_actor, actor);
	return index == NO_INDEX ? NULL : &reader->watched.items[index];
}

static inline uint32_t stack_of_tag(uint32_t tag)
{
	return tag == NO_INDEX ? 0 : tag;
}

// The actor has had that stack since its last entry or exit.
ALWAYS_INLINE void charge(struct reader *reader, struct watched_actor *actor, uint32_t stack, uint64_t until_ns)
{
	for (; actor->next_slot < actor->end_slot; actor->next_slot++) {
		const struct time_slot *slot = &reader->stretch->slots[actor->next_slot];
		uint64_t from_ns = MAX(slot->start_ns, actor->last_ns), to_ns = MIN(slot->end_ns, until_ns);
		if (from_ns < to_ns)
			tally_of(reader, actor->next_slot, stack)->ns += to_ns - from_ns;
		if (LIKELY(slot->end_ns > until_ns))
			break;
	}
	actor->last_ns = MAX(actor->last_ns, until_ns);
}

ALWAYS_INLINE uint32_t enter_current(struct call_visitor *visitor, const struct call *call)
{
	struct reader *reader = (struct reader *)visitor;
	charge(reader, reader->current, stack_of_tag(call->caller_tag), call->time_ns);
	return push(reader, stack_of_tag(call->caller_tag), call->function);
}

ALWAYS_INLINE void leave_current(struct call_visitor *visitor, const struct call *call)
{
	struct reader *reader = (struct reader *)visitor;
	charge(reader, reader->current, stack_of_tag(call->tag), call->time_ns);
}

static uint32_t enter(struct call_visitor *visitor, const struct call *call)
{
	struct reader *reader = (struct reader *)visitor;
	reader->current = find_watched(reader, call->thread, call->task);
	return reader->current ? enter_current(visitor, call) : 0;
}

static void leave(struct call_visitor *visitor, const struct call *call)
{
	struct reader *reader = (struct reader *)visitor;
	reader->current = find_watched(reader, call->thread, call->task);
	if (reader->current)
		leave_current(visitor, call);
}

ALWAYS_INLINE uint32_t enter_unwatched(struct call_visitor *visitor, const struct call *call)
{
	(void)visitor;
	(void)call;
	return 0;
}

ALWAYS_INLINE void enter_plain(struct call_visitor *visitor, struct open_call *frame, size_t position)
{
	(void)position;
	struct reader *reader = (struct reader *)visitor;
	charge(reader, reader->current, reader->stack, frame->start_ns);
	frame->tag = reader->stack = push(reader, reader->stack, frame->function);
	frame->depth = ++reader->depth;
}

ALWAYS_INLINE void leave_plain(struct call_visitor *visitor, const struct call *call)
{
	struct reader *reader = (struct reader *)visitor;
	charge(reader, reader->current, reader->stack, call->time_ns);
	reader->stack = stack_table_top(&reader->stretch->stacks, reader->stack)->caller;
	reader->depth--;
}

__attribute__((noinline)) static void run_plainly(struct walk *walk, struct thread_state *thread,
						  const struct event_chunk *chunk, struct event_run *run)
{
	struct reader *reader = (struct reader *)walk->visitor;
	reader->stack = stack_of_tag(VEC_LAST(&thread->stack->calls).tag);
	reader->depth = VEC_LAST(&thread->stack->calls).depth;
	step_plainly(walk, thread, chunk, run, (struct plain_callbacks){.opened = enter_plain, .leave = leave_plain});
}

static void run_ordinary(struct walk *walk, struct thread_state *thread, const struct event_chunk *chunk,
			 struct event_run *run)
{
	struct reader *reader = (struct reader *)walk->visitor;
	reader->current = find_watched(reader, thread->index, task_on_thread(thread->index, thread->task_id));
	if (reader->current && plain_steps_suit(walk, thread))
		run_plainly(walk, thread, chunk, run);
	else if (reader->current)
		step_ordinary(walk, thread, chunk, run, enter_current, leave_current);
	else
		step_ordinary(walk, thread, chunk, run, enter_unwatched, NULL);
}

static void see_sample(struct call_visitor *visitor, const struct cpu_sample *sample)
{
	struct reader *reader = (struct reader *)visitor;
	struct stretch *stretch = reader->stretch;
	const struct watched_actor *actor = find_watched(reader, sample->thread, sample->task);
	if (!actor || (sample->flags & (SAMPLE_LATE | SAMPLE_IN_WEFT)))
		return;
	const struct time_slot *own = stretch->slots + actor->first_slot;
	size_t slot =
		actor->first_slot + COUNT_UP_TO(own, actor->end_slot - actor->first_slot, end_ns, sample->time_ns);
	if (slot == actor->end_slot || stretch->slots[slot].start_ns > sample->time_ns + NEAR_NS)
		return;
	uint32_t stack = stack_of_tag(sample->tag), calls = stack_of_tag(sample->call_tag);
	bool has_script = false;
	for (size_t i = 0; i < sample->frame_count; i++) {
		stack = push(reader, stack, sample->frames[i]);
		has_script |= trace_is_interpreted(stretch->history->trace, sample->frames[i]);
	}
	struct time_slot *next = &stretch->slots[slot];
	if (has_script && !(sample->flags & SAMPLE_IN_KERNEL)) {
		next->latest_calls = calls;
		next->latest_script = stack;
	}
	if (next->start_ns > sample->time_ns)
		return;
	struct slot_tally *tally = tally_of(reader, slot, calls);
	tally->samples++;
	tally->sampled_ns += sample->ns;
	uint64_t key = (uint64_t)(tally - stretch->tallies.items) << 32 | stack;
	uint32_t index = map_get(&reader->sighting_by_key, key);
	if (index != NO_INDEX) {
		stretch->sightings.items[index].ns += sample->ns;
		return;
	}
	map_put(&reader->sighting_by_key, key, (uint32_t)stretch->sightings.count);
	VEC_PUSH(&stretch->sightings,
		 (struct sampled_stack){.ns = sample->ns, .stack = stack, .earlier = tally->last_sighting});
	tally->last_sighting = (uint32_t)stretch->sightings.count;
}

static bool are_near(const struct time_slot *earlier, const struct time_slot *later)
{
	return earlier->actor == later->actor && later->start_ns <= earlier->end_ns + NEAR_NS;
}

static void borrow_script(struct time_slot *slot, const struct time_slot *lender)
{
	if (slot->latest_script)
		return;
	slot->latest_calls = lender->latest_calls;
	slot->latest_script = lender->latest_script;
}

void time_slots_spread_scripts(struct time_slot *slots, size_t count)
{
	for (size_t i = 1; i < count; i++)
		if (are_near(&slots[i - 1], &slots[i]))
			borrow_script(&slots[i], &slots[i - 1]);
	for (size_t i = count; i > 1; i--)
		if (are_near(&slots[i - 2], &slots[i - 1]))
			borrow_script(&slots[i - 2], &slots[i - 1]);
}

void stretch_read(struct stretch *stretch)
{
	struct reader reader = {
		.visitor = {.enter = enter, .leave = leave, .sample = see_sample, .run_ordinary = run_ordinary},
		.stretch = stretch,
	};
	struct filter filter = {.from_ns = UINT64_MAX, .raw = true};
	for (size_t i = 0; i < stretch->slot_count; i++) {
		const struct time_slot *slot = &stretch->slots[i];
		filter.from_ns = MIN(filter.from_ns, slot->start_ns);
		filter.to_ns = MAX(filter.to_ns, slot->end_ns);
		if (!i || slot->actor != slot[-1].actor) {
			map_put(&reader.watched_by_actor, slot->actor, (uint32_t)reader.watched.count);
			VEC_PUSH(&reader.watched, (struct watched_actor){.first_slot = i, .next_slot = i});
		}
		VEC_LAST(&reader.watched).end_slot = i + 1;
	}
	VEC_EXTEND_TO(&reader.shortcuts, 1);
	calls_walk(stretch->history->trace, &filter, &reader.visitor);
	time_slots_spread_scripts(stretch->slots, stretch->slot_count);
	VEC_FREE(&reader.watched);
	VEC_FREE(&reader.shortcuts);
	map_deinit(&reader.watched_by_actor);
	map_deinit(&reader.tally_by_key);
	map_deinit(&reader.sighting_by_key);
}

void stretch_deinit(struct stretch *stretch)
{
	stack_table_deinit(&stretch->stacks);
	VEC_FREE(&stretch->tallies);
	VEC_FREE(&stretch->sightings);
}
