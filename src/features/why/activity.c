#include "features/why/activity.h"

enum {
	// From so many on, a call's samples stand for all of its own time, and not only for what they weigh.
	TELLING_SAMPLES = 3
};

// Pieces of different paths overlap, so each actor's time is cut at all their ends.
struct slot {
	uint64_t start_ns, end_ns;
	uint32_t last_tally; // plus one
};

// Time in a slot with some traced calls open.
struct tally {
	uint32_t stack;
	uint32_t earlier;       // of the slot, plus one
	uint32_t last_sighting; // plus one
	uint32_t samples;
	uint64_t ns, sampled_ns;
};

// What samples saw within those calls.
struct sighting {
	struct share share;
	uint32_t earlier; // of the tally, plus one
};

struct watched_actor {
	size_t first_slot, end_slot;
	size_t next_slot; // the first that ends after `last_ns`
	uint64_t last_ns; // of its latest entry or exit
};

struct activity {
	struct call_visitor visitor;
	struct history *history;
	struct watched_actor *actors;
	VEC(struct slot) slots;
	VEC(struct tally) tallies;
	VEC(struct sighting) sightings;
	struct map tally_by_key, sighting_by_key;
};

struct edge {
	uint32_t actor;
	int32_t change; // in the number of pieces
	uint64_t time_ns;
};

static int compare_edges(const void *left, const void *right)
{
	const struct edge *a = left;
	const struct edge *b = right;
	return a->actor != b->actor ? COMPARE(a->actor, b->actor) : COMPARE(a->time_ns, b->time_ns);
}

static bool needs_activity(const struct piece *piece)
{
	return !piece->stack && piece->remark != REMARK_BEFORE_TRACE && piece->remark != REMARK_STARTING;
}

static void cut_slots(struct activity *activity, const struct paths *paths)
{
	AUTO_VEC VEC(struct edge) edges = {0};
	VEC_EACH(piece, &paths->pieces) {
		if (!needs_activity(piece))
			continue;
		VEC_PUSH(&edges, (struct edge){piece->actor, 1, piece->start_ns});
		VEC_PUSH(&edges, (struct edge){piece->actor, -1, piece->end_ns});
	}
	VEC_SORT(&edges, compare_edges);
	int64_t open = 0;
	for (size_t i = 0; i + 1 < edges.count; i++) {
		const struct edge *edge = &edges.items[i];
		struct watched_actor *actor = &activity->actors[edge->actor];
		open += edge->change;
		if (open <= 0 || edge->time_ns == edge[1].time_ns)
			continue;
		if (actor->first_slot == actor->end_slot)
			actor->first_slot = actor->next_slot = activity->slots.count;
		VEC_PUSH(&activity->slots, (struct slot){.start_ns = edge->time_ns, .end_ns = edge[1].time_ns});
		actor->end_slot = activity->slots.count;
	}
}

static struct tally *tally_of(struct activity *activity, size_t slot, uint32_t stack)
{
	uint64_t key = (uint64_t)slot << 32 | stack;
	uint32_t index = map_get(&activity->tally_by_key, key);
	if (index == NO_INDEX) {
		index = (uint32_t)activity->tallies.count;
		map_put(&activity->tally_by_key, key, index);
		VEC_PUSH(&activity->tallies,
			 (struct tally){.stack = stack, .earlier = activity->slots.items[slot].last_tally});
		activity->slots.items[slot].last_tally = index + 1;
	}
	return &activity->tallies.items[index];
}

// NULL unless it has slots.
static struct watched_actor *find_watched(const struct activity *activity, uint32_t thread, struct task task)
{
	uint32_t process = trace_process_of(activity->history->trace, thread);
	uint32_t actor = history_find_actor(activity->history, process, task);
	return actor != NO_INDEX && activity->actors[actor].end_slot ? &activity->actors[actor] : NULL;
}

static uint32_t stack_of_tag(uint32_t tag)
{
	return tag == NO_INDEX ? 0 : tag;
}

// The actor has had that stack since its last entry or exit.
static void charge(struct activity *activity, struct watched_actor *actor, uint32_t stack, uint64_t until_ns)
{
	for (; actor->next_slot < actor->end_slot; actor->next_slot++) {
		const struct slot *slot = &activity->slots.items[actor->next_slot];
		uint64_t from_ns = MAX(slot->start_ns, actor->last_ns), to_ns = MIN(slot->end_ns, until_ns);
		if (from_ns < to_ns)
			tally_of(activity, actor->next_slot, stack)->ns += to_ns - from_ns;
		if (slot->end_ns > until_ns)
			break;
	}
	actor->last_ns = MAX(actor->last_ns, until_ns);
}

static uint32_t enter(struct call_visitor *visitor, const struct call *call)
{
	struct activity *activity = (struct activity *)visitor;
	struct watched_actor *actor = find_watched(activity, call->thread, call->task);
	if (!actor)
		return 0;
	charge(activity, actor, stack_of_tag(call->caller_tag), call->time_ns);
	return stack_table_push(&activity->history->stacks, stack_of_tag(call->caller_tag), call->function);
}

static void leave(struct call_visitor *visitor, const struct call *call)
{
	struct activity *activity = (struct activity *)visitor;
	struct watched_actor *actor = find_watched(activity, call->thread, call->task);
	if (actor)
		charge(activity, actor, stack_of_tag(call->tag), call->time_ns);
}

// The kernel's frames would only split a cause, but they tell a page fault from a system call.
static struct share share_of_sample(struct activity *activity, const struct cpu_sample *sample)
{
	struct trace *trace = activity->history->trace;
	struct share share = {.ns = sample->ns, .stack = stack_of_tag(sample->tag)};
	for (size_t i = 0; i < sample->frame_count; i++) {
		uint32_t function = sample->frames[i];
		if (!strcmp(trace_module_name_of(trace, function), "[kernel]")) {
			const char *name = trace_function_name(trace, function);
			share.is_fault |= strstr(name, "page_fault") || strstr(name, "handle_mm_fault");
		} else if (!trace_is_stand_in(trace, function)) {
			share.stack = stack_table_push(&activity->history->stacks, share.stack, function);
		}
	}
	return share;
}

static size_t first_slot_after(const struct activity *activity, const struct watched_actor *actor, uint64_t time_ns)
{
	const struct slot *slots = activity->slots.items + actor->first_slot;
	return actor->first_slot + COUNT_UP_TO(slots, actor->end_slot - actor->first_slot, end_ns, time_ns);
}

static void see_sample(struct call_visitor *visitor, const struct cpu_sample *sample)
{
	struct activity *activity = (struct activity *)visitor;
	const struct watched_actor *actor = find_watched(activity, sample->thread, sample->task);
	size_t slot = actor ? first_slot_after(activity, actor, sample->time_ns) : 0;
	if (!actor || slot == actor->end_slot || activity->slots.items[slot].start_ns > sample->time_ns)
		return;
	if (sample->flags & (SAMPLE_LATE | SAMPLE_IN_WEFT))
		return;
	struct share share = share_of_sample(activity, sample);
	struct tally *tally = tally_of(activity, slot, stack_of_tag(sample->tag));
	tally->samples++;
	tally->sampled_ns += share.ns;
	uint64_t key = (uint64_t)(tally - activity->tallies.items) << 33 | (uint64_t)share.is_fault << 32 | share.stack;
	uint32_t index = map_get(&activity->sighting_by_key, key);
	if (index != NO_INDEX) {
		activity->sightings.items[index].share.ns += share.ns;
		return;
	}
	map_put(&activity->sighting_by_key, key, (uint32_t)activity->sightings.count);
	VEC_PUSH(&activity->sightings, (struct sighting){.share = share, .earlier = tally->last_sighting});
	tally->last_sighting = (uint32_t)activity->sightings.count;
}

static void read_window(struct activity *activity, uint64_t from_ns, uint64_t to_ns)
{
	struct filter filter = {.from_ns = from_ns, .to_ns = to_ns, .raw = true};
	for (size_t i = 0; i < activity->history->actors.count; i++)
		activity->actors[i].last_ns = from_ns;
	activity->visitor = (struct call_visitor){.enter = enter, .leave = leave, .sample = see_sample};
	calls_walk(activity->history->trace, &filter, &activity->visitor);
}

static int compare_slots(const void *a, const void *b)
{
	return COMPARE(((const struct slot *)a)->start_ns, ((const struct slot *)b)->start_ns);
}

static size_t checkpoints_before(const struct trace *trace, uint64_t time_ns)
{
	return trace->snapshot_cause
		       ? 0
		       : COUNT_UP_TO(trace->checkpoints.items, trace->checkpoints.count, time_ns, time_ns);
}

// A walk starts from a checkpoint, so a gap is worth leaving out only if it has one.
static void read_windows(struct activity *activity)
{
	const struct trace *trace = activity->history->trace;
	AUTO_VEC VEC(struct slot) by_time = {0};
	VEC_EACH(slot, &activity->slots)
		VEC_PUSH(&by_time, *slot);
	VEC_SORT(&by_time, compare_slots);
	for (size_t i = 0; i < by_time.count;) {
		struct slot window = by_time.items[i];
		for (i++; i < by_time.count; i++) {
			if (checkpoints_before(trace, by_time.items[i].start_ns) >
			    checkpoints_before(trace, window.end_ns))
				break;
			window.end_ns = MAX(window.end_ns, by_time.items[i].end_ns);
		}
		read_window(activity, window.start_ns, window.end_ns);
	}
}

struct activity *activity_read(struct history *history, const struct paths *paths)
{
	struct activity *activity = NEW(struct activity);
	activity->history = history;
	activity->actors = NEW_ARRAY(struct watched_actor, history->actors.count);
	cut_slots(activity, paths);
	read_windows(activity);
	return activity;
}

void activity_destroy(struct activity *activity)
{
	VEC_FREE(&activity->slots);
	VEC_FREE(&activity->tallies);
	VEC_FREE(&activity->sightings);
	map_deinit(&activity->tally_by_key);
	map_deinit(&activity->sighting_by_key);
	free(activity->actors);
	free(activity);
}

// Samples divide the time that the traced calls measured.
static void list_tally(const struct activity *activity, const struct tally *tally, uint64_t ns, share_vec *shares)
{
	uint64_t divided_ns = tally->samples >= TELLING_SAMPLES ? ns : MIN(ns, tally->sampled_ns);
	for (uint32_t at = tally->last_sighting; at && tally->sampled_ns;
	     at = activity->sightings.items[at - 1].earlier) {
		struct share share = activity->sightings.items[at - 1].share;
		share.ns = (uint64_t)((unsigned __int128)share.ns * divided_ns / tally->sampled_ns);
		ns -= share.ns;
		VEC_PUSH(shares, share);
	}
	if (ns)
		VEC_PUSH(shares, (struct share){.ns = ns, .stack = tally->stack});
}

static void list_slot(const struct activity *activity, const struct slot *slot, share_vec *shares)
{
	const struct tally *outside = &(const struct tally){0};
	uint64_t left_ns = slot->end_ns - slot->start_ns;
	for (uint32_t at = slot->last_tally; at; at = activity->tallies.items[at - 1].earlier) {
		const struct tally *tally = &activity->tallies.items[at - 1];
		uint64_t ns = tally->stack ? MIN(tally->ns, left_ns) : 0;
		outside = tally->stack ? outside : tally;
		left_ns -= ns;
		list_tally(activity, tally, ns, shares);
	}
	list_tally(activity, outside, left_ns, shares);
}

void activity_list(const struct activity *activity, const struct piece *piece, share_vec *shares)
{
	shares->count = 0;
	if (!needs_activity(piece)) {
		VEC_PUSH(shares, (struct share){.ns = piece->end_ns - piece->start_ns, .stack = piece->stack});
		return;
	}
	const struct watched_actor *actor = &activity->actors[piece->actor];
	size_t at = first_slot_after(activity, actor, piece->start_ns);
	for (; at < actor->end_slot && activity->slots.items[at].start_ns < piece->end_ns; at++)
		list_slot(activity, &activity->slots.items[at], shares);
}

// `ns_by_stack` is all zero, before and after.
static uint32_t find_main_stack(const struct stack_table *stacks, const share_vec *shares, uint64_t whole_ns,
				uint64_t *ns_by_stack)
{
	uint32_t deepest = 0;
	VEC_EACH(share, shares) {
		for (uint32_t at = share->stack; at; at = stack_table_top(stacks, at)->caller) {
			ns_by_stack[at] += share->ns;
			// Those with more than half lie on one line, and a callee's number is above its caller's.
			if (ns_by_stack[at] > whole_ns / 2)
				deepest = MAX(deepest, at);
		}
	}
	VEC_EACH(share, shares)
		for (uint32_t at = share->stack; at; at = stack_table_top(stacks, at)->caller)
			ns_by_stack[at] = 0;
	return deepest;
}

void activity_sum_up(const struct activity *activity, struct paths *paths)
{
	const struct stack_table *stacks = &activity->history->stacks;
	AUTO_FREE uint64_t *ns_by_stack = NEW_ARRAY(uint64_t, stacks->frames.count + 1);
	AUTO_VEC share_vec shares = {0};
	VEC_EACH(piece, &paths->pieces) {
		if (!needs_activity(piece))
			continue;
		uint64_t whole_ns = piece->end_ns - piece->start_ns, fault_ns = 0;
		activity_list(activity, piece, &shares);
		VEC_EACH(share, &shares)
			fault_ns += share->is_fault ? share->ns : 0;
		piece->stack = find_main_stack(stacks, &shares, whole_ns, ns_by_stack);
		if (piece->state == STATE_RUNNING && fault_ns > whole_ns / 2)
			piece->state = STATE_FAULTS;
	}
}
