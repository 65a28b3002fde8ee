#include "kernel/perf_rings.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>

#include "target/procfs.h"

enum {
	SMALLEST_RING = 32 << 10
};

int perf_open_event(struct perf_event_attr attributes, pid_t tid, int core)
{
	attributes.size = sizeof(attributes);
	attributes.exclude_hv = 1;
	attributes.use_clockid = 1;
	attributes.clockid = CLOCK_MONOTONIC;
	return (int)syscall(SYS_perf_event_open, &attributes, tid, core, -1, PERF_FLAG_FD_CLOEXEC);
}

// The rings belong to idle events on weft itself, so they outlive any traced thread.
static struct error *open_owners(struct perf_rings *rings)
{
	const struct perf_event_attr idle = {
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_DUMMY,
		.disabled = 1,
		.exclude_kernel = 1,
	};
	long core_count = sysconf(_SC_NPROCESSORS_CONF);
	for (int core = 0; core < core_count; core++) {
		int fd = perf_open_event(idle, 0, core);
		if (fd < 0 && errno != ENODEV)
			return error_from_errno("cannot open a perf event");
		VEC_PUSH(&rings->rings, (struct perf_ring){.fd = fd});
	}
	return NULL;
}

static void unmap(struct perf_rings *rings)
{
	VEC_EACH(ring, &rings->rings) {
		if (ring->page)
			munmap(ring->page, MACHINE_PAGE_SIZE + rings->size);
		ring->page = NULL;
	}
}

static struct error *map(struct perf_rings *rings)
{
	VEC_EACH(ring, &rings->rings) {
		if (ring->fd < 0)
			continue;
		void *page =
			mmap(NULL, MACHINE_PAGE_SIZE + rings->size, PROT_READ | PROT_WRITE, MAP_SHARED, ring->fd, 0);
		if (page == MAP_FAILED)
			return error_from_errno("cannot lock memory for perf's records");
		ring->page = page;
	}
	return NULL;
}

struct error *perf_rings_init(struct perf_rings *rings, size_t size)
{
	*rings = (struct perf_rings){.size = size};
	TRY(open_owners(rings));
	for (;; rings->size /= 2) {
		struct error *error = map(rings);
		if (!error || rings->size <= SMALLEST_RING)
			return error;
		error_destroy(error);
		unmap(rings);
	}
}

void perf_rings_close_events(struct perf_rings *rings)
{
	VEC_EACH(fd, &rings->events)
		close(*fd);
	VEC_FREE(&rings->events);
}

void perf_rings_deinit(struct perf_rings *rings)
{
	perf_rings_close_events(rings);
	unmap(rings);
	VEC_EACH(ring, &rings->rings)
		auto_close(&ring->fd);
	VEC_FREE(&rings->rings);
}

static struct error *watch_thread(struct perf_rings *rings, struct perf_event_attr attributes, pid_t tid)
{
	for (size_t core = 0; core < rings->rings.count; core++) {
		const struct perf_ring *ring = &rings->rings.items[core];
		if (!ring->page)
			continue;
		int fd = perf_open_event(attributes, tid, (int)core);
		if (fd < 0 && errno == ESRCH)
			continue;
		if (fd >= 0)
			VEC_PUSH(&rings->events, fd);
		if (fd < 0 || ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd))
			return error_from_errno("cannot have perf watch thread %d", tid);
	}
	return NULL;
}

struct error *perf_rings_watch(struct perf_rings *rings, struct perf_event_attr attributes, pid_t pid)
{
	AUTO_VEC index_vec tids = {0};
	TRY(procfs_threads(pid, &tids));
	attributes.inherit = 1;
	VEC_EACH(tid, &tids)
		TRY(watch_thread(rings, attributes, (pid_t)*tid));
	return NULL;
}

struct error *perf_rings_watch_cores(struct perf_rings *rings, struct perf_event_attr attributes)
{
	return watch_thread(rings, attributes, -1);
}
