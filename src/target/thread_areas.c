#include "target/thread_areas.h"

#include <sys/uio.h>

enum {
	AREAS_PER_CALL = 256,
	// The list is the program's to overwrite, and may then have no end.
	MAX_AREAS = 1 << 16,
};

#define FIRST_FLAG offsetof(struct agent_thread, probe.in_syscall)

// The part of a thread's area from FIRST_FLAG on.
struct area_flags {
	uint32_t in_syscall, is_held, at_rest, is_barred;
	uint64_t next;
	uint32_t in_use, tid, guest;
};

#define FLAG_IS_AT(field, area_field)                                                                                  \
	_Static_assert(FIRST_FLAG + offsetof(struct area_flags, field) == offsetof(struct agent_thread, area_field),   \
		       "one read gets them all")
FLAG_IS_AT(is_held, probe.is_held);
FLAG_IS_AT(at_rest, probe.at_rest);
FLAG_IS_AT(is_barred, probe.is_barred);
FLAG_IS_AT(next, next);
FLAG_IS_AT(in_use, in_use);
FLAG_IS_AT(tid, tid);
FLAG_IS_AT(guest, guest);

#define FIRST_STATE offsetof(struct agent_state, orphaned)
#define STATE_SIZE (offsetof(struct agent_state, threads) + sizeof(uint64_t) - FIRST_STATE)

struct error *thread_area_introduce(const struct remote *remote, uint64_t area, pid_t tid, const struct cpu *cpu)
{
	uint32_t inner_tid = (uint32_t)procfs_status(tid, "NSpid", 10, (uint64_t)tid);
	TRY(remote_write(remote, area + offsetof(struct agent_thread, tid), &inner_tid, sizeof(inner_tid)));
	// A call that starts again does so from beyond its guard.
	uint32_t in_syscall = cpu_may_restart(cpu);
	return remote_write(remote, area + FIRST_FLAG, &in_syscall, sizeof(in_syscall));
}

static bool read_flags(const struct thread_areas *areas, uint64_t address, struct area_flags *flags)
{
	return !error_discard(remote_read(&areas->remote, address + FIRST_FLAG, flags, sizeof(*flags)));
}

// Through the descriptor, which sees no other program's memory after an exec.
static bool read_newest(const struct thread_areas *areas, uint64_t *address)
{
	uint8_t state[STATE_SIZE];
	if (error_discard(remote_read(&areas->remote, AGENT_FIELD(&areas->agent, orphaned), state, sizeof(state))))
		return false;
	memcpy(address, state + STATE_SIZE - sizeof(*address), sizeof(*address));
	bool is_orphaned = state[0];
	return !is_orphaned;
}

bool thread_areas_have_agent(const struct thread_areas *areas)
{
	uint64_t newest;
	return read_newest(areas, &newest);
}

static void add_new_areas(struct thread_areas *areas, uint64_t newest)
{
	struct area_flags flags;
	for (uint64_t address = newest; address && address != areas->newest; address = flags.next) {
		if (areas->all.count == MAX_AREAS || !read_flags(areas, address, &flags))
			break;
		VEC_PUSH(&areas->all, (struct thread_area){.address = address});
	}
	areas->newest = newest;
}

static struct thread_area area_with(uint64_t address, const struct area_flags *flags)
{
	return (struct thread_area){
		.address = address,
		.inner_tid = flags->in_use && !flags->guest ? flags->tid : 0,
		.in_syscall = flags->in_syscall,
		.is_held = flags->is_held,
		.at_rest = flags->at_rest,
		.is_barred = flags->is_barred,
	};
}

struct thread_area thread_areas_read(const struct thread_areas *areas, uint64_t address)
{
	struct area_flags flags;
	return read_flags(areas, address, &flags) ? area_with(address, &flags)
						  : (struct thread_area){.address = address};
}

static void survey_some(const struct thread_areas *areas, struct thread_area *some, size_t count)
{
	struct area_flags flags[AREAS_PER_CALL];
	struct iovec places[AREAS_PER_CALL] = {0};
	for (size_t i = 0; i < count; i++)
		places[i] =
			(struct iovec){.iov_base = (void *)(some[i].address + FIRST_FLAG), .iov_len = sizeof(*flags)};
	struct iovec room = {.iov_base = flags, .iov_len = count * sizeof(*flags)};
	// It fails once the main thread has ended, and where a seccomp filter forbids it.
	bool has_all = process_vm_readv(areas->remote.pid, &room, 1, places, count, 0) == (ssize_t)room.iov_len;
	for (size_t i = 0; i < count; i++)
		some[i] = has_all ? area_with(some[i].address, &flags[i]) : thread_areas_read(areas, some[i].address);
}

bool thread_areas_survey(struct thread_areas *areas)
{
	uint64_t newest;
	if (!read_newest(areas, &newest))
		return false;
	add_new_areas(areas, newest);
	for (size_t done = 0; done < areas->all.count; done += AREAS_PER_CALL)
		survey_some(areas, areas->all.items + done, MIN(areas->all.count - done, AREAS_PER_CALL));
	return true;
}

// One by one, through the descriptor: a write by the process's number could reach another program after an exec.
void thread_areas_write_all(const struct thread_areas *areas, size_t offset, uint32_t value)
{
	VEC_EACH(area, &areas->all)
		error_discard(remote_write(&areas->remote, area->address + offset, &value, sizeof(value)));
}
