#include "capture/elide.h"

#include "analysis/profile.h"
#include "base/bitmap.h"
#include "trace/encoder.h"

static const uint64_t TOTALS_INTERVAL_NS = 250 * NS_PER_MS;

// The events from a short call's entry to its exit.
struct gap {
	uint32_t first, last;
	uint64_t ns, events;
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
	uint64_t latest_ns, written_ns;
	byte_vec more;
};

static void add_to_totals(struct elider *elider, const struct call *call)
{
	uint64_t key = (uint64_t)call->thread << 32 | call->function;
	uint32_t row = map_get(&elider->totals_by_key, key);
	if (row == NO_INDEX) {
		row = (uint32_t)elider->totals.count;
		map_put(&elider->totals_by_key, key, row);
		VEC_PUSH(&elider->totals, TOTALS_OF_NOTHING(call->function, call->thread));
	}
	totals_add_call(&elider->totals.items[row], call);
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
			add_to_totals(elider, call);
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

struct elider *elider_create(struct trace *outline, struct trace_writer *writer, uint64_t min_duration_ns)
{
	struct elider *elider = NEW(struct elider);
	*elider = (struct elider){
		.visitor = {.enter = note_entry, .leave = note_exit},
		.outline = outline,
		.min_duration_ns = min_duration_ns,
	};
	elider->walk = live_walk_create(outline, &elider->visitor);
	encoder_init(&elider->encoder, writer);
	return elider;
}

static void forget_totals(struct elider *elider)
{
	VEC_EACH(totals, &elider->totals)
		histogram_deinit(&totals->durations);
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

void elider_take(struct elider *elider, const struct column_data columns[COLUMN_COUNT])
{
	struct event_chunk *chunk = &elider->chunk;
	size_t count = columns[COLUMN_DELTAS].size;
	event_chunk_view(chunk, elider->outline, columns);
	bitmap_init(&elider->barriers, 0, count);
	VEC_EACH(run, &chunk->runs)
		bitmap_add(&elider->barriers, run->next);
	for (size_t i = 0; i < count; i++)
		if (UNLIKELY(chunk->symbols[i] >= chunk->shapes.count ||
			     !is_about_calls(chunk->shapes.items[chunk->symbols[i]].kind)))
			bitmap_add(&elider->barriers, i);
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
