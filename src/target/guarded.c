#include "target/guarded.h"

#include <sys/uio.h>

enum {
	AREAS_PER_READ = 256,
	// The list is the program's to overwrite, and may then have no end.
	MAX_AREAS = 1 << 16,
};

#define FIRST_FLAG offsetof(struct agent_thread, probe.in_syscall)

// The part of a thread's area from FIRST_FLAG on.
struct area_flags {
	uint32_t in_syscall, is_held;
	uint64_t next;
	uint32_t in_use, tid, guest;
};

#define FLAG_IS_AT(field, area_field)                                                                                  \
	_Static_assert(FIRST_FLAG + offsetof(struct area_flags, field) == offsetof(struct agent_thread, area_field),   \
		       "one read gets them all")
FLAG_IS_AT(is_held, probe.is_held);
FLAG_IS_AT(next, next);
FLAG_IS_AT(in_use, in_use);
FLAG_IS_AT(tid, tid);
FLAG_IS_AT(guest, guest);

#define FIRST_STATE offsetof(struct agent_state, orphaned)
#define STATE_SIZE (offsetof(struct agent_state, threads) + sizeof(uint64_t) - FIRST_STATE)

struct error *guarded_init(struct guarded_process *process, pid_t pid, uint64_t agent_start)
{
	*process = (struct guarded_process){0};
	TRY(remote_init(&process->remote, pid, pid));
	struct agent_link *agent = &process->agent;
	agent->start = agent_start;
	TRY(remote_read(&process->remote, agent_start, &agent->header, sizeof(agent->header)));
	return agent->header.magic == AGENT_MAGIC ? NULL : error_create("it has no agent");
}

void guarded_deinit(struct guarded_process *process)
{
	remote_deinit(&process->remote);
	VEC_FREE(&process->threads);
}

struct error *guarded_introduce(const struct remote *remote, uint64_t area, pid_t tid, const struct cpu *cpu)
{
	uint32_t inner_tid = (uint32_t)procfs_status(tid, "NSpid", 10, (uint64_t)tid);
	TRY(remote_write(remote, area + offsetof(struct agent_thread, tid), &inner_tid, sizeof(inner_tid)));
	// A call that starts again does so from beyond its guard.
	uint32_t in_syscall = cpu_may_restart(cpu);
	return remote_write(remote, area + FIRST_FLAG, &in_syscall, sizeof(in_syscall));
}

static bool read_flags(const struct guarded_process *process, uint64_t area, struct area_flags *flags)
{
	return !error_discard(remote_read(&process->remote, area + FIRST_FLAG, flags, sizeof(*flags)));
}

// Through the descriptor, which sees no other program's memory after an exec.
static bool read_newest_area(const struct guarded_process *process, uint64_t *area)
{
	uint8_t state[STATE_SIZE];
	if (error_discard(remote_read(&process->remote, AGENT_FIELD(&process->agent, orphaned), state, sizeof(state))))
		return false;
	memcpy(area, state + STATE_SIZE - sizeof(*area), sizeof(*area));
	bool is_orphaned = state[0];
	return !is_orphaned;
}

static void add_new_areas(struct guarded_process *process, uint64_t newest)
{
	struct area_flags flags;
	for (uint64_t area = newest; area && area != process->newest_area; area = flags.next) {
		if (process->threads.count == MAX_AREAS || !read_flags(process, area, &flags))
			break;
		VEC_PUSH(&process->threads, (struct guarded_thread){.area = area});
	}
	process->newest_area = newest;
}

static uint32_t tid_in(const struct area_flags *flags)
{
	return flags->in_use && !flags->guest ? flags->tid : 0;
}

static void survey_areas(const struct guarded_process *process, struct guarded_thread *threads, size_t count)
{
	struct area_flags flags[AREAS_PER_READ];
	struct iovec places[AREAS_PER_READ] = {0};
	for (size_t i = 0; i < count; i++)
		places[i] =
			(struct iovec){.iov_base = (void *)(threads[i].area + FIRST_FLAG), .iov_len = sizeof(*flags)};
	struct iovec room = {.iov_base = flags, .iov_len = count * sizeof(*flags)};
	// It fails once the main thread has ended, and where a seccomp filter forbids it.
	bool has_all = process_vm_readv(process->remote.pid, &room, 1, places, count, 0) == (ssize_t)room.iov_len;
	for (size_t i = 0; i < count; i++) {
		bool is_known = has_all || read_flags(process, threads[i].area, &flags[i]);
		threads[i].inner_tid = is_known ? tid_in(&flags[i]) : 0;
		threads[i].in_syscall = is_known && flags[i].in_syscall;
	}
}

bool guarded_survey(struct guarded_process *process)
{
	uint64_t newest;
	if (!read_newest_area(process, &newest))
		return false;
	add_new_areas(process, newest);
	for (size_t done = 0; done < process->threads.count; done += AREAS_PER_READ)
		survey_areas(process, process->threads.items + done,
			     MIN(process->threads.count - done, AREAS_PER_READ));
	return true;
}

static bool write_hold(const struct guarded_process *process, const struct guarded_thread *thread, uint32_t is_held)
{
	uint64_t address = thread->area + offsetof(struct agent_thread, probe.is_held);
	return !error_discard(remote_write(&process->remote, address, &is_held, sizeof(is_held)));
}

bool guarded_hold(const struct guarded_process *process, const struct guarded_thread *thread)
{
	// Since the survey, weft may have left the process, and the memory may have become the program's.
	uint64_t newest;
	if (!read_newest_area(process, &newest) || !agent_link_is_thread_area(&process->remote, thread->area))
		return false;
	if (!write_hold(process, thread, 1))
		return false;
	// Pairs with the store in guard_enter(), and with the exchange in a guard's probe.
	atomic_thread_fence(memory_order_seq_cst);
	struct area_flags flags;
	if (read_flags(process, thread->area, &flags) && flags.is_held && !flags.in_syscall &&
	    tid_in(&flags) == thread->inner_tid)
		return true;
	guarded_release(process, thread);
	return false;
}

void guarded_release(const struct guarded_process *process, const struct guarded_thread *thread)
{
	write_hold(process, thread, 0);
}

bool guarded_is_waiting(const struct guarded_process *process, const struct guarded_thread *thread)
{
	struct area_flags flags;
	return read_flags(process, thread->area, &flags) && flags.in_syscall;
}
