#include "model/parts.h"

#include "base/parallel.h"

enum {
	// Each part keeps totals for every function.
	MOST_FUNCTIONS = 1 << 18
};

struct ending {
	struct open_call call;
	struct pace pace;
	uint32_t thread;
	uint8_t outcome;
};

// What happens in a part to a stack that it began with.
struct carry {
	struct placed_stack placed; // its stack is the whole walk's, once that is known
	uint64_t signature;
	VEC(struct ending) endings;
	bool away, resumed; // the first until a thread has been on it
	struct moment resumption;
};

struct part {
	struct walk walk;
	const struct checkpoint_place *start;
	size_t first, end; // chunks
	VEC(struct carry) carries;
	VEC(int64_t) ids;   // of the calls that it began with, in the whole walk
	uint64_t signature; // of the threads
	bool sound;
};

struct batch {
	struct walk *whole;
	struct part *parts; // the first stands for the whole walk
};

void part_note_end(struct walk *walk, const struct thread_state *thread, const struct open_call *call,
		   enum outcome outcome, struct pace pace)
{
	if (pace.now == BEFORE_PART)
		walk_give_up(walk, "a call ended before its part");
	walk->open_counts[call->function]--;
	thread->stack->carried--;
	VEC_PUSH(&thread->stack->carry->endings, (struct ending){
							 .call = *call,
							 .pace = pace,
							 .thread = thread->index,
							 .outcome = (uint8_t)outcome,
						 });
}

bool part_note_swap(struct walk *walk, struct stack *left, struct stack *next, struct moment moment)
{
	if (moment.time_ns == BEFORE_PART)
		walk_give_up(walk, "a stack was left before its part");
	if (left->carry)
		left->carry->away = false;
	if (!next || !next->carry || !next->carry->away)
		return false;
	next->carry->away = false;
	next->carry->resumed = true;
	next->carry->resumption = moment;
	return true;
}

static uint64_t sign_stack(const struct placed_stack *placed)
{
	const struct stack *stack = placed->stack;
	uint64_t hash = hash_mix(hash_mix(hash_mix(placed->place, placed->key), stack->floor), stack->floor_kind);
	hash = hash_mix(hash_mix(hash, stack->sp), stack->signal_top);
	VEC_EACH(call, &stack->calls)
		hash = hash_mix(hash_mix(hash, (uint64_t)call->function << 32 | call->sp),
				2 * !call->tail_call_at + call->spans_loss);
	return hash;
}

static uint64_t sign_threads(const struct walk *walk)
{
	uint64_t hash = 0;
	for (const struct thread_state *thread = walk->threads; thread < walk->threads + walk->thread_count; thread++)
		hash = thread->stack ? hash_mix(hash_mix(hash, thread->old_sp), thread->task_id) : hash;
	return hash;
}

static int compare_places(const void *left, const void *right)
{
	const struct placed_stack *a = left;
	const struct placed_stack *b = right;
	return a->place != b->place ? COMPARE(a->place, b->place) : COMPARE(a->key, b->key);
}

static void begin_part(struct part *part)
{
	struct walk *walk = &part->walk;
	AUTO_VEC placed_stack_vec stacks = walk_list_stacks(walk);
	VEC_SORT(&stacks, compare_places);
	VEC_RESERVE(&part->carries, stacks.count);
	part->signature = sign_threads(walk);
	int64_t id = 0;
	VEC_EACH(placed, &stacks) {
		VEC_PUSH(&part->carries, (struct carry){
						 .placed = *placed,
						 .signature = sign_stack(placed),
						 .away = placed->place != PLACE_THREAD,
					 });
		placed->stack->carry = &VEC_LAST(&part->carries);
		placed->stack->carried = (uint32_t)placed->stack->calls.count;
		VEC_EACH(call, &placed->stack->calls) {
			call->tail_call_at = call->tail_call_at ? BEFORE_PART : 0;
			call->id = --id;
		}
		if (placed->place == PLACE_THREAD)
			walk->threads[placed->key].last_ns = walk->threads[placed->key].first_ns = BEFORE_PART;
	}
}

static void read_parts(void *context, size_t begin, size_t end)
{
	struct batch *batch = context;
	for (struct part *part = batch->parts + begin; part < batch->parts + end; part++) {
		bool is_whole = part == batch->parts;
		if (!is_whole && !checkpoint_load(&part->walk, part->start))
			continue;
		if (!is_whole)
			begin_part(part);
		part->sound = walk_chunks(is_whole ? batch->whole : &part->walk, part->first, part->end, false);
	}
}

// Also gives each carry the whole walk's stack.
static bool can_join(const struct walk *whole, struct part *part)
{
	AUTO_VEC placed_stack_vec stacks = walk_list_stacks(whole);
	VEC_SORT(&stacks, compare_places);
	if (!part->sound || stacks.count != part->carries.count || sign_threads(whole) != part->signature)
		return false;
	for (size_t i = 0; i < stacks.count; i++) {
		part->carries.items[i].placed = stacks.items[i];
		VEC_EACH(call, &stacks.items[i].stack->calls)
			VEC_PUSH(&part->ids, call->id);
		if (sign_stack(&stacks.items[i]) != part->carries.items[i].signature)
			return false;
	}
	for (uint32_t i = 0; i < whole->thread_count; i++) {
		const struct thread_state *real = &whole->threads[i];
		const struct thread_state *thread = &part->walk.threads[i];
		bool ran = real->stack && thread->first_ns != BEFORE_PART;
		if (ran && (thread->first_ns != real->last_ns || (real->in_syscall && !thread->stack)))
			return false;
	}
	return true;
}

// What to add to a part's figures for a thread or a stack.
struct lead {
	uint64_t clock, events;
};

static struct lead lead_of_stack(const struct stack *real)
{
	return real ? (struct lead){real->now - CLOCK_START, real->events} : (struct lead){0};
}

static struct lead lead_of_thread(const struct thread_state *real)
{
	struct lead lead = lead_of_stack(real->stack);
	return (struct lead){real->clock_base + lead.clock, real->events_base + lead.events};
}

static struct open_call combine(struct open_call real, const struct open_call *later, struct lead lead)
{
	real.children += later->children;
	real.children_events += later->children_events;
	real.parked_ns += later->parked_ns;
	real.off_cpu_ns += later->off_cpu_ns;
	real.spans_loss = later->spans_loss;
	if (later->tail_call_at && later->tail_call_at != BEFORE_PART)
		real.tail_call_at = later->tail_call_at + lead.clock;
	return real;
}

static void announce(struct walk *walk, struct stack *stack)
{
	stack_announce(walk, &(struct thread_state){.stack = stack, .shown = true});
}

static void play_back(struct walk *whole, struct carry *carry)
{
	struct stack *real = carry->placed.stack;
	if (carry->resumed) {
		struct lead lead = lead_of_thread(&whole->threads[carry->resumption.thread]);
		carry->resumption.clock += lead.clock;
		carry->resumption.events += lead.events;
		stack_resume(real, carry->resumption);
	}
	struct lead lead = lead_of_stack(real);
	VEC_EACH(ending, &carry->endings) {
		if (ending->call.shown && !real->announced)
			announce(whole, real);
		stack_focus(whole, real);
		struct open_call *call = &VEC_POP(&real->calls);
		*call = combine(*call, &ending->call, lead);
		ending->pace.now += lead.clock;
		ending->pace.events += lead.events;
		step_close(whole, &(struct thread_state){.stack = real, .index = ending->thread}, call,
			   real->calls.count > 0, ending->outcome, ending->pace, whole->visitor->leave);
	}
}

static void take_values(struct stack *stack, struct stack *real, size_t index)
{
	VEC_EXTEND_TO(&stack->values, index + 1);
	struct call_values unused = stack->values.items[index];
	stack->values.items[index] = real->values.items[index];
	real->values.items[index] = unused;
}

static void rebase_stack(const struct walk *whole, struct walk *walk, const struct placed_stack *placed,
			 const int64_t *ids)
{
	struct stack *stack = placed->stack;
	struct stack *real = stack->carry ? stack->carry->placed.stack : NULL;
	struct lead lead = lead_of_stack(real);
	struct lead left = lead_of_thread(&whole->threads[stack->left_thread]);
	for (size_t i = 0; i < stack->calls.count; i++) {
		struct open_call *call = &stack->calls.items[i];
		call->id = call->id < 0 ? ids[-1 - call->id] : call->id;
		if (i < stack->carried) {
			*call = combine(real->calls.items[i], call, lead);
			if (call->has_values)
				take_values(stack, real, i);
			continue;
		}
		call->start += lead.clock;
		call->start_events += lead.events;
		call->tail_call_at += call->tail_call_at ? lead.clock : 0;
	}
	bool away = real && stack->carry->away;
	stack->now += lead.clock;
	stack->events += lead.events;
	stack->left_ns = away ? real->left_ns : stack->left_ns;
	stack->left_clock = away ? real->left_clock : stack->left_clock + left.clock;
	stack->left_events = away ? real->left_events : stack->left_events + left.events;
	stack->carry = NULL;
	stack->carried = 0;
	if (placed->place == PLACE_THREAD) {
		walk->threads[placed->key].clock_base -= lead.clock;
		walk->threads[placed->key].events_base -= lead.events;
	}
	// Its tags were the part's visitor's.
	if (stack->announced || (real && real->announced))
		announce(walk, stack);
}

static void rebase_threads(const struct walk *whole, struct walk *walk)
{
	for (uint32_t i = 0; i < whole->thread_count; i++) {
		struct thread_state *thread = &walk->threads[i];
		struct lead lead = lead_of_thread(&whole->threads[i]);
		thread->clock_base += lead.clock;
		thread->events_base += lead.events;
		if (thread->last_ns == BEFORE_PART) {
			thread->last_ns = whole->threads[i].last_ns;
			thread->in_syscall = whole->threads[i].in_syscall;
		}
	}
	for (size_t i = 0; i < whole->process_end_ns.count; i++)
		walk->process_end_ns.items[i] = MAX(walk->process_end_ns.items[i], whole->process_end_ns.items[i]);
}

// Afterwards the part has what is left of the whole walk.
static void join(struct walk *whole, struct part *part)
{
	struct walk walk = part->walk;
	walk.visitor = whole->visitor;
	walk.is_part = false;
	VEC_EACH(carry, &part->carries)
		play_back(whole, carry);
	AUTO_VEC placed_stack_vec stacks = walk_list_stacks(&walk);
	VEC_EACH(placed, &stacks)
		rebase_stack(whole, &walk, placed, part->ids.items);
	rebase_threads(whole, &walk);
	walk.summary.events += whole->summary.events;
	walk.summary.calls += whole->summary.calls;
	walk.summary.lost_events += whole->summary.lost_events;
	walk.summary.unplaced_calls += whole->summary.unplaced_calls;
	walk.summary.duration_ns = MAX(walk.summary.duration_ns, whole->summary.duration_ns);
	part->walk = *whole;
	*whole = walk;
}

static void prepare(struct part *part, struct walk *whole)
{
	walk_init(&part->walk, whole->trace, whole->filter, whole->visitor->split(whole->visitor));
	memcpy(part->walk.rules, whole->rules, whole->function_room);
	part->walk.is_part = true;
}

// Returns whether the walk can go on.
static bool conclude(struct walk *whole, struct part *part, bool wanted)
{
	struct call_visitor *visitor = part->walk.visitor;
	bool good = wanted && can_join(whole, part);
	VEC_RESERVE(&part->ids, 1);
	whole->visitor->merge(whole->visitor, visitor, good ? part->ids.items : NULL);
	if (good)
		join(whole, part);
	walk_discard(&part->walk);
	VEC_EACH(carry, &part->carries)
		VEC_FREE(&carry->endings);
	VEC_FREE(&part->carries);
	VEC_FREE(&part->ids);
	return good || (wanted && walk_chunks(whole, part->first, part->end, true));
}

bool parts_are_possible(const struct walk *walk)
{
	const struct trace *trace = walk->trace;
	return walk->visitor->split && trace->checkpoints.count && !trace->snapshot_cause && !trace->demotions.count &&
	       trace->functions.count <= MOST_FUNCTIONS && !walk->from_ns && walk->to_ns == UINT64_MAX &&
	       !walk->visitor->starts_from_ns && !walk->visitor->starts_to_ns && !walk->filter->threads.count &&
	       !filter_picks_goroutines(walk->filter) && usable_cores() > 1;
}

void parts_walk(struct walk *walk)
{
	const struct trace *trace = walk->trace;
	const struct checkpoint_place *checkpoints = trace->checkpoints.items;
	size_t stretches = trace->checkpoints.count + 1;
	size_t cores = usable_cores();
	AUTO_FREE struct part *parts = NEW_ARRAY(struct part, cores);
	bool sound = true;
	for (size_t next = 0; next < stretches && sound && !walk->visitor->done;) {
		size_t count = MIN(cores, stretches - next);
		for (size_t i = 0; i < count; i++, next++) {
			parts[i] = (struct part){
				.start = next ? &checkpoints[next - 1] : NULL,
				.first = next ? checkpoints[next - 1].next_events : 0,
				.end = next + 1 < stretches ? checkpoints[next].next_events : trace->event_chunks.count,
			};
			if (i)
				prepare(&parts[i], walk);
		}
		parallel_for(count, 1, read_parts, &(struct batch){walk, parts});
		sound = parts[0].sound;
		for (size_t i = 1; i < count; i++)
			sound = conclude(walk, &parts[i], sound && !walk->visitor->done);
	}
}
