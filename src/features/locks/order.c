// The order is worked out again with a node for each *life* of a lock. A life ends when its memory is allocated anew,
// or when it lies on a stack below a call that begins or ends.
#include "features/locks/order.h"

enum {
	// So much below a call is taken to be its own stack.
	STACK_REACH = 64 << 10,
	MAX_HELD = 64,
};

struct life {
	uint32_t lock, first_thread;
	bool has_other_threads;
	bool is_lasting; // it is a variable or on the heap, and so not known to be any one thread's
};

// A lock that is on some edge.
struct watched_lock {
	uint64_t place; // its process, and the part of its address that stack pointers have
	uint32_t lock;
	uint32_t life; // NO_INDEX between two
	bool is_lasting;
};

struct holding {
	uint32_t life, depth;
	bool shared;
};

struct holder {
	VEC(struct holding) held;
	bool has_ended;
};

struct order {
	struct call_visitor visitor;
	const struct locks *locks;
	VEC(struct watched_lock) watched; // by place
	struct map watched_by_lock, edge_by_key;
	VEC(struct life) lives;
	edge_vec edges; // between lives
	struct holder *holders;
};

static uint64_t place_of(uint32_t process, uint64_t address)
{
	return (uint64_t)process << 32 | (uint32_t)address;
}

static size_t watched_before(const struct order *order, uint64_t place)
{
	return place ? COUNT_UP_TO(order->watched.items, order->watched.count, place, place - 1) : 0;
}

static void pass_call(struct call_visitor *visitor, const struct call *call)
{
	struct order *order = (struct order *)visitor;
	// The stack pointers of a runtime's task are not addresses.
	if (call->task.kind == TASK_KIND_RUNTIME)
		return;
	uint32_t sp = call->frame->sp;
	uint64_t top = place_of(order->locks->trace->threads.items[call->thread].process, sp);
	for (size_t i = watched_before(order, top - MIN(sp, STACK_REACH)); i < watched_before(order, top); i++)
		if (!order->watched.items[i].is_lasting)
			order->watched.items[i].life = NO_INDEX;
}

static uint32_t enter(struct call_visitor *visitor, const struct call *call)
{
	pass_call(visitor, call);
	return 0;
}

static void pass_allocation(struct order *order, const struct event_context *now)
{
	uint64_t address = now->event->value;
	uint64_t size = (uint64_t)now->event->detail * ALLOCATION_UNIT;
	uint64_t first = place_of(now->process, address);
	for (size_t i = watched_before(order, first); i < watched_before(order, first + size); i++) {
		struct watched_lock *watched = &order->watched.items[i];
		const struct trace_lock *lock = &trace_locks(order->locks->trace)->items[watched->lock];
		if (lock->process != now->process || lock->address - address >= size)
			continue;
		watched->life = NO_INDEX;
		watched->is_lasting = true;
	}
}

// A new thread may be given the stack of one that has ended.
static bool ended_with_thread(const struct order *order, const struct life *life)
{
	return !life->is_lasting && !life->has_other_threads && order->holders[life->first_thread].has_ended;
}

static uint32_t obtain_life(struct order *order, struct watched_lock *watched, uint32_t thread)
{
	if (watched->life == NO_INDEX || ended_with_thread(order, &order->lives.items[watched->life])) {
		watched->life = (uint32_t)order->lives.count;
		VEC_PUSH(&order->lives, (struct life){.lock = watched->lock,
						      .first_thread = thread,
						      .is_lasting = watched->is_lasting});
	}
	struct life *life = &order->lives.items[watched->life];
	life->has_other_threads |= thread != life->first_thread;
	return watched->life;
}

static struct holding *find_holding(const struct order *order, const struct holder *holder, uint32_t lock)
{
	VEC_EACH(holding, &holder->held)
		if (order->lives.items[holding->life].lock == lock)
			return holding;
	return NULL;
}

// Only edges that the first walk found count, so its filters hold here too.
static void add_edge(struct order *order, const struct holding *held, const struct holding *taken,
		     const struct event_context *now)
{
	const struct life *lives = order->lives.items;
	uint32_t known = map_get(&order->locks->edge_by_key, edge_key(lives[held->life].lock, lives[taken->life].lock));
	if (known == NO_INDEX)
		return;
	uint64_t key = edge_key(held->life, taken->life);
	uint32_t index = map_get(&order->edge_by_key, key);
	if (index == NO_INDEX) {
		index = (uint32_t)order->edges.count;
		map_put(&order->edge_by_key, key, index);
		VEC_PUSH(&order->edges, (struct order_edge){
						.held = held->life,
						.taken = taken->life,
						.stack = trace_stack_in(order->locks->trace, now->event->value),
						.thread = now->thread,
					});
	}
	order->edges.items[index].exclusive |= !held->shared || !taken->shared;
}

static void drop_holding(struct holder *holder, struct holding *holding)
{
	VEC_REMOVE(&holder->held, (size_t)(holding - holder->held.items), 1);
}

static void pass_lock_step(struct order *order, struct watched_lock *watched, const struct event_context *now)
{
	struct holder *holder = &order->holders[now->thread];
	struct holding *again = find_holding(order, holder, watched->lock);
	uint32_t flags = now->event->detail;
	uint32_t step = flags & LOCK_STEP_MASK;
	if (step == LOCK_RELEASED && again && !--again->depth)
		drop_holding(holder, again);
	if (step != LOCK_ACQUIRED)
		return;
	if (again) {
		again->depth++;
		return;
	}
	struct holding taken = {
		.life = obtain_life(order, watched, now->thread),
		.depth = 1,
		.shared = flags & LOCK_STEP_SHARED,
	};
	if (!(flags & LOCK_STEP_TRIED))
		VEC_EACH(held, &holder->held)
			add_edge(order, held, &taken, now);
	if (holder->held.count == MAX_HELD)
		drop_holding(holder, holder->held.items);
	VEC_PUSH(&holder->held, taken);
}

static void on_event(struct call_visitor *visitor, const struct event_context *now)
{
	struct order *order = (struct order *)visitor;
	order->holders[now->thread].has_ended = now->event->kind == EVENT_END;
	if (now->event->kind == EVENT_ALLOCATED)
		pass_allocation(order, now);
	if (now->event->kind != EVENT_LOCK)
		return;
	uint32_t watched = map_get(&order->watched_by_lock, trace_lock_in(order->locks->trace, now->event->value));
	if (watched != NO_INDEX)
		pass_lock_step(order, &order->watched.items[watched], now);
}

static int compare_places(const void *a, const void *b)
{
	return COMPARE(((const struct watched_lock *)a)->place, ((const struct watched_lock *)b)->place);
}

static void find_watched(struct order *order)
{
	const struct trace *trace = order->locks->trace;
	AUTO_FREE bool *on_edge = NEW_ARRAY(bool, trace_locks(trace)->count);
	VEC_EACH(edge, &order->locks->edges)
		on_edge[edge->held] = on_edge[edge->taken] = true;
	for (uint32_t i = 0; i < trace_locks(trace)->count; i++) {
		const struct trace_lock *lock = &trace_locks(trace)->items[i];
		if (on_edge[i])
			VEC_PUSH(&order->watched, (struct watched_lock){
							  .place = place_of(lock->process, lock->address),
							  .lock = i,
							  .life = NO_INDEX,
							  .is_lasting = lock->name != NULL,
						  });
	}
	VEC_SORT(&order->watched, compare_places);
	for (uint32_t i = 0; i < order->watched.count; i++)
		map_put(&order->watched_by_lock, order->watched.items[i].lock, i);
}

// A lock that only its own thread ever takes makes nobody wait.
static void drop_private_edges(struct order *order)
{
	size_t kept = 0;
	VEC_EACH(edge, &order->edges) {
		const struct life *held = &order->lives.items[edge->held];
		const struct life *taken = &order->lives.items[edge->taken];
		if ((held->is_lasting || held->has_other_threads) && (taken->is_lasting || taken->has_other_threads))
			order->edges.items[kept++] = *edge;
	}
	order->edges.count = kept;
}

// Turns lives into locks again. Returns a key that the same cycle has in all of its lives.
static uint64_t restate_cycle(const struct order *order, struct order_cycle *cycle)
{
	const struct locks *locks = order->locks;
	uint64_t sum = 0;
	VEC_EACH(edge, &cycle->edges) {
		edge->held = order->lives.items[edge->held].lock;
		edge->taken = order->lives.items[edge->taken].lock;
		uint64_t key = edge_key(edge->held, edge->taken);
		edge->count = locks->edges.items[map_get(&locks->edge_by_key, key)].count;
		sum += hash_mix(hash_mix(0, key), 0);
	}
	return sum;
}

static void find_cycles(const struct order *order, cycle_vec *cycles)
{
	AUTO(map_deinit) struct map seen = {0};
	size_t kept = 0;
	cycles_find(&order->edges, order->lives.count, cycles);
	VEC_EACH(cycle, cycles) {
		uint64_t key = restate_cycle(order, cycle);
		if (map_get(&seen, key) == NO_INDEX)
			cycles->items[kept++] = *cycle;
		else
			VEC_FREE(&cycle->edges);
		map_put(&seen, key, 0);
	}
	cycles->count = kept;
}

static bool has_only_variables(const struct locks *locks)
{
	VEC_EACH(cycle, &locks->order_cycles)
		VEC_EACH(edge, &cycle->edges)
			if (!trace_locks(locks->trace)->items[edge->held].name)
				return false;
	return true;
}

void lock_order_confirm(struct locks *locks, struct trace *trace)
{
	if (has_only_variables(locks))
		return;
	struct order order = {
		.visitor = {.enter = enter, .leave = pass_call, .in_time_order = true, .on_event = on_event},
		.locks = locks,
		.holders = NEW_ARRAY(struct holder, trace->threads.count),
	};
	find_watched(&order);
	calls_walk(trace, &FILTER_EVERYTHING, &order.visitor);
	drop_private_edges(&order);
	cycles_deinit(&locks->order_cycles);
	find_cycles(&order, &locks->order_cycles);
	for (size_t i = 0; i < trace->threads.count; i++)
		VEC_FREE(&order.holders[i].held);
	free(order.holders);
	VEC_FREE(&order.watched);
	VEC_FREE(&order.lives);
	VEC_FREE(&order.edges);
	map_deinit(&order.watched_by_lock);
	map_deinit(&order.edge_by_key);
}
