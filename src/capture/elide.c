#include "capture/elide.h"

#include "analysis/profile.h"
#include "base/bitmap.h"
#include "model/plain_steps.h"
#include "trace/encoder.h"

static const uint64_t TOTALS_INTERVAL_NS = 250 * NS_PER_MS;

// The events from a short call's entry to its exit.
struct gap {
	uint32_t first, last;
	uint64_t ns, events;
	// Unless it is NULL, how far the run's extras have been read after the last. Then the other two are that
	// event's.
	const uint8_t *extras;
	uint64_t time_ns;
	uint32_t sp;
};

struct elider {
	struct call_visitor visitor;
	struct trace *outline;
	struct live_walk *walk;
	struct encoder encoder;
	uint64_t min_duration_ns;
	struct event_chunk chunk;
	uint32_t base;          // a call's tag is this plus the position of its entry
	struct bitmap barriers; // the positions that no gap may reach
	VEC(struct gap) gaps;
	VEC(struct call) ending; // at one exit, which goes only if they all do
	size_t exit;
	VEC(struct function_totals) totals;
	struct map totals_by_key;
	index_vec latest_rows; // for each function: which of those it had last, or NO_INDEX
	uint64_t latest_ns, written_ns;
	byte_vec more;
	bool is_barrier[UINT16_MAX + 1]; // by symbol
};

__attribute__((noinline)) static uint32_t find_row(struct elider *elider, uint32_t function, uint32_t thread)
{
	uint64_t key = (uint64_t)thread << 32 | function;
	uint32_t row = map_get(&elider->totals_by_key, key);
	if (row == NO_INDEX) {
		row = (uint32_t)elider->totals.count;
		map_put(&elider->totals_by_key, key, row);
		VEC_PUSH(&elider->totals, TOTALS_OF_NOTHING(function, thread));
	}
	return elider->latest_rows.items[function] = row;
}

ALWAYS_INLINE void add_to_totals(struct call_visitor *visitor, const struct call *call)
{
	struct elider *elider = (struct elider *)visitor;
	uint32_t row = elider->latest_rows.items[call->function];
	if (UNLIKELY(row == NO_INDEX || elider->totals.items[row].thread != call->thread))
		row = find_row(elider, call->function, call->thread);
	totals_add_encodable(&elider->totals.items[row], call);
}

static bool can_elide(const struct elider *elider)
{
	VEC_EACH(call, &elider->ending)
		if (call->outcome != OUTCOME_RETURNED || call->inherited ||
		    call->duration_ns >= elider->min_duration_ns)
			return false;
	uint32_t first = VEC_LAST(&elider->ending).tag - elider->base;
	if (first >= elider->exit || bitmap_next(&elider->barriers, first + 1, elider->exit + 1) <= elider->exit)
		return false;
	uint32_t kind = elider->chunk.shapes.items[elider->chunk.symbols[elider->exit]].kind;
	return kind == EVENT_EXIT || kind == EVENT_EXIT_WITH;
}

static void settle_exit(struct elider *elider)
{
	if (!elider->ending.count)
		return;
	if (can_elide(elider)) {
		const struct call *outermost = &VEC_LAST(&elider->ending);
		struct gap gap = {
			.first = outermost->tag - elider->base,
			.last = (uint32_t)elider->exit,
			.ns = outermost->duration_ns,
			.events = outermost->events,
		};
		while (elider->gaps.count && VEC_LAST(&elider->gaps).first - gap.first <= gap.last - gap.first)
			elider->gaps.count--;
		VEC_PUSH(&elider->gaps, gap);
		VEC_EACH(call, &elider->ending)
			add_to_totals(&elider->visitor, call);
	} else {
		bitmap_add(&elider->barriers, elider->exit);
	}
	elider->ending.count = 0;
}

static uint32_t note_entry(struct call_visitor *visitor, const struct call *call)
{
	(void)call;
	return ((struct elider *)visitor)->base + (uint32_t)visitor->position;
}

static void note_exit(struct call_visitor *visitor, const struct call *call)
{
	struct elider *elider = (struct elider *)visitor;
	if (visitor->position != elider->exit)
		settle_exit(elider);
	elider->exit = visitor->position;
	VEC_PUSH(&elider->ending, *call);
}

// A plain call's depth is how many gaps there were when it began.
ALWAYS_INLINE void note_plain_entry(struct call_visitor *visitor, struct open_call *frame, size_t position)
{
	struct elider *elider = (struct elider *)visitor;
	frame->tag = elider->base + (uint32_t)position;
	frame->depth = (uint32_t)elider->gaps.count;
}

ALWAYS_INLINE bool elide_plain_exit(struct call_visitor *visitor, const struct plain_exit *exit)
{
	struct elider *elider = (struct elider *)visitor;
	if (exit->duration_ns >= elider->min_duration_ns)
		return false;
	struct gap *gap = &elider->gaps.items[exit->outermost->depth];
	elider->gaps.count = exit->outermost->depth + 1;
	gap->first = exit->outermost->tag - elider->base;
	gap->last = (uint32_t)exit->position;
	gap->ns = exit->duration_ns;
	gap->events = exit->events;
	gap->extras = exit->extras;
	gap->time_ns = exit->time_ns;
	gap->sp = exit->outermost->sp;
	return true;
}

static void join_neighbours(struct elider *elider, size_t from)
{
	struct gap *gaps = elider->gaps.items;
	size_t kept = from;
	for (size_t i = from; i < elider->gaps.count; i++) {
		struct gap gap = gaps[i];
		if (kept > from && gaps[kept - 1].last + 1 == gap.first) {
			kept--;
			gap.first = gaps[kept].first;
			gap.ns += gaps[kept].ns;
			gap.events += gaps[kept].events;
		}
		gaps[kept++] = gap;
	}
	elider->gaps.count = kept;
}

static void run_ordinary(struct walk *walk, struct thread_state *thread, const struct event_chunk *chunk,
			 struct event_run *run)
{
	struct elider *elider = (struct elider *)walk->visitor;
	if (!plain_steps_suit(walk, thread)) {
		step_ordinary(walk, thread, chunk, run, note_entry, note_exit);
		return;
	}
	settle_exit(elider);
	size_t before = elider->gaps.count;
	VEC_RESERVE(&elider->gaps, before + (run->end - run->next));
	step_plainly(walk, thread, chunk, run,
		     (struct plain_callbacks){
			     .opened = note_plain_entry, .accepts = elide_plain_exit, .leave = add_to_totals});
	join_neighbours(elider, before);
}

struct elider *elider_create(struct trace *outline, struct trace_writer *writer, uint64_t min_duration_ns)
{
	struct elider *elider = NEW(struct elider);
	elider->visitor = (struct call_visitor){.enter = note_entry, .leave = note_exit, .run_ordinary = run_ordinary};
	elider->outline = outline;
	elider->min_duration_ns = min_duration_ns;
	elider->walk = live_walk_create(outline, &elider->visitor);
	encoder_init(&elider->encoder, writer);
	return elider;
}

static void forget_totals(struct elider *elider)
{
	VEC_EACH(totals, &elider->totals) {
		histogram_deinit(&totals->durations);
		elider->latest_rows.items[totals->function] = NO_INDEX;
	}
	elider->totals.count = 0;
	map_clear(&elider->totals_by_key);
}

void elider_destroy(struct elider *elider)
{
	if (!elider)
		return;
	forget_totals(elider);
	live_walk_destroy(elider->walk);
	encoder_deinit(&elider->encoder);
	event_chunk_deinit(&elider->chunk);
	VEC_FREE(&elider->gaps);
	VEC_FREE(&elider->ending);
	VEC_FREE(&elider->totals);
	VEC_FREE(&elider->latest_rows);
	VEC_FREE(&elider->more);
	map_deinit(&elider->totals_by_key);
	free(elider);
}

// `last` is the thread's previous event, and becomes this one.
static void encode(struct encoder *encoder, struct event *last, const struct event *event)
{
	struct shape shape = {.kind = event->kind, .detail = event->detail, .sp_change = event->sp - last->sp};
	encoder_add_event(encoder, shape, event->time_ns - last->time_ns, event->value, event->more);
	*last = *event;
}

// Neighbouring gaps become one event. Returns the next gap.
static const struct gap *skip_gaps(struct elider *elider, struct event_run *run, const struct gap *gap,
				   struct event *last)
{
	struct gap sum = {.first = gap->first};
	for (; gap->first == run->next && run->next < run->end; gap++) {
		sum.ns += gap->ns;
		sum.events += gap->events;
		if (gap->extras) {
			run->next = gap->last + 1;
			run->extras.at = gap->extras;
			run->time_ns = gap->time_ns;
			run->sp = gap->sp;
		}
		while (run->next <= gap->last)
			event_run_next(&elider->chunk, run);
	}
	elider->more.count = 0;
	bytes_uleb(&elider->more, sum.ns);
	bytes_uleb(&elider->more, sum.events);
	struct event elided = {
		.kind = EVENT_ELIDED,
		.sp = last->sp,
		.time_ns = run->time_ns,
		.value = run->next - sum.first,
		.more = cursor_over(elider->more.items, elider->more.count),
	};
	encode(&elider->encoder, last, &elided);
	return gap;
}

static int compare_gaps(const void *a, const void *b)
{
	return COMPARE(((const struct gap *)a)->first, ((const struct gap *)b)->first);
}

static void write_rest(struct elider *elider)
{
	struct encoder *encoder = &elider->encoder;
	VEC_PUSH(&elider->gaps, (struct gap){.first = UINT32_MAX});
	VEC_SORT(&elider->gaps, compare_gaps);
	const struct gap *gap = elider->gaps.items;
	VEC_EACH(run, &elider->chunk.runs) {
		struct event start = {.sp = run->sp, .time_ns = run->time_ns}, last = start;
		if (run->starts_round)
			encoder_begin_round(encoder);
		encoder_begin_run(encoder);
		while (run->next < run->end) {
			if (run->next == gap->first) {
				gap = skip_gaps(elider, run, gap, &last);
				continue;
			}
			struct event event = event_run_next(&elider->chunk, run);
			encode(encoder, &last, &event);
		}
		encoder_end_run(encoder, run->thread, start.time_ns, start.sp);
		elider->latest_ns = MAX(elider->latest_ns, last.time_ns);
	}
	elider->gaps.count = 0;
}

void elider_write_totals(struct elider *elider)
{
	VEC_EACH(totals, &elider->totals) {
		struct event last = {.time_ns = elider->latest_ns};
		elider->more.count = 0;
		totals_encode(totals, &elider->more);
		encoder_begin_run(&elider->encoder);
		struct event event = {
			.kind = EVENT_TOTALS,
			.detail = totals->function,
			.time_ns = last.time_ns,
			.value = totals_calls(totals),
			.more = cursor_over(elider->more.items, elider->more.count),
		};
		encode(&elider->encoder, &last, &event);
		encoder_end_run(&elider->encoder, totals->thread, last.time_ns, 0);
	}
	forget_totals(elider);
	encoder_flush(&elider->encoder);
	elider->written_ns = elider->latest_ns;
}

static bool is_about_calls(uint32_t kind)
{
	return kind < FIRST_EVENT_WITH_VALUE || kind == EVENT_ENTER_WITH || kind == EVENT_EXIT_WITH;
}

static void find_barriers(struct elider *elider, size_t count)
{
	const struct event_chunk *chunk = &elider->chunk;
	bitmap_init(&elider->barriers, 0, count);
	VEC_EACH(run, &chunk->runs)
		bitmap_add(&elider->barriers, run->next);
	for (size_t i = 0; i < chunk->shapes.count; i++)
		elider->is_barrier[i] = !is_about_calls(chunk->shapes.items[i].kind);
	elider->is_barrier[SYMBOL_ESCAPE] = true;
	const uint16_t *symbols = chunk->symbols;
#pragma GCC unroll 4
	for (size_t i = 0; i < count; i++)
		if (UNLIKELY(elider->is_barrier[symbols[i]]))
			bitmap_add(&elider->barriers, i);
}

void elider_take(struct elider *elider, const struct column_data columns[COLUMN_COUNT])
{
	struct event_chunk *chunk = &elider->chunk;
	size_t count = columns[COLUMN_DELTAS].size;
	event_chunk_view(chunk, elider->outline, columns);
	find_barriers(elider, count);
	while (elider->latest_rows.count < elider->outline->functions.count)
		VEC_PUSH(&elider->latest_rows, NO_INDEX);
	live_walk_chunk(elider->walk, chunk);
	settle_exit(elider);
	bitmap_deinit(&elider->barriers);
	elider->base += (uint32_t)count;
	event_chunk_view(chunk, elider->outline, columns);
	write_rest(elider);
	if (elider->latest_ns - elider->written_ns >= TOTALS_INTERVAL_NS)
		elider_write_totals(elider);
	encoder_flush(&elider->encoder);
}
