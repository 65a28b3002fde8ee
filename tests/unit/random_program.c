#include "random_program.h"

#include "model/live.h"
#include "sample_trace.h"

enum {
	THREADS = 3,
	CONTEXTS = 7, // the first are the threads' own stacks
	FUNCTIONS = 6,
	FRAME_SIZE = 16,
	SIGNAL_STACK_SIZE = 1 << 16,
	EVENTS_PER_CHECKPOINT = 150,
};

struct frame {
	size_t call;
	uint64_t sp;
	bool spans_loss;
};

struct context {
	VEC(struct frame) frames;
	uint64_t base, saved_sp, left_ns;
	size_t handler; // the frame of one that runs on an alternate stack, or 0
	uint32_t stack; // plus one
	bool running;
};

struct thread {
	struct context *context;
	struct event last;
};

struct program {
	struct random random;
	known_call_vec *calls;
	struct context contexts[CONTEXTS];
	struct thread threads[THREADS];
	struct thread *thread; // the one that takes this step
	uint32_t stacks;
	uint64_t now_ns;

	struct encoder encoder;
	struct thread *writing; // whose run is open, or NULL
	struct event before_run;
	int64_t chunks, event_id;
	struct live_walk *recorder;
};

static uint32_t roll(struct program *program, uint64_t limit)
{
	return random_below(&program->random, limit);
}

static void end_run(struct program *program)
{
	if (program->writing)
		encoder_end_run(&program->encoder, (uint32_t)(program->writing - program->threads),
				program->before_run.time_ns, program->before_run.sp);
	program->writing = NULL;
}

static void write_checkpoint(struct program *program)
{
	end_run(program);
	encoder_flush(&program->encoder);
	program->chunks++;
	AUTO_VEC byte_vec state = {0};
	live_walk_save(program->recorder, &state, NULL);
	trace_write_checkpoint(program->encoder.writer, program->now_ns, &state, NULL);
}

static void begin_run(struct program *program)
{
	end_run(program);
	if (!program->encoder.count || !roll(program, 8))
		encoder_begin_round(&program->encoder);
	encoder_begin_run(&program->encoder);
	program->writing = program->thread;
	program->before_run = program->thread->last;
}

static struct known_call *call_of(struct program *program, const struct frame *frame)
{
	return &program->calls->items[frame->call];
}

static struct frame *top_frame(struct program *program)
{
	return &VEC_LAST(&program->thread->context->frames);
}

// Time passes first. It belongs to the innermost call, unless events were lost in it.
static void emit(struct program *program, enum event_kind kind, uint32_t detail, uint64_t sp, uint64_t value)
{
	struct thread *thread = program->thread;
	if (program->encoder.count && !roll(program, EVENTS_PER_CHECKPOINT))
		write_checkpoint(program);
	if (program->writing != thread)
		begin_run(program);
	program->now_ns += 2 + random_magnitude(&program->random, 9);
	if (thread->context->frames.count && kind != EVENT_LOST)
		call_of(program, top_frame(program))->self_ns += program->now_ns - thread->last.time_ns;
	struct event event = {
		.kind = kind, .detail = detail, .sp = (uint32_t)sp, .time_ns = program->now_ns, .value = value};
	program->event_id = program->chunks * MAX_CHUNK_EVENTS + (int64_t)program->encoder.count + 1;
	sample_add(&program->encoder, &thread->last, event);
	live_walk_event(program->recorder, (uint32_t)(thread - program->threads), &event);
}

static void push_call(struct program *program, uint32_t function, uint64_t sp)
{
	struct context *context = program->thread->context;
	struct known_call call = {
		.id = program->event_id,
		.parent_id = context->frames.count ? call_of(program, top_frame(program))->id : 0,
		.function = function,
		.stack = context->stack - 1,
		.depth = (uint32_t)context->frames.count,
		.start_ns = program->now_ns,
	};
	VEC_EACH(frame, &context->frames)
		call.recursive |= call_of(program, frame)->function == function;
	VEC_PUSH(&context->frames, (struct frame){.call = program->calls->count, .sp = sp});
	VEC_PUSH(program->calls, call);
}

static void pop_calls(struct program *program, struct context *context, size_t kept, enum outcome outcome,
		      uint64_t end_ns)
{
	while (context->frames.count > kept) {
		struct frame frame = VEC_POP(&context->frames);
		struct known_call *call = call_of(program, &frame);
		call->end_ns = call->revealed_ns = end_ns;
		call->outcome = frame.spans_loss ? OUTCOME_ESTIMATED : outcome;
	}
	if (context->handler >= kept)
		context->handler = 0;
}

// The first of the frames that tail calls have joined to this one.
static size_t chain_of(const struct context *context, size_t frame)
{
	while (frame && context->frames.items[frame - 1].sp == context->frames.items[frame].sp)
		frame--;
	return frame;
}

static size_t top_chain(const struct context *context)
{
	return chain_of(context, context->frames.count - 1);
}

static void call_at(struct program *program, uint64_t sp)
{
	uint32_t function = roll(program, FUNCTIONS);
	emit(program, EVENT_ENTER, function, sp, 0);
	push_call(program, function, sp);
}

static void call(struct program *program)
{
	call_at(program, top_frame(program)->sp - FRAME_SIZE * (1 + (uint64_t)roll(program, 8)));
}

static void end_chain(struct program *program, enum event_kind kind, enum outcome outcome)
{
	struct context *context = program->thread->context;
	size_t chain = top_chain(context);
	if (!chain)
		return;
	emit(program, kind, 0, top_frame(program)->sp, 0);
	pop_calls(program, context, chain, outcome, program->now_ns);
}

static void leave(struct program *program)
{
	end_chain(program, EVENT_EXIT, OUTCOME_RETURNED);
}

static void jump_blindly(struct program *program)
{
	end_chain(program, EVENT_TAIL_BLIND, OUTCOME_ESTIMATED);
}

static void tail_call(struct program *program)
{
	struct context *context = program->thread->context;
	struct frame top = *top_frame(program);
	size_t handler = context->handler;
	size_t chain = top_chain(context);
	uint32_t function = roll(program, FUNCTIONS);
	emit(program, EVENT_ENTER, function, top.sp, 0);
	// After a loss, the frame may be a new call's.
	if (top.spans_loss)
		pop_calls(program, context, chain, OUTCOME_ESTIMATED, program->now_ns);
	for (size_t i = chain; i < context->frames.count; i++)
		if (call_of(program, &context->frames.items[i])->function == function)
			pop_calls(program, context, i, OUTCOME_RETURNED, program->now_ns);
	push_call(program, function, top.sp);
	context->handler = handler;
}

static void return_through_untraced_code(struct program *program)
{
	if (!top_chain(program->thread->context))
		return;
	emit(program, EVENT_TAIL, 0, top_frame(program)->sp, 0);
	leave(program);
}

// Only the return of its caller shows that the call is over.
static void return_unseen(struct program *program)
{
	struct context *context = program->thread->context;
	size_t chain = top_chain(context);
	if (chain <= context->handler || !chain_of(context, chain - 1))
		return;
	size_t count = context->frames.count;
	emit(program, EVENT_TAIL, 0, top_frame(program)->sp, 0);
	pop_calls(program, context, chain, OUTCOME_ESTIMATED, program->now_ns);
	leave(program);
	for (size_t i = chain; i < count; i++)
		call_of(program, &context->frames.items[i])->revealed_ns = program->now_ns;
}

// As longjmp does, also out of a handler.
static void unwind(struct program *program)
{
	struct context *context = program->thread->context;
	size_t kept = chain_of(context, roll(program, context->frames.count));
	if (!kept)
		return;
	uint64_t old_sp = top_frame(program)->sp - FRAME_SIZE;
	uint64_t new_sp = context->frames.items[kept - 1].sp - FRAME_SIZE / 2;
	emit(program, EVENT_SUSPEND, 0, old_sp, old_sp);
	emit(program, EVENT_SWITCH, 0, new_sp, new_sp);
	pop_calls(program, context, kept, OUTCOME_UNWOUND, program->now_ns);
}

// The alternate stack lies above the thread's, so the handler looks as if it had ended every call.
static void take_signal(struct program *program)
{
	struct context *context = program->thread->context;
	if (context->handler)
		return;
	uint64_t top = context->base + 2 * (uint64_t)SIGNAL_STACK_SIZE;
	emit(program, EVENT_SIGNAL_STACK, 0, top, SIGNAL_STACK_SIZE);
	context->handler = context->frames.count;
	call_at(program, top - FRAME_SIZE);
}

// Any thread may resume any context.
static void switch_context(struct program *program)
{
	struct context *left = program->thread->context;
	struct context *next = &program->contexts[roll(program, CONTEXTS)];
	if (next->running || left->handler)
		return;
	left->saved_sp = top_frame(program)->sp - FRAME_SIZE;
	emit(program, EVENT_SUSPEND, 0, left->saved_sp, left->saved_sp);
	emit(program, EVENT_SWITCH, EVENT_SWITCH_SAVES, next->saved_sp, next->saved_sp);
	left->left_ns = program->now_ns;
	left->running = false;
	next->running = true;
	program->thread->context = next;
	VEC_EACH(frame, &next->frames)
		call_of(program, frame)->parked_ns += program->now_ns - next->left_ns;
}

// Some exits are among the lost events, and the next event is the exit of a call further out.
static void lose_events(struct program *program)
{
	struct context *context = program->thread->context;
	size_t kept = chain_of(context, context->handler + roll(program, context->frames.count - context->handler));
	emit(program, EVENT_LOST, 0, top_frame(program)->sp, 1);
	VEC_EACH(frame, &context->frames)
		frame->spans_loss = true;
	if (!kept)
		return;
	emit(program, EVENT_EXIT, 0, context->frames.items[kept].sp, 0);
	pop_calls(program, context, kept, OUTCOME_ESTIMATED, program->now_ns);
}

static void take_step(struct program *program)
{
	static const struct {
		void (*take)(struct program *program);
		unsigned percent;
	} steps[] = {
		{call, 44},          {leave, 24},      {tail_call, 10},
		{switch_context, 7}, {take_signal, 3}, {return_through_untraced_code, 3},
		{return_unseen, 3},  {unwind, 3},      {jump_blindly, 2},
		{lose_events, 1},
	};
	unsigned choice = roll(program, 100);
	size_t index = 0;
	for (; choice >= steps[index].percent; index++)
		choice -= steps[index].percent;
	if (program->thread->context->frames.count)
		steps[index].take(program);
	struct context *context = program->thread->context;
	if (context->frames.count)
		return;
	context->stack = ++program->stacks;
	call_at(program, context->base - FRAME_SIZE);
}

static void begin(struct program *program, struct trace *outline)
{
	for (uint64_t i = 0; i < CONTEXTS; i++) {
		// The low halves of the first one's stack pointers wrap.
		uint64_t base = (UINT64_C(0x7f00) << 32) + (i << 26) + 256;
		program->contexts[i] = (struct context){.base = base, .saved_sp = base, .running = i < THREADS};
	}
	for (size_t i = 0; i < THREADS; i++)
		program->threads[i].context = &program->contexts[i];
	VEC_EXTEND_TO(&outline->processes, 1);
	VEC_EXTEND_TO(&outline->threads, THREADS);
	outline->functions.count = FUNCTIONS;
	sample_begin(&program->encoder, THREADS, FUNCTIONS);
}

static void finish(struct program *program)
{
	for (program->thread = program->threads; program->thread < program->threads + THREADS; program->thread++) {
		struct context *context = program->thread->context;
		if (!context->frames.count)
			continue;
		emit(program, EVENT_END, 0, top_frame(program)->sp, END_THREAD);
		pop_calls(program, context, 0, OUTCOME_UNFINISHED, program->now_ns);
	}
	for (struct context *context = program->contexts; context < program->contexts + CONTEXTS; context++) {
		VEC_EACH(frame, &context->frames)
			call_of(program, frame)->stays_suspended = true;
		pop_calls(program, context, 0, OUTCOME_UNFINISHED, context->left_ns);
		VEC_FREE(&context->frames);
	}
	end_run(program);
}

struct trace *random_program_run(uint64_t seed, unsigned steps, known_call_vec *calls)
{
	struct program program = {.random = {seed}, .calls = calls};
	struct trace outline = {0};
	struct call_visitor nobody = {0};
	begin(&program, &outline);
	program.recorder = live_walk_create(&outline, &nobody);
	for (unsigned step = 0; step < steps; step++) {
		if (!program.thread || !roll(&program, 6))
			program.thread = &program.threads[roll(&program, THREADS)];
		take_step(&program);
	}
	finish(&program);
	live_walk_destroy(program.recorder);
	VEC_FREE(&outline.processes);
	VEC_FREE(&outline.threads);
	return sample_finish(&program.encoder);
}
