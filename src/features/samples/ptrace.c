#include "features/samples/ptrace.h"

#include <sched.h>
#include <sys/uio.h>

#include "base/parallel.h"
#include "base/units.h"
#include "features/samples/arch.h"
#include "features/samples/subject.h"
#include "target/glimpse.h"

enum {
	// Bytes of samples that the drain has not fetched.
	MOST_QUEUED = 16 << 20
};

static const uint64_t LONGEST_SLEEP_NS = NS_PER_S / 2;

struct misses {
	uint64_t lost, refused, put_off;
};

typedef VEC(struct subject *) subject_vec;

struct python_news {
	pid_t pid;
	const struct python_layout *layout;
};

struct ptrace_sampler {
	struct sampler sampler;
	uint64_t period_ns;
	uint32_t stack_size;

	pthread_t keeper;
	bool has_keeper;
	_Atomic uint32_t must_stop, news; // the second changes to wake the tracer

	pthread_mutex_t lock; // for these four
	subject_vec arrivals;
	VEC(struct python_news) pythons;
	// Of raw samples, each followed by its Python words and its stack. One without a weight stands for a refusal.
	byte_vec queue;
	struct misses misses;

	byte_vec fetched; // the drain's

	// The tracer's, and the keeper's between two tracers
	subject_vec subjects;
	uint8_t *stack;
	pid_t tracer_tid;
	const struct subject *abandoned; // or NULL
	size_t abandoned_index;
};

struct look {
	struct ptrace_sampler *ptrace;
	struct subject *subject;
	size_t index;
	uint64_t weight_ns;
};

// A read stops at the end of the stack's mapping.
static size_t copy_stack(const struct ptrace_sampler *ptrace, const struct remote *remote, pid_t tid, uint64_t sp)
{
	struct iovec room = {.iov_base = ptrace->stack, .iov_len = ptrace->stack_size};
	struct iovec place = {.iov_base = (void *)sp, .iov_len = ptrace->stack_size};
	ssize_t size = process_vm_readv(tid, &room, 1, &place, 1, 0);
	if (size < 0)
		size = pread(remote->memory_fd, ptrace->stack, ptrace->stack_size, (off_t)sp);
	return (size_t)MAX(size, 0);
}

// The sample is queued before its thread goes on, so no later event of that thread's can reach the drain before it.
static void take_sample(void *context, const struct cpu *cpu)
{
	const struct look *look = context;
	struct ptrace_sampler *ptrace = look->ptrace;
	const struct thread_areas *process = &look->subject->process;
	struct subject_thread *thread = &look->subject->threads.items[look->index];
	const struct thread_area *guarded = &process->all.items[look->index];
	thread->owed_ns += look->weight_ns;
	// Now, since once the thread goes on it may take the tracer's CPU.
	guarded_release(process, guarded);
	// A thread that loses its CPU often does so in a system call, however short.
	if (cpu_syscall_number(cpu) >= 0 || guarded_is_waiting(process, guarded)) {
		LOCK_SCOPE(&ptrace->lock);
		ptrace->misses.put_off++;
		return;
	}

	struct raw_sample sample = {
		.pid = (uint32_t)process->remote.pid,
		.tid = (uint32_t)thread->tid,
		.time_ns = monotonic_ns(),
		.weight_ns = thread->owed_ns,
		.frame = {.interrupted = true},
		.cost_ns = PTRACE_PAUSE_NS,
		.stack_size = copy_stack(ptrace, &process->remote, thread->tid, cpu_sp(cpu)),
	};
	cpu_unwind_frame(cpu, &sample.frame);
	uint64_t words[PYTHON_FRAMES_OF_SAMPLE * PYTHON_FRAME_WORDS];
	sample.python_word_count = python_walk_remote(&look->subject->python, &process->remote, cpu_thread_pointer(cpu),
						      words, PYTHON_FRAMES_OF_SAMPLE);
	if (sample.python_word_count)
		sample.cost_ns += monotonic_ns() - sample.time_ns;
	thread->owed_ns = 0;
	LOCK_SCOPE(&ptrace->lock);
	if (ptrace->queue.count > MOST_QUEUED) {
		ptrace->misses.lost++;
		return;
	}
	bytes_append(&ptrace->queue, &sample, sizeof(sample));
	bytes_append(&ptrace->queue, words, sample.python_word_count * sizeof(*words));
	bytes_append(&ptrace->queue, ptrace->stack, sample.stack_size);
}

// Returns false if the tracer must end, with its turn still on and the thread still held.
static bool sample_thread(struct glimpser *glimpser, struct look *look)
{
	struct ptrace_sampler *ptrace = look->ptrace;
	const struct thread_areas *process = &look->subject->process;
	const struct thread_area *guarded = &process->all.items[look->index];
	if (!glimpse_begin_turn())
		return true;
	if (guarded_hold(process, guarded)) {
		pid_t tid = look->subject->threads.items[look->index].tid;
		bool is_risky = subject_may_get_child_signal(look->subject, look->index);
		enum glimpse_outcome outcome =
			is_risky ? GLIMPSE_REFUSED : glimpse_take(glimpser, tid, take_sample, look);
		if (outcome == GLIMPSE_ABANDONED) {
			ptrace->abandoned = look->subject;
			ptrace->abandoned_index = look->index;
			return false;
		}
		if (outcome != GLIMPSE_TAKEN)
			guarded_release(process, guarded);
		LOCK_SCOPE(&ptrace->lock);
		ptrace->misses.refused += outcome == GLIMPSE_REFUSED;
		if (outcome == GLIMPSE_REFUSED && ptrace->queue.count <= MOST_QUEUED)
			bytes_append(&ptrace->queue, &(struct raw_sample){.tid = (uint32_t)tid},
				     sizeof(struct raw_sample));
	}
	glimpse_end_turn();
	return true;
}

// The time that a look takes, or by which it is late, belongs to the next one. Returns as sample_thread() does.
static bool look_at(struct ptrace_sampler *ptrace, struct glimpser *glimpser, struct subject *subject, uint64_t now_ns)
{
	struct look look = {.ptrace = ptrace, .subject = subject};
	look.weight_ns = subject->mean_ns + (now_ns - subject->due_ns);
	bool goes_on = true;
	for (; goes_on && look.index < subject->threads.count; look.index++)
		if (subject_chooses(subject, look.index, now_ns))
			goes_on = sample_thread(glimpser, &look);
	subject_schedule(subject, ptrace->period_ns, now_ns);
	return goes_on;
}

static void admit_arrivals(struct ptrace_sampler *ptrace)
{
	LOCK_SCOPE(&ptrace->lock);
	VEC_EACH(subject, &ptrace->arrivals)
		VEC_PUSH(&ptrace->subjects, *subject);
	ptrace->arrivals.count = 0;
	VEC_EACH(news, &ptrace->pythons)
		VEC_EACH(subject, &ptrace->subjects)
			if ((*subject)->process.remote.pid == news->pid)
				(*subject)->python = (struct python_walker){.layout = news->layout};
	ptrace->pythons.count = 0;
}

// Returns when the next look is due, or 0 if the tracer must end.
static uint64_t make_round(struct ptrace_sampler *ptrace, struct glimpser *glimpser)
{
	uint64_t next_ns = monotonic_ns() + LONGEST_SLEEP_NS;
	for (size_t i = ptrace->subjects.count; i-- > 0;) {
		struct subject *subject = ptrace->subjects.items[i];
		uint64_t now_ns = monotonic_ns();
		bool is_due = subject->due_ns <= now_ns;
		if (is_due && !subject_survey(subject)) {
			ptrace->subjects.items[i] = VEC_POP(&ptrace->subjects);
			subject_destroy(subject);
			continue;
		}
		if (is_due && !look_at(ptrace, glimpser, subject, now_ns))
			return 0;
		next_ns = MIN(next_ns, subject->due_ns);
	}
	return next_ns;
}

static void *run_tracer(void *argument)
{
	struct ptrace_sampler *ptrace = argument;
	ptrace->tracer_tid = gettid();
	struct glimpser glimpser;
	if (error_discard(glimpser_init(&glimpser, &ptrace->must_stop)))
		return NULL;
	for (uint32_t news = atomic_load(&ptrace->news); !atomic_load(&ptrace->must_stop);
	     news = atomic_load(&ptrace->news)) {
		admit_arrivals(ptrace);
		uint64_t next_ns = make_round(ptrace, &glimpser), now_ns = monotonic_ns();
		if (!next_ns)
			break;
		if (next_ns > now_ns)
			futex_wait(&ptrace->news, news, next_ns - now_ns);
	}
	glimpser_deinit(&glimpser);
	return NULL;
}

// Only its tracer's end releases a thread that has not stopped, so tracers come and go.
static void *run_keeper(void *argument)
{
	struct ptrace_sampler *ptrace = argument;
	for (pthread_t tracer; !error_discard(thread_start(&tracer, run_tracer, ptrace));) {
		pthread_join(tracer, NULL);
		if (!ptrace->abandoned)
			break;
		// A thread can be joined a moment before the kernel lets go of its tracees.
		while (!procfs_has_ended(ptrace->tracer_tid))
			sched_yield();
		const struct thread_areas *process = &ptrace->abandoned->process;
		guarded_release(process, &process->all.items[ptrace->abandoned_index]);
		ptrace->abandoned = NULL;
		glimpse_end_turn();
	}
	if (!atomic_load(&ptrace->must_stop)) {
		LOCK_SCOPE(&ptrace->lock);
		ptrace->misses.lost++;
	}
	return NULL;
}

static void wake_tracer(struct ptrace_sampler *ptrace)
{
	atomic_fetch_add(&ptrace->news, 1);
	futex_wake_all(&ptrace->news);
}

// The threads begin only now, since the command must not inherit what they do to weft's signals.
static struct error *watch(struct sampler *sampler, pid_t pid, uint64_t agent_start, bool inherited)
{
	(void)inherited;
	struct ptrace_sampler *ptrace = (struct ptrace_sampler *)sampler;
	if (!ptrace->has_keeper)
		TRY(thread_start(&ptrace->keeper, run_keeper, ptrace));
	ptrace->has_keeper = true;
	struct subject *subject;
	struct error *error = subject_create(pid, agent_start, &subject);
	if (error) {
		subject_destroy(subject);
		return error;
	}
	subject_schedule(subject, ptrace->period_ns, monotonic_ns());
	LOCK_SCOPE(&ptrace->lock);
	VEC_PUSH(&ptrace->arrivals, subject);
	wake_tracer(ptrace);
	return NULL;
}

static struct error *follow_python(struct sampler *sampler, pid_t pid, uint64_t agent_start,
				   const struct python_layout *layout)
{
	(void)agent_start;
	struct ptrace_sampler *ptrace = (struct ptrace_sampler *)sampler;
	LOCK_SCOPE(&ptrace->lock);
	VEC_PUSH(&ptrace->pythons, (struct python_news){.pid = pid, .layout = layout});
	return NULL;
}

// Returns how many samples have been lost since the last time.
static uint64_t fetch(struct ptrace_sampler *ptrace)
{
	LOCK_SCOPE(&ptrace->lock);
	byte_vec spare = ptrace->fetched;
	ptrace->fetched = ptrace->queue;
	ptrace->queue = spare;
	ptrace->queue.count = 0;
	struct misses misses = ptrace->misses;
	ptrace->misses = (struct misses){0};
	ptrace->sampler.refused += misses.refused;
	ptrace->sampler.put_off += misses.put_off;
	return misses.lost;
}

static uint64_t poll_queue(struct sampler *sampler, struct sample_consumer *consumer)
{
	struct ptrace_sampler *ptrace = (struct ptrace_sampler *)sampler;
	uint64_t lost = fetch(ptrace);
	for (size_t at = 0; at < ptrace->fetched.count;) {
		struct raw_sample sample;
		memcpy(&sample, ptrace->fetched.items + at, sizeof(sample));
		uint64_t words[PYTHON_FRAMES_OF_SAMPLE * PYTHON_FRAME_WORDS];
		size_t words_size = sample.python_word_count * sizeof(*words);
		sample.python_words = memcpy(words, ptrace->fetched.items + at + sizeof(sample), words_size);
		sample.stack = ptrace->fetched.items + at + sizeof(sample) + words_size;
		at += sizeof(sample) + words_size + sample.stack_size;
		if (sample.weight_ns)
			consumer->take_sample(consumer, &sample);
		else if (consumer->take_refusal)
			consumer->take_refusal(consumer, sample.tid);
	}
	return lost;
}

static void destroy(struct sampler *sampler)
{
	struct ptrace_sampler *ptrace = (struct ptrace_sampler *)sampler;
	atomic_store(&ptrace->must_stop, true);
	wake_tracer(ptrace);
	if (ptrace->has_keeper)
		pthread_join(ptrace->keeper, NULL);
	admit_arrivals(ptrace);
	VEC_EACH(subject, &ptrace->subjects)
		subject_destroy(*subject);
	VEC_FREE(&ptrace->subjects);
	VEC_FREE(&ptrace->arrivals);
	VEC_FREE(&ptrace->pythons);
	VEC_FREE(&ptrace->queue);
	VEC_FREE(&ptrace->fetched);
	free(ptrace->stack);
	free(ptrace);
}

struct sampler *ptrace_sampler_open(const struct sampler_settings *settings)
{
	struct ptrace_sampler *ptrace = NEW(struct ptrace_sampler);
	*ptrace = (struct ptrace_sampler){
		.sampler = {.source = SAMPLED_BY_PTRACE,
			    .hz = settings->hz,
			    .cost_ns = PTRACE_PAUSE_NS,
			    .needs_guards = true,
			    .watch = watch,
			    .follow_python = follow_python,
			    .poll = poll_queue,
			    .destroy = destroy},
		.period_ns = NS_PER_S / settings->hz,
		.stack_size = settings->stack_size,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.stack = must_calloc(settings->stack_size, 1),
	};
	return &ptrace->sampler;
}
