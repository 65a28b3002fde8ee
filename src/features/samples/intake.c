#include "features/samples/intake.h"

#include <assert.h>

#include "base/prefix.h"
#include "capture/jit.h"
#include "capture/stacks.h"
#include "features/samples/backtrace.h"

enum {
	// Beyond so many bytes, samples make do with the files that have been read.
	MOST_WAITING = 32 << 20,
	MAX_KERNEL_DEPTH = 64,
	// The kernel sets up a new thread's timers and takes them down again, which costs about as much as these.
	SAMPLES_PER_BIRTH = 4,
};

_Static_assert(MAX_KERNEL_DEPTH + MAX_BACKTRACE + PYTHON_FRAMES_OF_SAMPLE <= MAX_STACK_ENTRIES, "they must fit");

static void queue(struct intake *intake, struct sampled_thread *thread, struct ready_sample sample)
{
	VEC_PUSH(&thread->ready, sample);
	struct ready_sample *place = &VEC_LAST(&thread->ready);
	for (; place > thread->ready.items + thread->written && place[-1].time_ns > sample.time_ns; place--)
		place[0] = place[-1];
	*place = sample;
	intake->ready_count++;
}

static void tell_listeners(struct sink *sink, const struct stack_entry *entries, size_t count,
			   const struct ready_sample *sample)
{
	uint32_t functions[MAX_STACK_ENTRIES];
	for (size_t i = 0; i < count; i++)
		functions[i] = entries[i].function;
	if (sink->sample_listener)
		sink->sample_listener->hear(sink->sample_listener, functions, count, sample->weight_ns, sample->flags);
	if (sink->watcher)
		sink->watcher->sample(sink->watcher, count ? functions[0] : NO_INDEX, sample->weight_ns, sample->flags);
}

// The entries are innermost first.
static void make_ready(struct intake *intake, struct sampled_thread *thread, const struct raw_sample *sample,
		       const struct stack_entry *entries, size_t count, uint32_t flags)
{
	struct sink *sink = intake->programs.sink;
	struct ready_sample ready = {
		.time_ns = programs_time_ns(&intake->programs, sample->time_ns),
		.weight_ns = sample->weight_ns,
		.stack = stacks_number_sample(sink, entries, count),
		.flags = flags | (sample->in_kernel ? SAMPLE_IN_KERNEL : 0),
	};
	queue(intake, thread, ready);
	tell_listeners(sink, entries, count, &ready);
}

static size_t number_kernel_frames(struct intake *intake, const struct raw_sample *sample, struct stack_entry *entries)
{
	struct known_module *kernel = intake->kernel;
	struct dictionary *dictionary = &intake->programs.sink->dictionary;
	size_t count = kernel ? MIN(sample->kernel_count, MAX_KERNEL_DEPTH) : 0;
	for (size_t i = 0; i < count; i++) {
		bool is_return_address = i > 0;
		uint32_t index =
			kernel->table->lookups->function_at(kernel->table, sample->kernel_pcs[i] - is_return_address);
		entries[i] = (struct stack_entry){
			.function = index == NO_INDEX ? NO_INDEX : dictionary_function_in(dictionary, kernel, index),
		};
	}
	return count;
}

static void suspect(struct program *program, struct known_module *module)
{
	VEC_EACH(known, &program->suspects)
		if (*known == module)
			return;
	VEC_PUSH(&program->suspects, module);
}

// glibc's loader runs ifunc resolvers before weft learns of their files, budget or no. A library that the budget does
// leave alone is noted as it is loaded.
static size_t count_within_loader(const struct backtrace *backtrace)
{
	for (size_t i = backtrace->count; i-- > 0;) {
		const struct known_module *module = backtrace->frames[i].module;
		const struct binary *binary = module ? module->table->binary : NULL;
		if (binary && binary->soname && starts_with(binary->soname, "ld-linux"))
			return i;
	}
	return 0;
}

// Without a budget, whatever runs without probes has a notice of its own.
static void note_unpatched(struct sink *sink, const struct waiting_sample *taken, const struct backtrace_frame *frame)
{
	struct program *program = taken->thread->program;
	bool lacks_probes = frame->is_unpatched || (!taken->had_probes && frame->is_patched);
	if (!lacks_probes || frame->module->ran_unpatched || !(sink->outline.start.features & RECORDED_BUDGET))
		return;
	// A child that weft follows is in the kernel for a while before it gets its probes.
	if (taken->sample.in_kernel && !taken->had_probes)
		suspect(program, frame->module);
	else
		dictionary_note_unpatched(&sink->dictionary, frame->module);
}

static struct stack_entry entry_of(struct sink *sink, const struct raw_sample *sample,
				   const struct backtrace_frame *frame, bool is_innermost)
{
	if (!frame->module)
		return jit_entry(sink, sample->pid, frame->address, sample->time_ns,
				 is_innermost && !sample->in_kernel);
	if (frame->function == NO_INDEX)
		return (struct stack_entry){.function = NO_INDEX};
	return (struct stack_entry){
		.function = dictionary_function_in(&sink->dictionary, frame->module, frame->function),
		.address = frame->address,
	};
}

static void accept_sample(struct intake *intake, const struct waiting_sample *taken, const struct backtrace *backtrace)
{
	if (backtrace->is_in_weft) {
		make_ready(intake, taken->thread, &taken->sample, NULL, 0, SAMPLE_IN_WEFT);
		return;
	}
	struct sink *sink = intake->programs.sink;
	struct stack_entry entries[MAX_STACK_ENTRIES];
	size_t count = number_kernel_frames(intake, &taken->sample, entries);
	for (const struct backtrace_frame *frame = backtrace->frames; frame < backtrace->frames + backtrace->count;
	     frame++)
		entries[count++] = entry_of(sink, &taken->sample, frame, frame == backtrace->frames);
	for (size_t i = taken->had_probes ? count_within_loader(backtrace) : 0; i < backtrace->count; i++)
		note_unpatched(sink, taken, &backtrace->frames[i]);
	if (taken->python)
		count = python_stack_weave(taken->python, sink, entries, count);
	make_ready(intake, taken->thread, &taken->sample, entries, count, backtrace->is_whole ? SAMPLE_WHOLE : 0);
}

static void ask_for_file(struct intake *intake, const struct file_region *region, uint32_t tid)
{
	struct mapped_file *file = region->file;
	if (file->state != FILE_UNREAD)
		return;
	file->state = FILE_ASKED_FOR;
	file->references++;
	struct loader_job job = {
		.file = file,
		.start = region->start,
		.end = region->end,
		.seen_ns = file->seen_ns,
		.tid = (pid_t)tid,
	};
	loader_ask(intake->loader, job);
}

// Unwinds the sample, and asks for whatever that lacks. Returns whether it lacks nothing.
static bool unwind(struct intake *intake, const struct waiting_sample *taken, bool stops_at_traced,
		   struct backtrace *backtrace)
{
	backtrace_take(backtrace, &intake->spots, taken->space, &taken->sample, stops_at_traced);
	bool lacks_kernel = taken->sample.kernel_count && intake->kernel_state != FILE_READ;
	if (lacks_kernel && intake->kernel_state == FILE_UNREAD) {
		intake->kernel_state = FILE_ASKED_FOR;
		loader_ask(intake->loader, (struct loader_job){0});
	}
	if (backtrace->unread)
		ask_for_file(intake, backtrace->unread, taken->sample.tid);
	return !lacks_kernel && !backtrace->unread;
}

static size_t size_of(const struct raw_sample *sample)
{
	return sizeof(struct waiting_sample) + sample->kernel_count * sizeof(*sample->kernel_pcs) + sample->stack_size;
}

static void keep_waiting(struct intake *intake, struct waiting_sample taken)
{
	struct raw_sample *sample = &taken.sample;
	size_t kernel_size = sample->kernel_count * sizeof(*sample->kernel_pcs);
	uint8_t *copy = must_realloc(NULL, kernel_size + sample->stack_size + 1, 1);
	if (kernel_size)
		memcpy(copy, sample->kernel_pcs, kernel_size);
	if (sample->stack_size)
		memcpy(copy + kernel_size, sample->stack, sample->stack_size);
	sample->kernel_pcs = (const uint64_t *)copy;
	sample->stack = copy + kernel_size;
	taken.copy = copy;
	if (taken.python)
		taken.python = memcpy(NEW(struct python_stack), taken.python, sizeof(*taken.python));
	space_share(taken.space);
	taken.thread->waiting++;
	intake->waiting_size += size_of(sample);
	VEC_PUSH(&intake->waiting, taken);
}

static void release_waiting(struct intake *intake, struct waiting_sample *waiting)
{
	waiting->thread->waiting--;
	intake->waiting_size -= size_of(&waiting->sample);
	space_release(waiting->space);
	free(waiting->copy);
	free(waiting->python);
}

// These may come too late for their threads' open calls, so they get all the stack that they have.
static void retry_waiting(struct intake *intake)
{
	size_t kept = 0;
	VEC_EACH(waiting, &intake->waiting) {
		struct backtrace backtrace;
		if (unwind(intake, waiting, false, &backtrace)) {
			accept_sample(intake, waiting, &backtrace);
			release_waiting(intake, waiting);
		} else {
			intake->waiting.items[kept++] = *waiting;
		}
	}
	intake->waiting.count = kept;
}

// A child that has only inherited its stubs may be gone by now, and its parent has the same.
static struct program *find_stubs_holder(const struct intake *intake, struct program *program,
					 const struct patched_module *patched)
{
	struct program *parent =
		program->has_pool ? NULL : registry_find(&intake->programs.by_pid, program->parent_pid);
	const struct patched_module *its =
		parent && !parent->has_ended ? space_find_stubs(parent->space, patched->stubs_start) : NULL;
	bool is_same = its && its->module == patched->module && its->stubs_start == patched->stubs_start;
	return is_same ? parent : program;
}

// May move the sample out of a stub.
static bool is_in_weft(const struct intake *intake, struct program *program, struct raw_sample *sample)
{
	const struct space *space = program->space;
	uint64_t pc;
	if (!unwind_frame_get(&sample->frame, MACHINE_DWARF_PC, &pc))
		return false;
	const struct patched_module *patched = space_find_stubs(space, pc);
	if (!patched)
		return pc - space->agent_start < space->agent_size;
	struct program *holder = find_stubs_holder(intake, program, patched);
	pid_t tid = (pid_t)(holder == program ? sample->tid : holder->pid);
	return !stub_copy_move_back(&holder->stubs, tid, patched, sample);
}

static bool is_in_guarded_call(const struct space *space, const struct raw_sample *sample)
{
	uint64_t pc = sample->frame.registers[MACHINE_DWARF_PC];
	return sample->in_kernel && (space_find_stubs(space, pc) || pc - space->agent_start < space->agent_size);
}

static void take_sample(struct sample_consumer *consumer, const struct raw_sample *sample)
{
	struct intake *intake = (struct intake *)consumer;
	struct sampled_thread *thread = programs_find_sampled(&intake->programs, sample);
	struct program *program = thread ? thread->program : NULL;
	if (!program || program->is_left || program->probes == PROBES_COMING)
		return;
	struct sink *sink = intake->programs.sink;
	sink->tallies.sampling_ns += sample->cost_ns;
	if (sample->is_spare && !is_in_guarded_call(program->space, sample))
		return;
	program->has_samples = true;
	sink->tallies.samples++;

	struct waiting_sample taken = {
		.sample = *sample,
		.thread = thread,
		.space = program->space,
		.had_probes = program->probes != PROBES_NONE,
	};
	if (is_in_weft(intake, program, &taken.sample)) {
		make_ready(intake, thread, sample, NULL, 0, SAMPLE_IN_WEFT);
		return;
	}
	struct python_stack python;
	python_stack_read(&python, sink, program->code, sample->python_words, sample->python_word_count);
	taken.python = python.count ? &python : NULL;
	struct backtrace backtrace;
	bool stops_at_traced = intake->stops_at_traced && thread->has_stream && !taken.python;
	bool is_complete = unwind(intake, &taken, stops_at_traced, &backtrace);
	if (is_complete || intake->waiting_size >= MOST_WAITING)
		accept_sample(intake, &taken, &backtrace);
	else
		keep_waiting(intake, taken);
}

static void take_change(struct sample_consumer *consumer, const struct raw_change *change)
{
	struct intake *intake = (struct intake *)consumer;
	if (change->kind == CHANGE_BORN)
		intake->programs.sink->tallies.sampling_ns += SAMPLES_PER_BIRTH * intake->sampler->cost_ns;
	programs_apply(&intake->programs, change);
}

static void take_job(struct intake *intake, const struct loader_job *job)
{
	struct sink *sink = intake->programs.sink;
	struct known_module *module = job->table ? dictionary_module(&sink->dictionary, job->table) : NULL;
	if (job->error) {
		AUTO_FREE char *text = must_format("some samples lack their functions: %s", job->error->message);
		sink_notice(sink, text);
		error_destroy(job->error);
	}
	if (!job->file) {
		intake->kernel_state = module || !job->only_cached ? FILE_READ : FILE_UNREAD;
		intake->kernel = module;
		return;
	}
	job->file->state = FILE_READ;
	job->file->module = module;
	mapped_file_release(job->file);
}

struct intake *intake_create(struct sampler *sampler, struct sink *sink, struct catalog *catalog, bool stops_at_traced)
{
	struct intake *intake = NEW(struct intake);
	*intake = (struct intake){
		.consumer = {.take_sample = take_sample, .take_change = take_change},
		.sampler = sampler,
		.loader = loader_create(catalog),
		.programs = {.sink = sink, .hears_of_changes = sampler->reports_changes},
		.stops_at_traced = stops_at_traced,
	};
	return intake;
}

void intake_deinit(struct intake *intake)
{
	intake->sampler->destroy(intake->sampler);
	for (struct loader_job job; loader_take(intake->loader, true, &job);) {
		error_destroy(job.error);
		if (job.file)
			mapped_file_release(job.file);
	}
	loader_destroy(intake->loader);
	VEC_EACH(waiting, &intake->waiting)
		release_waiting(intake, waiting);
	VEC_FREE(&intake->waiting);
	programs_deinit(&intake->programs);
	spots_deinit(&intake->spots);
}

void intake_prepare(struct intake *intake, const struct program *program)
{
	VEC_EACH(region, &program->space->regions)
		if (mapped_file_is_vdso(region->file))
			ask_for_file(intake, region, program->pid);
	if (intake->sampler->source != SAMPLED_BY_PERF || intake->kernel_state != FILE_UNREAD ||
	    intake->has_tried_cache)
		return;
	intake->has_tried_cache = true;
	intake->kernel_state = FILE_ASKED_FOR;
	loader_ask(intake->loader, (struct loader_job){.only_cached = true});
}

void intake_report_python(struct sink *sink, struct error *error)
{
	if (!error)
		return;
	AUTO_FREE char *text = must_format(
		"samples lack Python's functions; '--kernel perf' reads those in another way: %s", error->message);
	sink_notice(sink, text);
	error_destroy(error);
}

void intake_poll(struct intake *intake)
{
	bool has_news = false;
	for (struct loader_job job; loader_take(intake->loader, false, &job); has_news = true)
		take_job(intake, &job);
	if (has_news)
		retry_waiting(intake);
	intake->programs.polls++;
	intake->lost += intake->sampler->poll(intake->sampler, &intake->consumer);
	intake_report_python(intake->programs.sink, intake->sampler->python_failure);
}

void intake_finish(struct intake *intake)
{
	intake_poll(intake);
	for (struct loader_job job; loader_take(intake->loader, true, &job);) {
		take_job(intake, &job);
		retry_waiting(intake);
	}
	assert(!intake->waiting.count);
}
