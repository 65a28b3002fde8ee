#include "features/why/activity.h"

#include "base/parallel.h"
#include "features/why/stretch.h"

enum {
	// From so many on, a call's samples stand for all of its own time, and not only for what they weigh.
	TELLING_SAMPLES = 3
};

// A stretch lies between two checkpoints, where a walk can start.
struct read_stretch {
	struct stretch stretch;
	struct share *shares; // for each of its stacks, what that is in the history
};

struct activity {
	struct history *history;
	// Pieces of different paths overlap, so each actor's time is cut at all their ends, and at checkpoints.
	VEC(struct time_slot) slots; // by stretch, and then as a stretch needs them
	VEC(struct read_stretch) stretches;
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

// A walk over a snapshot always starts at its beginning.
static uint32_t stretch_at(const struct trace *trace, uint64_t time_ns)
{
	size_t count = trace->snapshot_cause ? 0 : trace->checkpoints.count;
	return time_ns ? (uint32_t)COUNT_UP_TO(trace->checkpoints.items, count, time_ns, time_ns - 1) : 0;
}

static void add_slots(struct activity *activity, uint32_t actor, uint64_t from_ns, uint64_t to_ns)
{
	const struct trace *trace = activity->history->trace;
	for (uint32_t stretch = stretch_at(trace, from_ns); from_ns < to_ns; stretch++) {
		bool is_last = trace->snapshot_cause || stretch >= trace->checkpoints.count;
		uint64_t end_ns = is_last ? to_ns : MIN(to_ns, trace->checkpoints.items[stretch].time_ns + 1);
		if (from_ns < end_ns)
			VEC_PUSH(&activity->slots,
				 (struct time_slot){from_ns, end_ns, .actor = actor, .stretch = stretch});
		from_ns = MAX(from_ns, end_ns);
	}
}

static int compare_slots(const void *left, const void *right)
{
	const struct time_slot *a = left;
	const struct time_slot *b = right;
	if (a->stretch != b->stretch)
		return COMPARE(a->stretch, b->stretch);
	return a->actor != b->actor ? COMPARE(a->actor, b->actor) : COMPARE(a->start_ns, b->start_ns);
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
		open += edges.items[i].change;
		if (open > 0)
			add_slots(activity, edges.items[i].actor, edges.items[i].time_ns, edges.items[i + 1].time_ns);
	}
	VEC_SORT(&activity->slots, compare_slots);
	VEC_EXTEND_TO(&activity->stretches, activity->history->trace->checkpoints.count + 1);
	VEC_EACH(slot, &activity->slots) {
		struct stretch *stretch = &activity->stretches.items[slot->stretch].stretch;
		stretch->history = activity->history;
		stretch->slots = stretch->slot_count++ ? stretch->slots : slot;
	}
}

static void read_stretches(void *context, size_t begin, size_t end)
{
	struct activity *activity = context;
	for (size_t i = begin; i < end; i++)
		if (activity->stretches.items[i].stretch.slot_count)
			stretch_read(&activity->stretches.items[i].stretch);
}

// The kernel's frames would only split a cause, but they tell a page fault from a system call.
static void adopt_stacks(struct history *history, struct read_stretch *read)
{
	struct trace *trace = history->trace;
	const struct stack_table *own = &read->stretch.stacks;
	read->shares = NEW_ARRAY(struct share, own->frames.count + 1);
	for (size_t i = 0; i < own->frames.count; i++) {
		uint32_t function = own->frames.items[i].function;
		struct share share = read->shares[own->frames.items[i].caller];
		if (!strcmp(trace_module_name_of(trace, function), "[kernel]")) {
			const char *name = trace_function_name(trace, function);
			share.is_fault |= strstr(name, "page_fault") || strstr(name, "handle_mm_fault");
		} else if (!trace_is_stand_in(trace, function)) {
			share.stack = stack_table_push(&history->stacks, share.stack, function);
		}
		read->shares[i + 1] = share;
	}
}

struct activity *activity_read(struct history *history, const struct paths *paths)
{
	struct activity *activity = NEW(struct activity);
	activity->history = history;
	cut_slots(activity, paths);
	parallel_for(activity->stretches.count, 1, read_stretches, activity);
	VEC_EACH(read, &activity->stretches)
		adopt_stacks(history, read);
	return activity;
}

void activity_destroy(struct activity *activity)
{
	VEC_EACH(read, &activity->stretches) {
		stretch_deinit(&read->stretch);
		free(read->shares);
	}
	VEC_FREE(&activity->stretches);
	VEC_FREE(&activity->slots);
	free(activity);
}

static void add_share(share_vec *shares, struct share share, uint64_t ns)
{
	share.ns = ns;
	if (ns)
		VEC_PUSH(shares, share);
}

// Samples divide the time that the traced calls measured.
static void list_tally(const struct read_stretch *read, const struct time_slot *slot, const struct slot_tally *tally,
		       uint64_t ns, share_vec *shares)
{
	const struct sampled_stack *sightings = read->stretch.sightings.items;
	uint64_t divided_ns = tally->samples >= TELLING_SAMPLES ? ns : MIN(ns, tally->sampled_ns);
	for (uint32_t at = tally->last_sighting; at && tally->sampled_ns; at = sightings[at - 1].earlier) {
		uint64_t part_ns = (uint64_t)((unsigned __int128)sightings[at - 1].ns * divided_ns / tally->sampled_ns);
		add_share(shares, read->shares[sightings[at - 1].stack], part_ns);
		ns -= part_ns;
	}
	bool is_in_script = slot->latest_script && slot->latest_calls == tally->stack;
	add_share(shares, read->shares[is_in_script ? slot->latest_script : tally->stack], ns);
}

static void list_slot(const struct read_stretch *read, const struct time_slot *slot, share_vec *shares)
{
	static const struct slot_tally nothing;
	const struct slot_tally *tallies = read->stretch.tallies.items, *outside = &nothing;
	uint64_t left_ns = slot->end_ns - slot->start_ns;
	for (uint32_t at = slot->last_tally; at; at = tallies[at - 1].earlier) {
		const struct slot_tally *tally = &tallies[at - 1];
		uint64_t ns = tally->stack ? MIN(tally->ns, left_ns) : 0;
		outside = tally->stack ? outside : tally;
		left_ns -= ns;
		list_tally(read, slot, tally, ns, shares);
	}
	list_tally(read, slot, outside, left_ns, shares);
}

static void list_stretch(const struct read_stretch *read, const struct piece *piece, share_vec *shares)
{
	const struct time_slot *slots = read->stretch.slots;
	size_t count = read->stretch.slot_count;
	size_t first = piece->actor ? COUNT_UP_TO(slots, count, actor, piece->actor - 1) : 0;
	size_t end = COUNT_UP_TO(slots, count, actor, piece->actor);
	if (first == end)
		return;
	size_t at = first + COUNT_UP_TO(slots + first, end - first, end_ns, piece->start_ns);
	for (; at < end && slots[at].start_ns < piece->end_ns; at++)
		list_slot(read, &slots[at], shares);
}

void activity_list(const struct activity *activity, const struct piece *piece, share_vec *shares)
{
	const struct trace *trace = activity->history->trace;
	shares->count = 0;
	if (!needs_activity(piece)) {
		add_share(shares, (struct share){.stack = piece->stack}, piece->end_ns - piece->start_ns);
		return;
	}
	for (uint32_t at = stretch_at(trace, piece->start_ns); at <= stretch_at(trace, piece->end_ns); at++)
		list_stretch(&activity->stretches.items[at], piece, shares);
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
