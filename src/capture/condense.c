#include "capture/condense.h"

#include "capture/hooks.h"
#include "trace/decoder.h"
#include "trace/encoder.h"

struct held_event {
	uint64_t time_ns, value;
	uint32_t kind, detail, sp;
	uint32_t more_offset, more_size;
	bool is_dropped;
};

struct held_thread {
	uint32_t number;
	VEC(struct held_event) events;
	index_vec calls;              // the places of the entries and tail calls that may yet go
	uint32_t syscall;             // likewise of the system call that it is in, or NO_INDEX
	uint32_t kept_sp;             // an entry there goes on with a call that stays
	bool knows_frames;            // there has been a call's event since anything that moves stacks
	uint32_t sample;              // the place of the one that stands for those after it, or NO_INDEX
	struct map count_by_function; // a place in `counts`
	VEC(struct held_event) counts;
};

struct condenser {
	uint64_t least_ns, read_events;
	struct map thread_by_number;
	VEC(struct held_thread) threads;
	byte_vec more;
};

static void condenser_deinit(struct condenser *condenser)
{
	VEC_EACH(thread, &condenser->threads) {
		VEC_FREE(&thread->events);
		VEC_FREE(&thread->calls);
		VEC_FREE(&thread->counts);
		map_deinit(&thread->count_by_function);
	}
	VEC_FREE(&condenser->threads);
	VEC_FREE(&condenser->more);
	map_deinit(&condenser->thread_by_number);
}

static struct held_thread *obtain_thread(struct condenser *condenser, uint32_t number)
{
	if (map_get(&condenser->thread_by_number, number) == NO_INDEX) {
		map_put(&condenser->thread_by_number, number, (uint32_t)condenser->threads.count);
		VEC_PUSH(&condenser->threads,
			 (struct held_thread){.number = number, .syscall = NO_INDEX, .sample = NO_INDEX});
	}
	return &condenser->threads.items[map_get(&condenser->thread_by_number, number)];
}

// Returns its place.
static uint32_t keep(struct condenser *condenser, struct held_thread *thread, const struct event *event)
{
	struct held_event held = {
		.time_ns = event->time_ns,
		.value = event->value,
		.kind = event->kind,
		.detail = event->detail,
		.sp = event->sp,
		.more_offset = (uint32_t)condenser->more.count,
		.more_size = (uint32_t)cursor_left(&event->more),
	};
	bytes_append(&condenser->more, event->more.at, held.more_size);
	VEC_PUSH(&thread->events, held);
	return (uint32_t)thread->events.count - 1;
}

static void drop(struct held_thread *thread, uint32_t place)
{
	thread->events.items[place].is_dropped = true;
	while (thread->events.count && VEC_LAST(&thread->events).is_dropped)
		thread->events.count--;
}

static void add_count(struct held_thread *thread, uint32_t function, uint64_t calls)
{
	if (map_get(&thread->count_by_function, function) == NO_INDEX) {
		map_put(&thread->count_by_function, function, (uint32_t)thread->counts.count);
		VEC_PUSH(&thread->counts, (struct held_event){.kind = EVENT_COUNT, .detail = function});
	}
	thread->counts.items[map_get(&thread->count_by_function, function)].value += calls;
}

// Drops the calls at the exit's stack pointer, if they all began lately. Returns whether it did.
static bool drop_calls(const struct condenser *condenser, struct held_thread *thread, const struct event *exit)
{
	const struct held_event *events = thread->events.items;
	size_t first = thread->calls.count;
	while (first && events[thread->calls.items[first - 1]].sp == exit->sp)
		first--;
	if (first == thread->calls.count ||
	    exit->time_ns - events[thread->calls.items[first]].time_ns >= condenser->least_ns)
		return false;
	while (thread->calls.count > first) {
		uint32_t place = VEC_POP(&thread->calls);
		if (events[place].kind == EVENT_ENTER)
			add_count(thread, events[place].detail, 1);
		drop(thread, place);
	}
	return true;
}

static void take_call(struct condenser *condenser, struct held_thread *thread, const struct event *event)
{
	bool ends = event->kind == EVENT_EXIT || event->kind == EVENT_TAIL_BLIND;
	if (ends && drop_calls(condenser, thread, event))
		return;
	bool is_in_chain = thread->calls.count && thread->events.items[VEC_LAST(&thread->calls)].sp == event->sp;
	bool is_new = event->kind == EVENT_ENTER && thread->knows_frames && event->sp != thread->kept_sp;
	uint32_t place = keep(condenser, thread, event);
	thread->knows_frames = true;
	if (!ends && (is_new || is_in_chain)) {
		VEC_PUSH(&thread->calls, place);
		return;
	}
	// Whatever is around an event that stays must stay too.
	thread->calls.count = 0;
	thread->kept_sp = ends ? 0 : event->sp;
}

static void take_sample(struct condenser *condenser, struct held_thread *thread, const struct event *event)
{
	struct held_event *last = thread->sample == NO_INDEX ? NULL : &thread->events.items[thread->sample];
	if (last && event->time_ns - last->time_ns < condenser->least_ns)
		last->value += event->value;
	else
		thread->sample = keep(condenser, thread, event);
}

static void end_syscall(struct condenser *condenser, struct held_thread *thread, const struct event *event)
{
	uint32_t start = thread->syscall;
	thread->syscall = NO_INDEX;
	if (start != NO_INDEX && event->time_ns - thread->events.items[start].time_ns < condenser->least_ns)
		drop(thread, start);
	else
		keep(condenser, thread, event);
}

static void take(struct condenser *condenser, struct held_thread *thread, const struct event *event)
{
	switch (event->kind) {
	case EVENT_PROBE:
		return;
	case EVENT_ENTER:
	case EVENT_EXIT:
	case EVENT_TAIL:
	case EVENT_TAIL_BLIND:
		return take_call(condenser, thread, event);
	case EVENT_COUNT:
		return add_count(thread, event->detail, event->value);
	case EVENT_SAMPLE:
		return take_sample(condenser, thread, event);
	case EVENT_SYSCALL:
		thread->syscall = keep(condenser, thread, event);
		return;
	case EVENT_SYSCALL_END:
		return end_syscall(condenser, thread, event);
	case EVENT_OFF_CPU:
	case EVENT_STALL:
		if (event->value >= condenser->least_ns)
			keep(condenser, thread, event);
		return;
	default:
		break;
	}
	bool is_detail = false,
	     follows_kept_call = thread->events.count && VEC_LAST(&thread->events).kind == EVENT_SYSCALL_END;
	FEATURES_WITH(i, capture, is_detail)
		is_detail |= FEATURES[i]->capture->is_detail(event->kind, event->detail);
	if (!is_detail || follows_kept_call)
		keep(condenser, thread, event);
	if (!is_detail) {
		thread->calls.count = 0;
		thread->knows_frames = false;
	}
}

static bool take_chunk(struct condenser *condenser, struct event_chunk *chunk, const struct trace *outline,
		       struct cursor payload)
{
	struct column_data columns[COLUMN_COUNT];
	if (!chunk_columns_unpack(payload, COLUMN_COUNT, &chunk->buffers))
		return false;
	for (size_t i = 0; i < COLUMN_COUNT; i++)
		columns[i] = (struct column_data){chunk->buffers.columns[i].items, chunk->buffers.columns[i].count};
	if (!event_chunk_view(chunk, outline, columns))
		return false;
	VEC_EACH(run, &chunk->runs) {
		struct held_thread *thread = obtain_thread(condenser, run->thread);
		for (; run->next < run->end; condenser->read_events++) {
			struct event event = event_run_next(chunk, run);
			if (event_kind_has_payload(event.kind))
				return false;
			take(condenser, thread, &event);
		}
	}
	return true;
}

// Counts take no time, and come first: a thread's last event may be its end.
static size_t tidy(struct held_thread *thread, uint64_t from_ns)
{
	AUTO_VEC typeof(thread->events) old = thread->events;
	thread->events = (typeof(old)){0};
	VEC_EACH(count, &thread->counts) {
		count->time_ns = from_ns;
		VEC_PUSH(&thread->events, *count);
	}
	VEC_EACH(event, &old)
		if (!event->is_dropped)
			VEC_PUSH(&thread->events, *event);
	return thread->events.count;
}

static void write_thread(struct encoder *encoder, const struct condenser *condenser, const struct held_thread *thread)
{
	for (size_t first = 0; first < thread->events.count; first += ENCODER_MAX_RUN) {
		const struct held_event *start = &thread->events.items[first], *before = start;
		uint64_t time_ns = start->time_ns;
		encoder_begin_run(encoder);
		for (const struct held_event *event = start;
		     event < start + MIN(thread->events.count - first, ENCODER_MAX_RUN); before = event++) {
			struct shape shape = {
				.kind = event->kind, .detail = event->detail, .sp_change = event->sp - before->sp};
			struct cursor more = cursor_over(
				event->more_size ? condenser->more.items + event->more_offset : NULL, event->more_size);
			encoder_add_event(encoder, shape, event->time_ns - MIN(time_ns, event->time_ns), event->value,
					  more);
			time_ns = MAX(time_ns, event->time_ns);
		}
		encoder_end_run(encoder, thread->number, start->time_ns, start->sp);
	}
}

// All in one round, which readers put in order.
static void write_events(const struct condenser *condenser, byte_vec *out)
{
	struct trace_writer *writer = trace_writer_create_buffer(out);
	struct encoder encoder;
	encoder_init(&encoder, writer);
	encoder_begin_round(&encoder);
	VEC_EACH(thread, &condenser->threads)
		write_thread(&encoder, condenser, thread);
	encoder_flush(&encoder);
	encoder_deinit(&encoder);
	error_discard(trace_writer_close(writer, NULL));
}

bool condense(byte_vec *chunks, const struct trace *outline, uint64_t from_ns, uint64_t least_ns, uint64_t *removed)
{
	AUTO(condenser_deinit) struct condenser condenser = {.least_ns = least_ns};
	AUTO(event_chunk_deinit) struct event_chunk chunk = {0};
	AUTO_VEC byte_vec out = {0};
	for (size_t at = 0; at < chunks->count;) {
		struct chunk_header header;
		memcpy(&header, chunks->items + at, sizeof(header));
		struct cursor payload = cursor_over(chunks->items + at + sizeof(header), header.size);
		if (header.type != CHUNK_EVENTS)
			bytes_append(&out, chunks->items + at, sizeof(header) + header.size);
		else if (!take_chunk(&condenser, &chunk, outline, payload))
			return false;
		at += sizeof(header) + header.size;
	}

	uint64_t kept = 0;
	VEC_EACH(thread, &condenser.threads)
		kept += tidy(thread, from_ns);
	if (kept > ENCODER_USUAL_ROUND)
		return false;
	write_events(&condenser, &out);
	*removed += condenser.read_events - kept;
	byte_vec old = *chunks;
	*chunks = out;
	out = old;
	return true;
}
