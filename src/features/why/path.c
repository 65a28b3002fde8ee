#include "features/why/path.h"

#include "base/prefix.h"
#include "features/table.h"

enum {
	LONGEST_CHAIN = 256,
	// A shorter time in a queue is what any wake-up takes, and nobody's doing.
	NOTABLE_QUEUE_NS = 50 * 1000,
};

struct tracer {
	struct paths *paths;
	const struct history *history;
	size_t first_piece;
	unsigned depth;
};

// Whose time is being followed, for how long, and on whose behalf.
struct leg {
	uint32_t actor;
	uint64_t from_ns, to_ns;
	uint32_t hop;
};

static struct leg clip(struct leg leg, uint64_t from_ns, uint64_t to_ns)
{
	leg.from_ns = MAX(leg.from_ns, from_ns);
	leg.to_ns = MIN(leg.to_ns, to_ns);
	return leg;
}

static bool is_empty(struct leg leg)
{
	return leg.from_ns >= leg.to_ns;
}

static struct leg passed_to(struct leg leg, uint32_t actor, uint32_t hop)
{
	leg.actor = actor;
	leg.hop = hop;
	return leg;
}

static const struct actor *actor_of(const struct tracer *tracer, uint32_t actor)
{
	return &tracer->history->actors.items[actor];
}

// `spell` may be NULL.
static void add_piece(struct tracer *tracer, struct leg leg, enum state state, enum remark remark,
		      const struct spell *spell)
{
	struct paths *paths = tracer->paths;
	if (is_empty(leg) || paths->pieces.count >= MOST_PIECES)
		return;
	struct piece piece = {
		.start_ns = leg.from_ns,
		.end_ns = leg.to_ns,
		.actor = leg.actor,
		.stack = spell ? spell->stack : 0,
		.hop = leg.hop,
		.spell = spell,
		.state = state,
		.remark = remark,
	};
	struct piece *last = paths->pieces.count > tracer->first_piece ? &VEC_LAST(&paths->pieces) : NULL;
	bool is_same = last && last->actor == piece.actor && last->hop == piece.hop && last->spell == spell;
	if (is_same && last->state == state && last->remark == remark)
		last->end_ns = piece.end_ns;
	else
		VEC_PUSH(&paths->pieces, piece);
}

static uint32_t add_hop(struct tracer *tracer, struct leg leg, const struct spell *spell, const char *channel)
{
	struct hop hop = {.before = leg.hop, .actor = leg.actor, .spell = spell, .channel = channel};
	VEC_PUSH(&tracer->paths->hops, hop);
	return (uint32_t)tracer->paths->hops.count - 1;
}

static void follow(struct tracer *tracer, struct leg leg);

// Appends what `add` makes of each part of the leg that a tenure covers, and what `add_gap` makes of the rest.
struct division {
	void (*add)(struct tracer *tracer, struct leg leg, uint32_t tenant, const struct spell *spell);
	void (*add_gap)(struct tracer *tracer, struct leg leg, const struct spell *spell);
};

static void divide(struct tracer *tracer, struct leg leg, const tenure_vec *tenures, const struct spell *spell,
		   struct division division)
{
	for (size_t i = FIRST_ENDING_AFTER(tenures, leg.from_ns); i < tenures->count && !is_empty(leg); i++) {
		const struct tenure *tenure = &tenures->items[i];
		division.add_gap(tracer, clip(leg, 0, tenure->start_ns), spell);
		struct leg covered = clip(leg, tenure->start_ns, tenure->end_ns);
		if (!is_empty(covered))
			division.add(tracer, covered, tenure->actor, spell);
		leg = clip(leg, tenure->end_ns, UINT64_MAX);
	}
	division.add_gap(tracer, leg, spell);
}

static void add_runnable(struct tracer *tracer, struct leg leg, const struct spell *spell)
{
	add_piece(tracer, leg, STATE_RUNNABLE, REMARK_NONE, spell);
}

static bool is_collectors_worker(const struct tracer *tracer, uint32_t actor)
{
	uint32_t function = actor_of(tracer, actor)->function;
	const char *name = function == NO_INDEX ? "" : trace_function_name(tracer->history->trace, function);
	return starts_with(name, "runtime.") && (strstr(name, ".gc") || strstr(name, ".bgs"));
}

static void add_rival(struct tracer *tracer, struct leg leg, uint32_t rival, const struct spell *spell)
{
	rival = history_tenant_at(tracer->history, rival, leg.from_ns + (leg.to_ns - leg.from_ns) / 2);
	if (rival == leg.actor)
		add_runnable(tracer, leg, spell);
	else if (is_collectors_worker(tracer, rival))
		add_piece(tracer, leg, STATE_GC, REMARK_GC_WORKER, spell);
	else
		add_piece(tracer, passed_to(leg, rival, add_hop(tracer, leg, spell, NULL)), STATE_RUNNABLE,
			  REMARK_RIVAL, NULL);
}

static const struct division BY_RIVALS = {.add = add_rival, .add_gap = add_runnable};

static void wait_for_core(struct tracer *tracer, struct leg leg, const struct spell *spell)
{
	const struct history *history = tracer->history;
	bool is_notable = !is_empty(leg) && leg.to_ns - leg.from_ns >= NOTABLE_QUEUE_NS;
	if (spell->is_throttled)
		add_piece(tracer, leg, STATE_THROTTLED, REMARK_NONE, spell);
	else if (is_notable && spell->core_plus_one && spell->core_plus_one < history->cores.count)
		divide(tracer, leg, &history->cores.items[spell->core_plus_one], spell, BY_RIVALS);
	else
		add_runnable(tracer, leg, spell);
}

// Who had the thread that the task got next kept it waiting.
static void wait_for_thread(struct tracer *tracer, struct leg leg, const struct spell *spell)
{
	const struct actor *actor = actor_of(tracer, leg.actor);
	const struct spell *end = actor->spells.items + actor->spells.count;
	const struct spell *next = spell + 1;
	while (next < end && next - spell <= 2 && next->kind != SPELL_ON_THREAD)
		next++;
	bool has_thread = next < end && next->kind == SPELL_ON_THREAD && next->other != NO_INDEX;
	if (has_thread && !is_empty(leg) && leg.to_ns - leg.from_ns >= NOTABLE_QUEUE_NS)
		divide(tracer, leg, &actor_of(tracer, next->other)->tenants, spell, BY_RIVALS);
	else
		add_runnable(tracer, leg, spell);
}

static void add_stopping(struct tracer *tracer, struct leg leg, uint32_t actor, enum remark remark,
			 const struct spell *spell)
{
	if (!is_empty(leg) && actor != leg.actor)
		leg = passed_to(leg, actor, add_hop(tracer, leg, spell, NULL));
	add_piece(tracer, leg, STATE_GC, remark, NULL);
}

// The world cannot stop before its last task has.
static void add_stop(struct tracer *tracer, struct leg leg, const struct world_stop *stop, const struct spell *spell)
{
	add_stopping(tracer, clip(leg, 0, stop->held_up_ns), stop->laggard, REMARK_HOLDS_UP_STOP, spell);
	add_stopping(tracer, clip(leg, stop->held_up_ns, UINT64_MAX), stop->stopper, REMARK_WORLD_STOPPED, spell);
}

static void be_ready(struct tracer *tracer, struct leg leg, const struct spell *spell)
{
	const world_stop_vec *pauses = &tracer->history->pauses.items[actor_of(tracer, leg.actor)->process];
	for (size_t i = FIRST_ENDING_AFTER(pauses, leg.from_ns); i < pauses->count && !is_empty(leg); i++) {
		const struct world_stop *stop = &pauses->items[i];
		wait_for_thread(tracer, clip(leg, 0, stop->start_ns), spell);
		add_stop(tracer, clip(leg, stop->start_ns, stop->end_ns), stop, spell);
		leg = clip(leg, stop->end_ns, UINT64_MAX);
	}
	wait_for_thread(tracer, leg, spell);
}

static bool is_in_chain(const struct tracer *tracer, uint32_t hop, uint32_t actor)
{
	for (; hop != NO_INDEX; hop = tracer->paths->hops.items[hop].before)
		if (tracer->paths->hops.items[hop].actor == actor)
			return true;
	return false;
}

// Whichever thread is at hand runs a timer, so that one is not the cause.
static bool is_started_by_timer(const struct tracer *tracer, uint32_t actor)
{
	uint32_t creator = actor_of(tracer, actor)->creator;
	return creator != NO_INDEX && !strcmp(trace_function_name(tracer->history->trace, creator), "time.goFunc");
}

static void follow_other(struct tracer *tracer, struct leg leg, uint32_t other, const struct spell *spell,
			 const char *channel)
{
	if (is_started_by_timer(tracer, other)) {
		add_piece(tracer, clip(leg, 0, actor_of(tracer, other)->born_ns), STATE_SLEEPING, REMARK_NONE, spell);
		leg = clip(leg, actor_of(tracer, other)->born_ns, UINT64_MAX);
	}
	if (is_empty(leg))
		return;
	if (other == leg.actor || is_in_chain(tracer, leg.hop, other))
		add_piece(tracer, leg, STATE_UNKNOWN, REMARK_CIRCLE, spell);
	else
		follow(tracer, passed_to(leg, other, add_hop(tracer, leg, spell, channel)));
}

// Goes back through the lock's holders from the end of the wait. Returns the time up to which it has followed them.
static uint64_t follow_holders(struct tracer *tracer, struct leg leg, const struct spell *spell, struct wake wake)
{
	const handoff_vec *handoffs = &tracer->history->handoffs.items[spell->lock];
	size_t end = COUNT_UP_TO(handoffs->items, handoffs->count, time_ns, wake.time_ns);
	// Its time ran out, or a signal or its end came. Whoever let go next had the lock until then.
	bool gave_up =
		spell->has_failed || spell->is_cut_short || !end || handoffs->items[end - 1].time_ns < spell->start_ns;
	gave_up &= wake.waker == NO_INDEX || (tracer->history->trace->start.features & RECORDED_CHANNELS);
	end += gave_up && end < handoffs->count;

	AUTO_VEC tenure_vec holders = {0};
	uint64_t until_ns = wake.time_ns;
	for (size_t i = end; i-- > 0 && until_ns > leg.from_ns && handoffs->items[i].time_ns > leg.from_ns;) {
		const struct handoff *handoff = &handoffs->items[i];
		uint64_t since_ns = handoff->since_ns;
		if (since_ns == TIME_UNKNOWN)
			since_ns = i ? handoff[-1].time_ns : 0;
		if (since_ns >= until_ns || handoff->actor == leg.actor)
			continue;
		VEC_PUSH(&holders, (struct tenure){since_ns, until_ns, handoff->actor});
		until_ns = since_ns;
	}
	if (!holders.count)
		return leg.from_ns;
	add_piece(tracer, clip(leg, 0, until_ns), STATE_UNKNOWN, REMARK_NONE, spell);
	while (holders.count) {
		struct tenure holder = VEC_POP(&holders);
		follow_other(tracer, clip(leg, holder.start_ns, holder.end_ns), holder.actor, spell, NULL);
	}
	return wake.time_ns;
}

// `sleeper` is the actor whose spell it is, which may be the thread that the leg's actor is on.
static void follow_wait(struct tracer *tracer, struct leg leg, uint32_t sleeper, const struct spell *spell)
{
	struct wake wake = wake_of(tracer->history, sleeper, spell);
	struct leg waiting = clip(leg, 0, wake.time_ns);
	// A lock that processes share has a number in each, so only its waker is known.
	bool is_local =
		wake.waker == NO_INDEX || actor_of(tracer, wake.waker)->process == actor_of(tracer, sleeper)->process;
	if (!is_empty(waiting) && is_local && wake_is_by_holders(tracer->history, spell))
		waiting = clip(waiting, follow_holders(tracer, waiting, spell, wake), UINT64_MAX);
	if (wake.waker == NO_INDEX)
		add_piece(tracer, waiting, wake.state, REMARK_NONE, spell);
	else
		follow_other(tracer, waiting, wake.waker, spell, wake.channel);

	struct leg woken = clip(leg, wake.time_ns, UINT64_MAX);
	if (spell->kind == SPELL_BLOCKED)
		be_ready(tracer, woken, spell);
	else
		wait_for_core(tracer, woken, spell);
}

static void follow_thread(struct tracer *tracer, struct leg leg, uint32_t thread);

static void add_assist(struct tracer *tracer, struct leg leg, uint32_t tenant, const struct spell *spell)
{
	(void)tenant;
	(void)spell;
	add_piece(tracer, leg, STATE_GC, REMARK_ASSIST, NULL);
}

// Without its thread's spells, the runtime says only whether it was in a system call.
static void add_own_work(struct tracer *tracer, struct leg leg, const struct spell *spell)
{
	if (spell->other != NO_INDEX && (tracer->history->trace->start.features & RECORDED_SCHED))
		follow_thread(tracer, leg, spell->other);
	else if (spell->reason)
		add_piece(tracer, leg, STATE_UNKNOWN, REMARK_NOT_RECORDED, NULL);
	else
		add_piece(tracer, leg, STATE_RUNNING, REMARK_NONE, NULL);
}

// The first stop of the world that the leg's actor asked for within it, or NULL.
static const struct world_stop *find_own_stop(const struct tracer *tracer, struct leg leg)
{
	const world_stop_vec *pauses = &tracer->history->pauses.items[actor_of(tracer, leg.actor)->process];
	for (size_t i = FIRST_ENDING_AFTER(pauses, leg.from_ns);
	     i < pauses->count && pauses->items[i].start_ns < leg.to_ns; i++)
		if (pauses->items[i].stopper == leg.actor)
			return &pauses->items[i];
	return NULL;
}

// A task's time on a thread. Whatever the thread does in an assist, or while the task has the world stopped, is for the
// collector.
static void run_on_thread(struct tracer *tracer, struct leg leg, const struct spell *spell)
{
	const struct division by_assists = {.add = add_assist, .add_gap = add_own_work};
	const tenure_vec *assists = &actor_of(tracer, leg.actor)->assists;
	for (const struct world_stop *stop; !is_empty(leg) && (stop = find_own_stop(tracer, leg));) {
		divide(tracer, clip(leg, 0, stop->start_ns), assists, spell, by_assists);
		add_stop(tracer, clip(leg, stop->start_ns, stop->end_ns), stop, spell);
		leg = clip(leg, stop->end_ns, UINT64_MAX);
	}
	divide(tracer, leg, assists, spell, by_assists);
}

static void follow_spell(struct tracer *tracer, struct leg leg, uint32_t owner, const struct spell *spell)
{
	if (is_empty(leg))
		return;
	switch (spell->kind) {
	case SPELL_PREEMPTED:
		return wait_for_core(tracer, leg, spell);
	case SPELL_STALLED:
		return add_piece(tracer, leg, STATE_UNKNOWN, REMARK_WEFT, NULL);
	case SPELL_UNCHECKED:
		return add_piece(tracer, leg, STATE_UNKNOWN, REMARK_UNCHECKED, NULL);
	case SPELL_ON_THREAD:
		return run_on_thread(tracer, leg, spell);
	case SPELL_READY:
		return be_ready(tracer, leg, spell);
	default:
		return follow_wait(tracer, leg, owner, spell);
	}
}

static void follow_gap(struct tracer *tracer, struct leg leg, uint32_t owner)
{
	bool has_sched = tracer->history->trace->start.features & RECORDED_SCHED;
	if (has_sched && !actor_of(tracer, owner)->task_id)
		add_piece(tracer, leg, STATE_RUNNING, REMARK_NONE, NULL);
	else
		add_piece(tracer, leg, STATE_UNKNOWN, has_sched ? REMARK_NONE : REMARK_NOT_RECORDED, NULL);
}

// Goes by the spells of `thread`, which is the leg's actor, or the thread that this is on.
static void follow_thread(struct tracer *tracer, struct leg leg, uint32_t thread)
{
	const struct actor *owner = actor_of(tracer, thread);
	for (size_t i = FIRST_ENDING_AFTER(&owner->spells, leg.from_ns); i < owner->spells.count && !is_empty(leg);
	     i++) {
		const struct spell *spell = &owner->spells.items[i];
		follow_gap(tracer, clip(leg, 0, spell->start_ns), thread);
		follow_spell(tracer, clip(leg, spell->start_ns, spell->end_ns), thread, spell);
		leg = clip(leg, spell->end_ns, UINT64_MAX);
	}
	follow_gap(tracer, leg, thread);
}

// Before an actor was there, the wait was for whoever would start it.
static void follow_birth(struct tracer *tracer, struct leg leg)
{
	const struct actor *actor = actor_of(tracer, leg.actor);
	if (actor->parent == NO_INDEX) {
		add_piece(tracer, leg, STATE_UNKNOWN, REMARK_STARTING, NULL);
		return;
	}
	uint32_t parent = history_tenant_at(tracer->history, actor->parent, actor->spawned_ns);
	follow_other(tracer, clip(leg, 0, actor->spawned_ns), parent, NULL, NULL);
	add_piece(tracer, clip(leg, actor->spawned_ns, UINT64_MAX), STATE_UNKNOWN, REMARK_STARTING, NULL);
}

static void follow(struct tracer *tracer, struct leg leg)
{
	uint64_t born_ns = actor_of(tracer, leg.actor)->born_ns;
	if (tracer->depth >= LONGEST_CHAIN || tracer->paths->pieces.count >= MOST_PIECES) {
		add_piece(tracer, leg, STATE_UNKNOWN, REMARK_NONE, NULL);
		return;
	}
	tracer->depth++;
	if (leg.from_ns < born_ns)
		follow_birth(tracer, clip(leg, 0, born_ns));
	follow_thread(tracer, clip(leg, born_ns, UINT64_MAX), leg.actor);
	tracer->depth--;
}

struct piece_range paths_add(struct paths *paths, const struct history *history, uint32_t actor, uint64_t from_ns,
			     uint64_t to_ns)
{
	struct tracer tracer = {.paths = paths, .history = history, .first_piece = paths->pieces.count};
	struct leg leg = {.actor = actor, .from_ns = from_ns, .to_ns = to_ns, .hop = NO_INDEX};
	add_piece(&tracer, clip(leg, 0, history->trace->from_ns), STATE_UNKNOWN, REMARK_BEFORE_TRACE, NULL);
	follow(&tracer, clip(leg, history->trace->from_ns, UINT64_MAX));
	return (struct piece_range){tracer.first_piece, paths->pieces.count};
}

void paths_deinit(struct paths *paths)
{
	VEC_FREE(&paths->pieces);
	VEC_FREE(&paths->hops);
}
