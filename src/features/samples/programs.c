#include "features/samples/programs.h"

#include "capture/jit.h"

#include <assert.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/units.h"
#include "target/procfs.h"

enum {
	// Reading a process's map again takes at most one part in so many of the time.
	MAP_READING_SHARE = 200
};

static const uint64_t SWEEP_INTERVAL_NS = 250 * NS_PER_MS;

static void set_name(struct sampled_thread *thread, const char *name)
{
	snprintf(thread->name, sizeof(thread->name), "%s", name);
}

static struct sampled_thread *add_thread(struct programs *programs, struct program *program, uint32_t tid)
{
	struct sampled_thread *thread = NEW(struct sampled_thread);
	*thread = (struct sampled_thread){.program = program, .tid = tid};
	VEC_PUSH(&program->threads, thread);
	program->living++;
	// The id may have gone to the process's next program.
	if (!program->has_ended)
		registry_put(&programs->threads_by_tid, tid, thread);
	return thread;
}

// The latest with that id, or NULL.
static struct sampled_thread *find_thread(const struct programs *programs, const struct program *program, uint32_t tid)
{
	struct sampled_thread *thread = registry_find(&programs->threads_by_tid, tid);
	return thread && thread->program == program ? thread : NULL;
}

static struct sampled_thread *obtain_living_thread(struct programs *programs, struct program *program, uint32_t tid)
{
	struct sampled_thread *thread = find_thread(programs, program, tid);
	return thread && !thread->ended_ns ? thread : add_thread(programs, program, tid);
}

static void end_thread(struct sampled_thread *thread, uint64_t time_ns)
{
	if (thread->ended_ns)
		return;
	thread->ended_ns = time_ns;
	thread->program->living--;
}

static void destroy_thread(struct programs *programs, struct sampled_thread *thread)
{
	registry_remove(&programs->threads_by_tid, thread->tid, thread);
	if (thread->transcript)
		transcript_deinit(thread->transcript);
	free(thread->transcript);
	VEC_FREE(&thread->ready);
	free(thread);
}

static void destroy_program(struct programs *programs, struct program *program)
{
	registry_remove(&programs->by_pid, program->pid, program);
	registry_remove(&programs->by_number, program->number, program);
	VEC_EACH(thread, &program->threads)
		destroy_thread(programs, *thread);
	VEC_FREE(&program->threads);
	VEC_FREE(&program->suspects);
	space_release(program->space);
	stub_copy_clear(&program->stubs);
	free(program->command);
	free(program->path);
	free(program);
}

void programs_deinit(struct programs *programs)
{
	VEC_EACH(program, &programs->all)
		destroy_program(programs, *program);
	VEC_FREE(&programs->all);
	assert(!programs->files.entries.count);
	registry_deinit(&programs->by_pid);
	registry_deinit(&programs->by_number);
	registry_deinit(&programs->threads_by_tid);
	registry_deinit(&programs->files);
}

static void write_record(struct programs *programs, struct program *program, const char *command)
{
	struct trace_process process = {
		.pid = program->pid,
		.parent_pid = program->parent_pid,
		.command = command,
		.origin = program->is_successor ? ORIGIN_EXEC : ORIGIN_NEW,
	};
	program->number = sink_add_process(programs->sink, &process);
	registry_put(&programs->by_number, program->number, program);
}

// It is empty halfway through an exec, and another program's after the next. That one may not have been heard of yet.
static void read_command(const struct programs *programs, struct program *program)
{
	const struct sampled_thread *first = find_thread(programs, program, program->pid);
	char *command = procfs_text((pid_t)program->pid, "cmdline");
	AUTO_FREE char *name = procfs_text((pid_t)program->pid, "comm");
	bool is_renamed = first && *first->name && strcmp(first->name, name) != 0;
	if (*command && !is_renamed)
		program->command = command;
	else
		free(command);
}

bool programs_record(struct programs *programs, struct program *program)
{
	if (program->number != NO_INDEX)
		return true;
	if (!program->command && !program->has_ended)
		read_command(programs, program);
	if (!program->command && !program->has_ended && programs->polls == program->first_poll)
		return false;
	write_record(programs, program, program->command ? program->command : program->path ? program->path : "");
	return true;
}

void programs_end(struct programs *programs, struct program *program, uint64_t time_ns)
{
	VEC_EACH(thread, &program->threads)
		end_thread(*thread, time_ns);
	program->has_ended = true;
	// Its record must come before its successor's.
	if (program->has_samples)
		programs_record(programs, program);
}

// Takes over the reference to the space.
static struct program *begin_program(struct programs *programs, uint32_t pid, struct space *space, uint64_t time_ns)
{
	struct program *before = registry_find(&programs->by_pid, pid);
	if (before)
		programs_end(programs, before, time_ns);
	struct program *program = NEW(struct program);
	*program = (struct program){
		.pid = pid,
		.number = NO_INDEX,
		.space = space,
		.checked_poll = programs->polls,
		.first_poll = programs->polls,
	};
	VEC_PUSH(&programs->all, program);
	registry_put(&programs->by_pid, pid, program);
	return program;
}

static struct program *begin_successor(struct programs *programs, struct program *before, uint64_t time_ns)
{
	struct program *program = begin_program(programs, before->pid, space_create(), time_ns);
	program->parent_pid = before->parent_pid;
	program->is_successor = before->is_successor || before->number != NO_INDEX;
	program->is_left = before->is_left;
	program->is_inherited = before->is_inherited;
	return program;
}

// Or 0.
static uint64_t inode_of_file(pid_t tid)
{
	char path[32];
	snprintf(path, sizeof(path), "/proc/%d/exe", tid);
	struct stat status;
	return stat(path, &status) ? 0 : status.st_ino;
}

// For a program whose beginning was not reported. Its last thread to end is to end it.
static void look_up(struct programs *programs, struct program *program)
{
	pid_t pid = (pid_t)program->pid;
	program->parent_pid = (uint32_t)procfs_status(pid, "PPid", 10, program->parent_pid);
	program->file_inode = inode_of_file(pid);
	program->is_stale = true;
	AUTO_VEC index_vec tids = {0};
	if (programs->hears_of_changes && !error_discard(procfs_threads(pid, &tids)))
		VEC_EACH(tid, &tids)
			obtain_living_thread(programs, program, *tid);
}

static struct program *find_living(const struct programs *programs, uint32_t pid)
{
	struct program *program = registry_find(&programs->by_pid, pid);
	return program && !program->has_ended ? program : NULL;
}

static struct program *obtain_program(struct programs *programs, uint32_t pid, uint64_t time_ns)
{
	struct program *program = find_living(programs, pid);
	if (!program) {
		program = begin_program(programs, pid, space_create(), time_ns);
		look_up(programs, program);
	}
	return program;
}

static char *copy_text(const char *text)
{
	return text ? must_strdup(text) : NULL;
}

static struct program *begin_child(struct programs *programs, const struct raw_change *change, uint64_t time_ns)
{
	const struct program *parent = find_living(programs, change->parent_pid);
	struct space *space = parent ? space_share(parent->space) : space_create();
	struct program *child = begin_program(programs, change->pid, space, time_ns);
	child->parent_pid = change->parent_pid;
	child->is_inherited = true;
	child->is_stale = !parent || parent->is_stale;
	if (parent) {
		child->is_left = parent->is_left;
		child->command = copy_text(parent->command);
		child->path = copy_text(parent->path);
	}
	return child;
}

static void note_birth(struct programs *programs, const struct raw_change *change, uint64_t time_ns)
{
	bool is_process = change->tid == change->pid;
	struct program *program =
		is_process ? begin_child(programs, change, time_ns) : obtain_program(programs, change->pid, time_ns);
	struct sampled_thread *thread = obtain_living_thread(programs, program, change->tid);
	const struct sampled_thread *parent = registry_find(&programs->threads_by_tid, change->parent_tid);
	if (parent && parent != thread)
		set_name(thread, parent->name);
}

static void note_exec(struct programs *programs, const struct raw_change *change, uint64_t time_ns)
{
	struct program *before = registry_find(&programs->by_pid, change->pid);
	struct program *program = before ? begin_successor(programs, before, time_ns)
					 : begin_program(programs, change->pid, space_create(), time_ns);
	set_name(add_thread(programs, program, change->tid), change->name);
}

static void note_mapping(struct programs *programs, struct program *program, const struct raw_change *change)
{
	// An exec maps the program's own file first.
	if (!program->path && change->mapping.inode && !program->space->regions.count)
		program->path = must_strdup(change->mapping.path);
	space_map(&program->space, &programs->files, &change->mapping, change->time_ns);
	// Otherwise control says what has gone.
	if (!program->has_pool)
		space_drop_patched(&program->space, &change->mapping);
}

void programs_apply(struct programs *programs, const struct raw_change *change)
{
	uint64_t time_ns = programs_time_ns(programs, change->time_ns);
	struct program *program = find_living(programs, change->pid);
	struct sampled_thread *thread = find_thread(programs, program, change->tid);
	switch (change->kind) {
	case CHANGE_BORN:
		note_birth(programs, change, time_ns);
		break;
	case CHANGE_EXECED:
		note_exec(programs, change, time_ns);
		break;
	case CHANGE_NAMED:
		if (thread)
			set_name(thread, change->name);
		break;
	case CHANGE_MAPPED:
		if (program)
			note_mapping(programs, program, change);
		break;
	case CHANGE_ENDED:
		programs->reported_ends++;
		if (thread)
			end_thread(thread, time_ns);
		if (thread && !program->living)
			programs_end(programs, program, time_ns);
		break;
	case CHANGE_LOST:
		programs->has_lost_changes = true;
		VEC_EACH(any, &programs->all)
			(*any)->is_stale = true;
		break;
	}
}

// Returns the program that the process runs now, as far as its file tells.
static struct program *notice_exec(struct programs *programs, struct program *program, pid_t tid, uint64_t time_ns)
{
	if (programs->hears_of_changes || program->checked_poll == programs->polls)
		return program;
	uint64_t inode = inode_of_file(tid);
	if (!inode || inode == program->file_inode) {
		program->checked_poll = programs->polls;
		return program;
	}
	program = begin_successor(programs, program, time_ns);
	look_up(programs, program);
	return program;
}

static void read_map(struct programs *programs, struct program *program, pid_t tid)
{
	uint64_t start_ns = monotonic_ns();
	space_read(&program->space, &programs->files, tid);
	program->is_stale = false;
	program->next_reading_ns = start_ns + MAP_READING_SHARE * (monotonic_ns() - start_ns);
}

static bool needs_map(const struct programs *programs, const struct program *program, const struct raw_sample *sample)
{
	if (program->is_stale)
		return true;
	if (programs->hears_of_changes || sample->time_ns < program->next_reading_ns)
		return false;
	uint64_t pc = sample->frame.registers[MACHINE_DWARF_PC];
	return !space_find_patched(program->space, pc) && !space_find_stubs(program->space, pc);
}

struct sampled_thread *programs_find_sampled(struct programs *programs, const struct raw_sample *sample)
{
	// A sample can be a little later than the news of its process's end.
	struct sampled_thread *thread = registry_find(&programs->threads_by_tid, sample->tid);
	if (thread && thread->program->pid == sample->pid && !find_living(programs, sample->pid))
		return thread;
	// Or so late that the process has been forgotten, which must not be taken for a new one.
	bool knows_all = programs->hears_of_changes && !programs->has_lost_changes;
	if (knows_all && !registry_find(&programs->by_pid, sample->pid) && procfs_has_ended((pid_t)sample->pid))
		return NULL;

	uint64_t time_ns = programs_time_ns(programs, sample->time_ns);
	struct program *program = obtain_program(programs, sample->pid, time_ns);
	program = notice_exec(programs, program, (pid_t)sample->tid, time_ns);
	if (needs_map(programs, program, sample))
		read_map(programs, program, (pid_t)sample->tid);
	return obtain_living_thread(programs, program, sample->tid);
}

struct program *programs_claim(struct programs *programs, const struct trace_process *process)
{
	uint64_t now_ns = programs_time_ns(programs, monotonic_ns());
	struct program *program = registry_find(&programs->by_pid, process->pid);
	bool is_exec = process->origin == ORIGIN_EXEC;
	if (program && is_exec && (program->has_ended || program->probes != PROBES_NONE)) {
		program = begin_successor(programs, program, now_ns);
		look_up(programs, program);
	} else {
		if (program && program->probes != PROBES_NONE)
			programs_end(programs, program, now_ns);
		program = obtain_program(programs, process->pid, now_ns);
		program = notice_exec(programs, program, (pid_t)process->pid, now_ns);
	}
	// Its children start from its map, and may be gone before they can be asked.
	if (program->is_stale)
		read_map(programs, program, (pid_t)process->pid);

	free(program->command);
	program->command = must_strdup(process->command);
	program->parent_pid = process->parent_pid;
	program->is_successor |= is_exec;
	if (program->number == NO_INDEX)
		write_record(programs, program, program->command);
	return program;
}

struct sampled_thread *programs_claim_thread(struct programs *programs, struct program *program, uint32_t tid)
{
	struct sampled_thread *thread = find_thread(programs, program, tid);
	// Its id may be another program's by now.
	for (size_t i = 0; !thread && program->has_ended && i < program->threads.count; i++)
		if (program->threads.items[i]->tid == tid)
			thread = program->threads.items[i];

	bool had_stream = thread && (thread->has_stream || (thread->transcript && thread->transcript->ended));
	if (thread && !had_stream)
		return thread;
	uint64_t now_ns = clock_latest_ns(&programs->sink->clock) + 1;
	if (thread)
		end_thread(thread, now_ns);
	thread = add_thread(programs, program, tid);
	if (program->has_ended)
		end_thread(thread, now_ns);
	return thread;
}

// Without news of ends, the kernel is asked.
static void sweep(struct programs *programs, struct program *program, uint64_t now_ns)
{
	VEC_EACH(entry, &program->threads) {
		struct sampled_thread *thread = *entry;
		bool may_have_ended = !thread->ended_ns && !thread->has_stream;
		if (may_have_ended && tgkill((pid_t)program->pid, (pid_t)thread->tid, 0) && errno == ESRCH)
			end_thread(thread, now_ns);
	}
	if (!program->has_ended && kill((pid_t)program->pid, 0) && errno == ESRCH)
		programs_end(programs, program, now_ns);
}

static bool is_spent(const struct sampled_thread *thread)
{
	bool has_samples = thread->waiting || thread->written < thread->ready.count;
	bool lacks_end = thread->transcript && !thread->transcript->ended;
	return thread->ended_ns && !thread->has_stream && !has_samples && !lacks_end;
}

static void drop_spent_threads(struct programs *programs, struct program *program)
{
	for (size_t i = program->threads.count; i-- > 0;) {
		struct sampled_thread *thread = program->threads.items[i];
		if (!is_spent(thread)) {
			programs->lingering += thread->ended_ns && !thread->has_stream;
			continue;
		}
		if (thread->transcript)
			sink_end_thread(programs->sink, thread->transcript->thread);
		program->threads.items[i] = VEC_POP(&program->threads);
		destroy_thread(programs, thread);
	}
}

static void retire(struct programs *programs, struct program *program)
{
	if (program->probes == PROBES_NONE)
		VEC_EACH(module, &program->suspects)
			dictionary_note_unpatched(&programs->sink->dictionary, *module);
	if (registry_find(&programs->by_pid, program->pid) == program)
		jit_end_process(programs->sink, program->pid);
	if (program->number != NO_INDEX)
		sink_end_process(programs->sink, program->number);
	destroy_program(programs, program);
}

void programs_tidy(struct programs *programs)
{
	uint64_t now_ns = clock_latest_ns(&programs->sink->clock);
	bool misses_ends = !programs->hears_of_changes || programs->has_lost_changes;
	bool sweeps = misses_ends && now_ns >= programs->swept_ns + SWEEP_INTERVAL_NS;
	if (sweeps)
		programs->swept_ns = now_ns;

	size_t kept = 0;
	programs->lingering = 0;
	VEC_EACH(entry, &programs->all) {
		struct program *program = *entry;
		if (sweeps)
			sweep(programs, program, now_ns);
		drop_spent_threads(programs, program);
		if (program->has_ended && !program->has_pool && !program->threads.count)
			retire(programs, program);
		else
			programs->all.items[kept++] = program;
	}
	programs->all.count = kept;
}
