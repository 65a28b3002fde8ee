#include "features/samples/capture.h"

#include <assert.h>

#include "base/units.h"
#include "capture/transcribe.h"
#include "features/python/interpreter.h"
#include "features/samples/intake.h"
#include "features/table.h"

enum {
	// A flight recorder lets samples wait beside its unread events until they fill one part in so many of its room.
	FLIGHT_SHARE = 8,
	// Or until so many threads are kept only for their sake.
	MOST_LINGERING = 1024,
	// Fewer ends of threads hide little, however short the recording.
	NOTABLE_ENDS = 50,
	NOTABLE_MISSES = 10,
	NOTABLE_SHARE = 10,
};

// The state of a stream's transcript.
struct stream_link {
	struct sampled_thread *thread;
};

// NULL in a recording without samples.
static struct intake *intake_of(const struct sink *sink)
{
	return sink->features[FEATURE_SAMPLES];
}

// Or NULL.
static struct sampled_thread *thread_of(const struct transcriber *at)
{
	const struct stream_link *link = at->thread->features[FEATURE_SAMPLES];
	return link ? link->thread : NULL;
}

// Or NULL.
static const struct ready_sample *next_sample(const struct sampled_thread *thread)
{
	return thread && thread->written < thread->ready.count ? &thread->ready.items[thread->written] : NULL;
}

static bool has_sample_by(const struct sampled_thread *thread, uint64_t time_ns)
{
	return next_sample(thread) && next_sample(thread)->time_ns <= time_ns;
}

static struct ready_sample take_next(struct sink *sink, struct sampled_thread *thread)
{
	struct ready_sample sample = thread->ready.items[thread->written++];
	intake_of(sink)->ready_count--;
	if (2 * thread->written >= thread->ready.count) {
		VEC_REMOVE(&thread->ready, 0, thread->written);
		thread->written = 0;
	}
	return sample;
}

static void write_next(const struct transcriber *at, struct sampled_thread *thread)
{
	struct sink *sink = at->sink;
	struct ready_sample sample = take_next(sink, thread);
	if (sink->skimming)
		return;
	bool is_late = at->thread->ended || sample.time_ns < at->thread->time_ns;
	sink->more.count = 0;
	bytes_uleb(&sink->more, sample.stack.frame);
	if (sample.stack.place)
		bytes_uleb(&sink->more, sample.stack.place);
	struct point_event event = {
		.kind = EVENT_SAMPLE,
		.detail = sample.flags | (is_late ? SAMPLE_LATE : 0),
		.sp = at->thread->sp,
		.value = sample.weight_ns,
		.more = &sink->more,
	};
	transcript_add_alone(at, &event, sample.time_ns);
	// No probe wrote it.
	at->thread->events--;
}

static void poll_sampler(struct sink *sink)
{
	if (intake_of(sink))
		intake_poll(intake_of(sink));
}

// A thread with a stream

static size_t find_next(const struct transcriber *at, const volatile struct slot *slots, size_t count)
{
	const struct ready_sample *sample = next_sample(thread_of(at));
	return sample ? slots_first_after(&at->sink->clock, sample->time_ns, slots, count) : count;
}

static void add_next(const struct transcriber *at, const volatile struct slot *later)
{
	struct sampled_thread *thread = thread_of(at);
	// What happened during a wait for weft is judged when the slot that tells of the wait is reached.
	const struct ready_sample *sample = next_sample(thread);
	if (later->word != WORD(WORD_NOTE, NOTE_STALL) || !(sample->flags & SAMPLE_IN_WEFT))
		transcribe_before(at, sample->time_ns);
	write_next(at, thread);
}

// A sample in the program's own code proves that the thread is not waiting for weft, so nothing need be held back.
static void follow_slots(const struct transcriber *at, uint64_t until_ns)
{
	struct sampled_thread *thread = thread_of(at);
	if (!has_sample_by(thread, until_ns))
		return;
	const struct ready_sample *samples = next_sample(thread);
	size_t count = COUNT_UP_TO(samples, thread->ready.count - thread->written, time_ns, until_ns);
	while (count && samples[count - 1].flags & SAMPLE_IN_WEFT)
		count--;
	for (; count; count--) {
		transcribe_before(at, next_sample(thread)->time_ns);
		write_next(at, thread);
	}
}

static void catch_up(const struct transcriber *at, uint64_t until_ns)
{
	struct sampled_thread *thread = thread_of(at);
	while (has_sample_by(thread, until_ns))
		write_next(at, thread);
}

static void end_thread(const struct transcriber *at)
{
	catch_up(at, clock_latest_ns(&at->sink->clock));
}

static bool number_thread(const struct transcriber *at, uint32_t process)
{
	struct intake *intake = intake_of(at->sink);
	struct program *program = intake ? registry_find(&intake->programs.by_number, process) : NULL;
	if (!program || !at->thread->tid)
		return false;
	struct sampled_thread *thread = programs_claim_thread(&intake->programs, program, at->thread->tid);
	FEATURE_STATE(at->thread, FEATURE_SAMPLES, stream_link)->thread = thread;
	thread->has_stream = true;
	AUTO_FREE struct thread_transcript *before = thread->transcript;
	thread->transcript = NULL;
	if (!before)
		return false;
	at->thread->thread = before->thread;
	at->thread->time_ns = before->time_ns;
	at->thread->name = before->name;
	transcript_deinit(before);
	return true;
}

// Some of its samples may still wait for a file, and the kernel has yet to take the thread apart.
static bool keep_thread(const struct transcriber *at)
{
	struct sampled_thread *thread = thread_of(at);
	if (!thread)
		return false;
	assert(!thread->transcript);
	thread->has_stream = false;
	thread->transcript = NEW(struct thread_transcript);
	*thread->transcript = (struct thread_transcript){
		.thread = at->thread->thread,
		.ended = true,
		.time_ns = at->thread->time_ns,
		.sp = at->thread->sp,
	};
	FEATURE_STATE(at->thread, FEATURE_SAMPLES, stream_link)->thread = NULL;
	return true;
}

// A thread without one

static void give_record(struct sink *sink, struct sampled_thread *thread)
{
	thread->transcript = NEW(struct thread_transcript);
	thread->transcript->thread = sink_add_thread(sink, thread->program->number, thread->tid);
	if (*thread->name)
		return;
	struct named_thread named = {
		.pid = (pid_t)thread->program->pid,
		.tid = (pid_t)thread->tid,
		.number = thread->transcript->thread,
	};
	thread_name_read(&thread->transcript->name, sink, named);
}

static void write_end(const struct transcriber *at, const struct sampled_thread *thread, enum end_reason reason)
{
	struct point_event event = {.kind = EVENT_END, .sp = at->thread->sp, .value = reason};
	transcript_add_alone(at, &event, thread->ended_ns);
	transcript_track(at->thread, &at->sink->tracker, &event, at->thread->time_ns);
	at->thread->ended = true;
}

// With `is_last`, its end is that of the recording.
static void write_alone(struct sink *sink, struct sampled_thread *thread, uint64_t until_ns, bool is_last)
{
	// Nothing else orders its samples, so they can all wait for the slowest.
	if (thread->waiting)
		return;
	if (!thread->transcript && has_sample_by(thread, until_ns))
		give_record(sink, thread);
	if (!thread->transcript)
		return;

	struct transcriber at = {.sink = sink, .thread = thread->transcript};
	if (*thread->name && !at.thread->ended)
		thread_name_note(&at.thread->name, sink, at.thread->thread, thread->name, until_ns);
	while (has_sample_by(thread, until_ns))
		write_next(&at, thread);
	if (!thread->ended_ns || thread->ended_ns > until_ns || at.thread->ended)
		return;
	bool is_main = thread->tid == thread->program->pid;
	write_end(&at, thread, is_last ? END_RECORDING : is_main ? END_PROCESS : END_THREAD);
}

static void write_program(struct intake *intake, struct program *program, uint64_t until_ns, bool is_last)
{
	if (!program->has_samples || !programs_record(&intake->programs, program))
		return;
	VEC_EACH(thread, &program->threads)
		if (!(*thread)->has_stream)
			write_alone(intake->programs.sink, *thread, until_ns, is_last);
}

static void end_round(struct sink *sink, uint64_t until_ns)
{
	struct intake *intake = intake_of(sink);
	if (!intake)
		return;
	VEC_EACH(program, &intake->programs.all)
		write_program(intake, *program, until_ns, false);
	programs_tidy(&intake->programs);
}

static bool is_crowded(const struct sink *sink)
{
	const struct intake *intake = intake_of(sink);
	if (!intake)
		return false;
	return intake->ready_count > sink->flight->room / FLIGHT_SHARE || intake->programs.lingering > MOST_LINGERING;
}

// Processes

static uint32_t number_process(struct sink *sink, const struct trace_process *process, const struct code_views *code)
{
	struct intake *intake = intake_of(sink);
	if (!intake)
		return NO_INDEX;
	intake_poll(intake);
	struct program *program = programs_claim(&intake->programs, process);
	bool has_its_code = !code || program->space->patched.count;
	program->probes = has_its_code || program->has_samples ? PROBES_LIVE : PROBES_COMING;
	program->has_pool = code != NULL;
	if (code && !has_its_code)
		space_set_patched(&program->space, code);
	// Both the core and the program will end it.
	if (sink->flight)
		roster_hold_process(&sink->flight->roster, program->number);
	return program->number;
}

static struct program *program_of(const struct sink *sink, const struct code_views *code)
{
	return intake_of(sink) ? registry_find(&intake_of(sink)->programs.by_number, code->trace_process) : NULL;
}

static void tell_of_python(struct sink *sink, struct program *program)
{
	const struct interpreter *interpreter = program->code ? interpreter_of(program->code) : NULL;
	const struct python_layout *layout = interpreter ? interpreter->python->layout : NULL;
	if (layout == program->python)
		return;
	program->python = layout;
	struct sampler *sampler = intake_of(sink)->sampler;
	uint64_t agent_start = layout ? program->code->agent_start : 0;
	intake_report_python(sink, sampler->follow_python(sampler, (pid_t)program->pid, agent_start, layout));
}

static void watch_process(struct sink *sink, const struct code_views *code, bool inherited)
{
	struct program *program = program_of(sink, code);
	if (!program)
		return;
	intake_prepare(intake_of(sink), program);
	struct sampler *sampler = intake_of(sink)->sampler;
	struct error *error =
		sampler->watch(sampler, (pid_t)program->pid, code->agent_start, inherited || program->is_inherited);
	program->code = code;
	tell_of_python(sink, program);
	if (!error)
		return;
	AUTO_FREE char *text = must_format("process %u lacks samples: %s", program->pid, error->message);
	sink_notice(sink, text);
	error_destroy(error);
}

static void change_code(struct sink *sink, struct code_views *code)
{
	struct program *program = program_of(sink, code);
	if (!program)
		return;
	// The samples so far were taken in the code as it was.
	intake_poll(intake_of(sink));
	space_set_patched(&program->space, code);
	stub_copy_clear(&program->stubs);
	tell_of_python(sink, program);
	if (program->has_pool)
		program->probes = PROBES_LIVE;
}

static void end_process(struct sink *sink, const struct code_views *code, enum end_reason reason)
{
	struct program *program = program_of(sink, code);
	if (!program)
		return;
	program->code = NULL;
	tell_of_python(sink, program);
	program->has_pool = false;
	program->probes = PROBES_GONE;
	program->is_left = reason == END_RECORDING;
}

static void note_losses(struct sink *sink, const struct intake *intake)
{
	if (!intake->lost)
		return;
	AUTO_FREE char *text =
		must_format("weft fell behind and lost at least %s, so CPU times are too low; try a lower --sample",
			    label_things(intake->lost, "sample").text);
	sink_notice(sink, text);
}

// A thread's first sample comes after a whole period, so its end hides half a sample on average.
static void note_short_lives(struct sink *sink, const struct intake *intake)
{
	uint64_t ends = intake->programs.reported_ends;
	if (ends < NOTABLE_ENDS || ends / 2 < sink->tallies.samples / NOTABLE_SHARE)
		return;
	AUTO_FREE char *text =
		must_format("%s threads and processes ended, and up to %s of each one's CPU time went unsampled; "
			    "a higher --sample sees more of short lives",
			    label_count(ends).text, label_duration(NS_PER_S / intake->sampler->hz).text);
	sink_notice(sink, text);
}

static void note_misses(struct sink *sink, const struct sampler *sampler)
{
	uint64_t notable = MAX(sink->tallies.samples / NOTABLE_SHARE, NOTABLE_MISSES);
	AUTO_FREE char *refused = must_format(
		"ptrace could not take %s, so CPU times are too low; perf events can also sample a thread that "
		"has children, has another tracer, or has changed its user",
		label_things(sampler->refused, "sample").text);
	AUTO_FREE char *put_off =
		must_format("a system call came first for %s, so code that runs just after one has too small a share; "
			    "perf events have no such bias",
			    label_things(sampler->put_off, "sample").text);
	if (sampler->refused >= notable)
		sink_notice(sink, refused);
	if (sampler->left_native >= notable)
		sink_notice(sink, "ptrace could not stop some threads, so their samples lack Python's functions; as "
				  "root, weft reads those with eBPF");
	if (sampler->put_off >= notable)
		sink_notice(sink, put_off);
}

static void finish(struct sink *sink)
{
	struct intake *intake = intake_of(sink);
	if (!intake)
		return;
	intake_finish(intake);
	uint64_t end_ns = clock_latest_ns(&sink->clock);
	sink_begin_round(sink, end_ns);
	end_round(sink, end_ns);
	VEC_EACH(program, &intake->programs.all) {
		VEC_EACH(thread, &(*program)->threads)
			(*thread)->ended_ns = MIN((*thread)->ended_ns, end_ns);
		programs_end(&intake->programs, *program, end_ns);
		write_program(intake, *program, end_ns, true);
	}
	programs_tidy(&intake->programs);
	note_losses(sink, intake);
	note_short_lives(sink, intake);
	note_misses(sink, intake->sampler);
}

static void deinit_sink(void *state)
{
	intake_deinit(state);
}

const struct capture_hooks samples_capture_hooks = {
	.poll = poll_sampler,
	.find_next = find_next,
	.add_next = add_next,
	.follow_slots = follow_slots,
	.catch_up = catch_up,
	.end_thread = end_thread,
	.end_round = end_round,
	.is_crowded = is_crowded,
	.finish = finish,
	.number_process = number_process,
	.watch_process = watch_process,
	.change_code = change_code,
	.end_process = end_process,
	.number_thread = number_thread,
	.keep_thread = keep_thread,
	.deinit_sink = deinit_sink,
};
