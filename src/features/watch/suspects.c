#include "features/watch/suspects.h"

#include "base/units.h"
#include "target/procfs.h"

enum {
	// A thread with so many turns, of which so few were long, has a long one only in a stall.
	FEWEST_TURNS = 50,
	LONG_ONE_IN = 100,
	TURN_FACTOR = 2,
};

static const uint64_t STUCK_NS = NS_PER_S;
// For so long the beginning of a stall is kept, in the hope of its end.
static const uint64_t LONGEST_STALL_NS = 600 * NS_PER_S;

void suspects_deinit(struct suspects *suspects)
{
	VEC_EACH(thread, &suspects->threads) {
		if (*thread)
			turns_deinit(&(*thread)->turns);
		free(*thread);
	}
	VEC_FREE(&suspects->threads);
	VEC_FREE(&suspects->functions);
	map_deinit(&suspects->ongoing);
	VEC_FREE(&suspects->alerts.pending);
	parks_deinit(&suspects->parks);
}

struct watched_thread *suspects_thread(struct suspects *suspects, uint32_t thread)
{
	VEC_EXTEND_TO(&suspects->threads, (size_t)thread + 1);
	if (!suspects->threads.items[thread])
		suspects->threads.items[thread] = NEW(struct watched_thread);
	return suspects->threads.items[thread];
}

static void describe(const struct sink *sink, uint32_t number, struct watched_function *function)
{
	const struct known_function *known = &sink->dictionary.functions.items[number];
	const struct module_table *table = known->module->table;
	const char *method = strrchr(table->lookups->symbol_of(table, known->index), '.');
	function->is_known = true;
	function->trigger_ns = table->lookups->trigger_ns_of(table, known->index);
	function->is_kept = known_module_traits(known->module, known->index) & TRAIT_KEPT;
	function->always_serves = method && !strcmp(method, ".ServeHTTP");
}

struct watched_function *suspects_function(struct suspects *suspects, uint32_t number)
{
	VEC_EXTEND_TO(&suspects->functions, (size_t)number + 1);
	struct watched_function *function = &suspects->functions.items[number];
	if (UNLIKELY(!function->is_known))
		describe(suspects->sink, number, function);
	return function;
}

static void raise_alert(struct suspects *suspects, enum reason reason, struct stall stall, struct time_span span)
{
	stall.from_ns = span.from_ns;
	stall.to_ns = span.to_ns;
	stall.goes_on = reason >= REASON_STUCK;
	alerts_add(&suspects->alerts, (struct alert){.reason = reason, .stall = stall},
		   clock_latest_ns(&suspects->sink->clock));
}

static bool has_steady_turns(const struct watched_thread *thread, uint64_t other_long_ones)
{
	return !thread->is_runtimes && thread->turns.count >= FEWEST_TURNS &&
	       other_long_ones * LONG_ONE_IN <= thread->turns.count;
}

// This finds a stall that lies in no timed call, or in one that has not been seen before.
static void pass_turns(struct suspects *suspects, uint32_t number, struct watched_thread *thread, uint64_t time_ns)
{
	while (turns_pass(&thread->turns, time_ns, suspects->least_ns)) {
		struct time_span turn = thread->turns.long_turns[0];
		bool is_excused = MAX(thread->excused_ns, thread->blind_ns) > turn.from_ns;
		if (has_steady_turns(thread, thread->turns.long_count - 1) && !is_excused &&
		    span_length_ns(turn) >= TURN_FACTOR * suspects->least_ns)
			raise_alert(suspects, REASON_SLOW, (struct stall){.thread = number, .function = NO_INDEX},
				    turn);
	}
}

void suspects_end_thread(struct suspects *suspects, uint32_t number, uint64_t time_ns)
{
	struct watched_thread *thread = suspects_thread(suspects, number);
	pass_turns(suspects, number, thread, time_ns);
	turns_deinit(&thread->turns);
	*thread = (struct watched_thread){0};
}

void suspects_judge_turns(struct suspects *suspects, uint64_t now_ns)
{
	for (uint32_t i = 0; i < suspects->threads.count; i++)
		if (suspects->threads.items[i])
			pass_turns(suspects, i, suspects->threads.items[i], now_ns);
}

// A call is judged by this part of it. A function whose usual calls wait for work is not stalled by waiting longer.
static struct time_span busy_part(struct suspects *suspects, const struct call *call, struct watched_function *function,
				  struct time_span whole)
{
	const struct turns *turns = &suspects_thread(suspects, call->thread)->turns;
	uint64_t task_id = task_runtime_id(call->task);
	bool is_usual = !function->habit.limit_ns || call->elapsed_ns < suspects->least_ns;
	bool may_idle = !function->always_serves && !(task_id && function->is_kept);
	if (is_usual && may_idle && !function->habit.has_lulls)
		function->habit.has_lulls = task_id ? call->parked_ns > 0 : turns_has_lull(turns, whole);
	if (!function->habit.has_lulls || call->elapsed_ns < suspects->least_ns / FIRST_BUCKET_PART)
		return whole;
	if (!task_id)
		return turns_longest_within(turns, whole);
	uint32_t process = trace_process_of(&suspects->sink->outline, call->thread);
	bool has_mostly_run = call->parked_ns < call->elapsed_ns / 2;
	return has_mostly_run ? whole : parks_longest_within(&suspects->parks, process, task_id, whole);
}

// Its end is known, and so is its beginning unless weft came later.
static bool has_true_length(const struct call *call)
{
	bool is_parents = call->inherited && !call->frame->was_found;
	return !is_parents && !call->frame->spans_loss && call->outcome != OUTCOME_UNFINISHED;
}

void suspects_judge_call(struct suspects *suspects, const struct call *call)
{
	if (!has_true_length(call))
		return;
	struct watched_thread *thread = suspects_thread(suspects, call->thread);
	struct watched_function *function = suspects_function(suspects, call->function);
	struct stall stall = {.thread = call->thread,
			      .task_id = task_runtime_id(call->task),
			      .function = function->is_kept ? call->function : NO_INDEX};
	struct time_span whole = {call->frame->start_ns, call->frame->start_ns + call->elapsed_ns};
	if (thread->turns.lulls.count)
		pass_turns(suspects, call->thread, thread, whole.to_ns);
	struct time_span busy = busy_part(suspects, call, function, whole);
	// A suspended coroutine waits for its turn, and weft's own pauses are no stall of the program's.
	uint64_t own_ns = call->duration_ns - (stall.task_id ? 0 : MIN(call->parked_ns, call->duration_ns));
	uint64_t length_ns = MIN(span_length_ns(busy), own_ns);

	if (function->trigger_ns && call->duration_ns > function->trigger_ns) {
		stall.function = call->function;
		raise_alert(suspects, REASON_TRIGGER, stall, whole);
	}
	struct habit *habit = &function->habit;
	// Its probes have changed meanwhile, so the end that was seen may be a later call's.
	if (whole.from_ns < habit->changed_ns && whole.to_ns > habit->changed_ns)
		return;
	if (habit->limit_ns && length_ns > habit->limit_ns) {
		raise_alert(suspects, REASON_SLOW, stall, busy);
		habit_learn_stall(habit, suspects->least_ns, length_ns, whole.to_ns);
		return;
	}
	if (habit->limit_ns && span_length_ns(busy) >= suspects->least_ns)
		thread->excused_ns = busy.to_ns;
	struct time_span turn = turns_current(&thread->turns, whole.to_ns);
	bool is_in_long_turn = thread->turns.count && !stall.task_id && span_length_ns(turn) >= suspects->least_ns;
	if (!call->inherited)
		habit_learn(habit, suspects->least_ns, length_ns, whole.to_ns, is_in_long_turn ? turn.from_ns : 0);
}

// The part of an open call that would count if it ended now.
static struct time_span busy_so_far(struct suspects *suspects, const struct live_stack_view *view,
				    const struct open_call *call, uint64_t now_ns)
{
	struct time_span whole = {call->start_ns, now_ns};
	if (!suspects_function(suspects, call->function)->habit.has_lulls)
		return whole;
	uint64_t since_ns = view->task ? parks_open_since_ns(&suspects->parks, view->task) : 0;
	if (view->task)
		return since_ns ? (struct time_span){since_ns, now_ns} : (struct time_span){now_ns, now_ns};
	struct time_span turn = turns_current(&suspects_thread(suspects, view->thread)->turns, now_ns);
	return (struct time_span){turn.to_ns < now_ns ? now_ns : MAX(turn.from_ns, whole.from_ns), now_ns};
}

struct suspicion {
	uint64_t from_ns;       // of the earliest that may turn out to be a stall; or UINT64_MAX
	uint64_t stuck_from_ns; // likewise, of one that is
	uint32_t function;      // that is kept, among those; or NO_INDEX
};

static void suspect(struct suspicion *suspicion, struct time_span span, uint64_t limit_ns)
{
	if (span_length_ns(span))
		suspicion->from_ns = MIN(suspicion->from_ns, span.from_ns);
	if (span_length_ns(span) > MAX(limit_ns, STUCK_NS))
		suspicion->stuck_from_ns = MIN(suspicion->stuck_from_ns, span.from_ns);
}

static struct suspicion examine(struct suspects *suspects, const struct live_stack_view *view, uint64_t now_ns)
{
	struct suspicion suspicion = {UINT64_MAX, UINT64_MAX, NO_INDEX};
	bool is_excused = false;
	for (const struct open_call *call = view->calls + view->count; call-- > view->calls;) {
		const struct watched_function *function = suspects_function(suspects, call->function);
		bool may_have_ended = call->spans_loss || call->start_ns < function->habit.changed_ns;
		if (may_have_ended || (call->inherited && !call->was_found))
			continue;
		if (function->trigger_ns)
			suspect(&suspicion, (struct time_span){call->start_ns, now_ns}, UINT64_MAX);
		uint64_t limit_ns = function->habit.limit_ns;
		if (!limit_ns)
			continue;
		suspicion.function = function->is_kept ? call->function : suspicion.function;
		struct time_span busy = busy_so_far(suspects, view, call, now_ns);
		is_excused |= span_length_ns(busy) > STUCK_NS && span_length_ns(busy) <= limit_ns;
		suspect(&suspicion, busy, limit_ns);
	}
	const struct watched_thread *thread = suspects_thread(suspects, view->thread);
	struct time_span turn = turns_current(&thread->turns, now_ns);
	bool is_seen = turn.to_ns == now_ns && turn.from_ns > thread->blind_ns;
	if (!view->task && is_seen && has_steady_turns(thread, thread->turns.long_count))
		suspect(&suspicion, turn,
			is_excused || thread->excused_ns > turn.from_ns ? UINT64_MAX : suspects->least_ns);
	return suspicion;
}

uint64_t suspects_judge_open(struct suspects *suspects, const struct live_walk *walk, uint64_t now_ns)
{
	AUTO_VEC live_stack_view_vec views = live_walk_view_stacks(walk);
	struct map ongoing = {0};
	uint64_t earliest_ns = UINT64_MAX;
	VEC_EACH(view, &views) {
		struct suspicion suspicion = examine(suspects, view, now_ns);
		if (suspicion.from_ns != UINT64_MAX && suspicion.from_ns + LONGEST_STALL_NS > now_ns)
			earliest_ns = MIN(earliest_ns, suspicion.from_ns);
		struct stall stall = {.thread = view->thread,
				      .task_id = view->task ? view->task->id : 0,
				      .from_ns = suspicion.from_ns,
				      .to_ns = now_ns,
				      .function = suspicion.function};
		alerts_await(&suspects->alerts, stall);
		if (suspicion.stuck_from_ns == UINT64_MAX)
			continue;
		// It may be a while before weft notices the end of a process.
		if (!view->task && procfs_has_ended((pid_t)suspects->sink->outline.threads.items[view->thread].tid))
			continue;
		uint64_t key = view->task ? ~runtime_task_key(view->task->process, view->task->id) : view->thread;
		uint32_t alerted_s = map_get(&suspects->ongoing, key);
		// An outer call may be found stuck later, and to have begun earlier.
		bool is_known = alerted_s != NO_INDEX && suspicion.stuck_from_ns < (uint64_t)alerted_s * NS_PER_S;
		if (suspects_thread(suspects, view->thread)->is_blind && !is_known)
			continue;
		map_put(&ongoing, key, is_known ? alerted_s : (uint32_t)(now_ns / NS_PER_S));
		if (!is_known)
			raise_alert(suspects, REASON_STUCK, stall, (struct time_span){suspicion.stuck_from_ns, now_ns});
	}
	map_deinit(&suspects->ongoing);
	suspects->ongoing = ongoing;
	return earliest_ns;
}

// Or NULL.
static struct watched_thread *holder_for(const struct suspects *suspects, const struct map *waiters,
					 const struct watched_thread *thread)
{
	uint32_t number = map_get(waiters, thread->holder_tid);
	return number == NO_INDEX ? NULL : suspects->threads.items[number];
}

void suspects_find_deadlocks(struct suspects *suspects, uint64_t now_ns)
{
	AUTO(map_deinit) struct map waiters = {0};
	for (uint32_t i = 0; i < suspects->threads.count; i++)
		if (suspects->threads.items[i] && suspects->threads.items[i]->holder_tid)
			map_put(&waiters, suspects->sink->outline.threads.items[i].tid, i);
	for (uint32_t i = 0; waiters.count && i < suspects->threads.count; i++) {
		struct watched_thread *thread = suspects->threads.items[i], *at = thread;
		if (!thread || !thread->holder_tid || thread->is_deadlocked)
			continue;
		for (size_t steps = 0; at && steps < waiters.count && !thread->is_deadlocked; steps++) {
			at = holder_for(suspects, &waiters, at);
			thread->is_deadlocked = at == thread;
		}
		if (thread->is_deadlocked)
			raise_alert(suspects, REASON_DEADLOCK, (struct stall){.thread = i, .function = NO_INDEX},
				    (struct time_span){thread->mutex_since_ns, now_ns});
	}
}
