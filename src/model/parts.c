#include "model/parts.h"

#include "base/parallel.h"
#include "model/carry.h"
#include "model/checkpoint.h"
#include "model/chunks.h"
#include "model/frames.h"
#include "model/walk.h"

enum {
	// Each part keeps totals for every function.
	MOST_FUNCTIONS = 1 << 18
};

struct part {
	struct walk walk;
	const struct checkpoint_place *start;
	size_t first, end; // chunks
	VEC(struct carry) carries;
	VEC(int64_t) ids; // of the calls that it began with, in the whole walk
	uint64_t hash;    // of the threads
	bool sound;
};

struct batch {
	struct walk *whole;
	struct part *parts; // the first stands for the whole walk
	struct event_chunk rooms[MAX_WORKERS];
};

static uint64_t hash_stack(const struct placed_stack *placed)
{
	const struct stack *stack = placed->stack;
	uint64_t hash = hash_mix(hash_mix(hash_mix(placed->place, placed->key), stack->floor), stack->floor_kind);
	hash = hash_mix(hash_mix(hash, stack->sp), stack->signal_top);
	VEC_EACH(call, &stack->calls)
		hash = hash_mix(hash_mix(hash, (uint64_t)call->function << 32 | call->sp),
				2 * !call->tail_call_at + call->spans_loss);
	return hash;
}

static uint64_t hash_threads(const struct walk *walk)
{
	uint64_t hash = 0;
	for (const struct thread_state *thread = walk->threads; thread < walk->threads + walk->thread_count; thread++)
		if (thread->stack)
			hash = hash_mix(hash_mix(hash, thread->old_sp), thread->task_id);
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
	part->hash = hash_threads(walk);
	int64_t id = 0;
	VEC_EACH(placed, &stacks) {
		VEC_PUSH(&part->carries, (struct carry){
						 .placed = *placed,
						 .hash = hash_stack(placed),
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
		part->sound = walk_chunks(is_whole ? batch->whole : &part->walk, part->first, part->end,
					  &batch->rooms[parallel_worker()]);
	}
}

// Also gives each carry the whole walk's stack.
static bool can_join(const struct walk *whole, struct part *part)
{
	AUTO_VEC placed_stack_vec stacks = walk_list_stacks(whole);
	VEC_SORT(&stacks, compare_places);
	if (!part->sound || stacks.count != part->carries.count || hash_threads(whole) != part->hash)
		return false;
	for (size_t i = 0; i < stacks.count; i++) {
		part->carries.items[i].placed = stacks.items[i];
		VEC_EACH(call, &stacks.items[i].stack->calls)
			VEC_PUSH(&part->ids, call->id);
		if (hash_stack(&stacks.items[i]) != part->carries.items[i].hash)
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
struct offset {
	uint64_t clock, events;
};

static struct offset offset_of_stack(const struct stack *real)
{
	return real ? (struct offset){real->now - CLOCK_START, real->events} : (struct offset){0};
}

static struct offset offset_of_thread(const struct thread_state *real)
{
	struct offset offset = offset_of_stack(real->stack);
	return (struct offset){real->clock_base + offset.clock, real->events_base + offset.events};
}

static struct open_call combine(struct open_call real, const struct open_call *later, struct offset offset)
{
	real.children += later->children;
	real.children_events += later->children_events;
	real.parked_ns += later->parked_ns;
	real.off_cpu_ns += later->off_cpu_ns;
	real.spans_loss = later->spans_loss;
	if (later->tail_call_at && later->tail_call_at != BEFORE_PART)
		real.tail_call_at = later->tail_call_at + offset.clock;
	return real;
}

static void announce(struct walk *walk, struct stack *stack)
{
	frames_announce(walk, &(struct thread_state){.stack = stack, .shown = true});
}

static void play_back(struct walk *whole, struct carry *carry)
{
	struct stack *real = carry->placed.stack;
	if (carry->resumed) {
		struct offset offset = offset_of_thread(&whole->threads[carry->resumption.thread]);
		carry->resumption.clock += offset.clock;
		carry->resumption.events += offset.events;
		stack_resume(real, carry->resumption);
	}
	struct offset offset = offset_of_stack(real);
	VEC_EACH(ending, &carry->endings) {
		if (ending->call.shown && !real->announced)
			announce(whole, real);
		stack_focus(&whole->stacks, real);
		struct open_call *call = &VEC_POP(&real->calls);
		*call = combine(*call, &ending->call, offset);
		ending->pace.now += offset.clock;
		ending->pace.events += offset.events;
		step_close(whole,
			   &(struct thread_state){.stack = real, .index = ending->thread, .task_id = ending->task_id},
			   call, real->calls.count > 0, ending->outcome, ending->pace, whole->visitor->leave);
	}
}

static void take_payloads(struct stack *stack, struct stack *real, size_t index)
{
	VEC_EXTEND_TO(&stack->payloads, index + 1);
	struct call_payloads unused = stack->payloads.items[index];
	stack->payloads.items[index] = real->payloads.items[index];
	real->payloads.items[index] = unused;
}

static void rebase_stack(const struct walk *whole, struct walk *walk, const struct placed_stack *placed,
			 const int64_t *ids)
{
	struct stack *stack = placed->stack;
	struct stack *real = stack->carry ? stack->carry->placed.stack : NULL;
	struct offset offset = offset_of_stack(real);
	struct offset left = offset_of_thread(&whole->threads[stack->left.thread]);
	for (size_t i = 0; i < stack->calls.count; i++) {
		struct open_call *call = &stack->calls.items[i];
		if (call->id < 0)
			call->id = ids[-1 - call->id];
		if (i < stack->carried) {
			*call = combine(real->calls.items[i], call, offset);
			if (call->has_payloads)
				take_payloads(stack, real, i);
			continue;
		}
		call->start += offset.clock;
		call->start_events += offset.events;
		if (call->tail_call_at)
			call->tail_call_at += offset.clock;
	}
	bool away = real && stack->carry->away;
	stack->now += offset.clock;
	stack->events += offset.events;
	if (away) {
		stack->left.time_ns = real->left.time_ns;
		stack->left.clock = real->left.clock;
		stack->left.events = real->left.events;
	} else {
		stack->left.clock += left.clock;
		stack->left.events += left.events;
	}
	stack->carry = NULL;
	stack->carried = 0;
	if (placed->place == PLACE_THREAD) {
		walk->threads[placed->key].clock_base -= offset.clock;
		walk->threads[placed->key].events_base -= offset.events;
	}
	// Its tags were the part's visitor's.
	if (stack->announced || (real && real->announced))
		announce(walk, stack);
}

static void rebase_threads(const struct walk *whole, struct walk *walk)
{
	for (uint32_t i = 0; i < whole->thread_count; i++) {
		struct thread_state *thread = &walk->threads[i];
		struct offset offset = offset_of_thread(&whole->threads[i]);
		thread->clock_base += offset.clock;
		thread->events_base += offset.events;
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
	walk.summary.samples += whole->summary.samples;
	walk.summary.lost_events += whole->summary.lost_events;
	walk.summary.unplaced_calls += whole->summary.unplaced_calls;
	walk.summary.duration_ns = MAX(walk.summary.duration_ns, whole->summary.duration_ns);
	part->walk = *whole;
	*whole = walk;
}

static void prepare(struct part *part, struct walk *whole)
{
	walk_init(&part->walk, whole->trace, whole->rules.filter, whole->visitor->split(whole->visitor));
	for (size_t i = 0; i < whole->rules.by_function.count; i++)
		part->walk.rules.by_function.items[i] = whole->rules.by_function.items[i];
	part->walk.rules.hides_functions = whole->rules.hides_functions;
	part->walk.is_part = true;
}

// Returns whether the walk can go on.
static bool conclude(struct walk *whole, struct part *part, bool wanted)
{
	struct call_visitor *visitor = part->walk.visitor;
	bool good = wanted && can_join(whole, part);
	VEC_RESERVE(&part->ids, 1);
	bool has_stretches = good && whole->visitor->begin_stretch;
	if (has_stretches)
		whole->visitor->begin_stretch(whole->visitor, whole, part->first);
	whole->visitor->merge(whole->visitor, visitor, good ? part->ids.items : NULL);
	if (has_stretches)
		walk_tag_again(whole);
	if (good)
		join(whole, part);
	walk_discard(&part->walk);
	VEC_EACH(carry, &part->carries)
		VEC_FREE(&carry->endings);
	VEC_FREE(&part->carries);
	VEC_FREE(&part->ids);
	if (wanted && !good)
		return walk_chunks(whole, part->first, part->end, NULL);
	return good;
}

bool parts_are_possible(const struct walk *walk)
{
	const struct trace *trace = walk->trace;
	const struct call_visitor *visitor = walk->visitor;
	const struct filter *filter = walk->rules.filter;
	bool trace_suits = trace->checkpoints.count && !trace->snapshot_cause && !trace->demotions.count &&
			   trace->functions.count <= MOST_FUNCTIONS;
	bool has_window =
		walk->from_ns || walk->to_ns != UINT64_MAX || visitor->starts_from_ns || visitor->starts_to_ns;
	bool picks_tasks = filter->threads.count || filter_picks_tasks(filter);
	return visitor->split && trace_suits && !has_window && !picks_tasks && usable_cores() > 1;
}

// Stretch 0 lies before the first checkpoint.
static struct part part_for_stretch(const struct trace *trace, size_t stretch)
{
	struct part part = {.end = trace->event_chunks.count};
	if (stretch > 0) {
		part.start = &trace->checkpoints.items[stretch - 1];
		part.first = part.start->next_events;
	}
	if (stretch < trace->checkpoints.count)
		part.end = trace->checkpoints.items[stretch].next_events;
	return part;
}

void parts_walk(struct walk *walk)
{
	const struct trace *trace = walk->trace;
	size_t stretches = trace->checkpoints.count + 1;
	size_t cores = usable_cores();
	AUTO_FREE struct part *parts = NEW_ARRAY(struct part, cores);
	struct batch batch = {.whole = walk, .parts = parts};
	bool sound = true;
	for (size_t next = 0; next < stretches && sound && !walk->visitor->done;) {
		size_t count = MIN(cores, stretches - next);
		for (size_t i = 0; i < count; i++, next++) {
			parts[i] = part_for_stretch(trace, next);
			if (i)
				prepare(&parts[i], walk);
		}
		parallel_for(count, 1, read_parts, &batch);
		sound = parts[0].sound;
		for (size_t i = 1; i < count; i++)
			sound = conclude(walk, &parts[i], sound && !walk->visitor->done);
	}
	for (size_t i = 0; i < MAX_WORKERS; i++)
		event_chunk_deinit(&batch.rooms[i]);
}
