#include "kernel/perf.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <stdatomic.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>

#include "arch/machine.h"
#include "kernel/time_namespace.h"
#include "target/procfs.h"

enum {
	// What an ordinary user may lock for each core.
	RING_SIZE = 512 << 10,
	MAPPING_SIZE = MACHINE_PAGE_SIZE + RING_SIZE
};

// Offsets in a record.
enum {
	RECORD_PID_AND_TID = 8,
	RECORD_TIME = 16,
	RECORD_LOST_COUNT = 16
};

// An event that threads inherit must be opened once for each core, so each core has a ring.
struct ring {
	int fd;
	struct perf_event_mmap_page *page;
};

struct perf_source {
	struct kernel_source source;
	VEC(struct ring) rings; // by core; `page` is NULL for one that is off line
	VEC(int) fds;
};

static int open_event(pid_t tid, int core, bool enabled)
{
	struct perf_event_attr attributes = {.type = PERF_TYPE_SOFTWARE,
					     .size = sizeof(attributes),
					     .config = PERF_COUNT_SW_PAGE_FAULTS_MAJ,
					     .sample_period = 1,
					     .sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME,
					     .disabled = !enabled,
					     .inherit = enabled,
					     .exclude_kernel = 1,
					     .exclude_hv = 1,
					     .sample_id_all = 1,
					     .context_switch = 1,
					     .use_clockid = 1,
					     .clockid = CLOCK_MONOTONIC};
	return (int)syscall(SYS_perf_event_open, &attributes, tid, core, -1, PERF_FLAG_FD_CLOEXEC);
}

static struct error *watch_thread(struct perf_source *perf, pid_t tid)
{
	for (size_t core = 0; core < perf->rings.count; core++) {
		const struct ring *ring = &perf->rings.items[core];
		if (!ring->page)
			continue;
		int fd = open_event(tid, (int)core, true);
		if (fd < 0 && errno == ESRCH)
			continue;
		if (fd >= 0)
			VEC_PUSH(&perf->fds, fd);
		if (fd < 0 || ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd))
			return error_from_errno("cannot have perf watch thread %d", tid);
	}
	return NULL;
}

static struct error *watch(struct kernel_source *source, pid_t pid, bool inherited)
{
	if (inherited)
		return NULL;
	AUTO_VEC index_vec tids = {0};
	TRY(procfs_threads(pid, &tids));
	VEC_EACH(tid, &tids)
		TRY(watch_thread((struct perf_source *)source, (pid_t)*tid));
	return NULL;
}

static void forget(struct kernel_source *source, pid_t pid)
{
	(void)source, (void)pid;
}

// Records are aligned to 8 bytes, so no word wraps around the ring's end.
static uint64_t word_at(const struct ring *ring, uint64_t position)
{
	return *(const uint64_t *)((const char *)ring->page + MACHINE_PAGE_SIZE + position % RING_SIZE);
}

static enum switch_kind kind_of(struct perf_event_header header)
{
	if (header.type == PERF_RECORD_SAMPLE)
		return SWITCH_FAULTED;
	if (!(header.misc & PERF_RECORD_MISC_SWITCH_OUT))
		return SWITCH_RAN;
	return header.misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT ? SWITCH_PREEMPTED : SWITCH_SLEPT;
}

// Returns how many records were lost.
static uint64_t read_ring(const struct ring *ring, switch_event_vec *events)
{
	// Acquire, and release below: the kernel writes records before the head, and reuses what is behind the tail.
	uint64_t head = atomic_load_explicit((_Atomic uint64_t *)&ring->page->data_head, memory_order_acquire);
	uint64_t lost = 0;
	struct perf_event_header header;
	for (uint64_t at = ring->page->data_tail; at < head; at += header.size) {
		memcpy(&header, &(uint64_t){word_at(ring, at)}, sizeof(header));
		if (header.type == PERF_RECORD_SWITCH || header.type == PERF_RECORD_SAMPLE) {
			struct switch_event event = {
				.time_ns = word_at(ring, at + RECORD_TIME),
				.kind = kind_of(header),
				.tid = (uint32_t)(word_at(ring, at + RECORD_PID_AND_TID) >> 32),
			};
			VEC_PUSH(events, event);
		} else if (header.type == PERF_RECORD_LOST) {
			lost += word_at(ring, at + RECORD_LOST_COUNT);
		}
	}
	atomic_store_explicit((_Atomic uint64_t *)&ring->page->data_tail, head, memory_order_release);
	return lost;
}

static uint64_t poll_rings(struct kernel_source *source, switch_event_vec *events)
{
	struct perf_source *perf = (struct perf_source *)source;
	uint64_t lost = 0;
	VEC_EACH(ring, &perf->rings)
		if (ring->page)
			lost += read_ring(ring, events);
	return lost;
}

static void destroy(struct kernel_source *source)
{
	struct perf_source *perf = (struct perf_source *)source;
	VEC_EACH(fd, &perf->fds)
		close(*fd);
	VEC_EACH(ring, &perf->rings) {
		if (ring->page)
			munmap(ring->page, MAPPING_SIZE);
		auto_close(&ring->fd);
	}
	VEC_FREE(&perf->fds);
	VEC_FREE(&perf->rings);
	free(perf);
}

// The rings belong to idle events on weft itself, so they outlive any traced thread.
static struct error *map_rings(struct perf_source *perf)
{
	TRY(time_namespace_offset(getpid(), &perf->source.clock_offset_ns));
	for (int core = 0; core < sysconf(_SC_NPROCESSORS_CONF); core++) {
		int fd = open_event(0, core, false);
		VEC_PUSH(&perf->rings, (struct ring){.fd = fd});
		if (fd < 0 && errno == ENODEV)
			continue;
		void *page = fd < 0 ? MAP_FAILED : mmap(NULL, MAPPING_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
		if (page == MAP_FAILED)
			return error_advise(error_from_errno("cannot open perf's switch records"),
					    "they need root, or 'sysctl kernel.perf_event_paranoid=2'");
		VEC_LAST(&perf->rings).page = page;
	}
	return NULL;
}

struct error *kernel_open_perf(struct kernel_source **out)
{
	struct perf_source *perf = NEW(struct perf_source);
	perf->source = (struct kernel_source){
		.kind = KERNEL_PERF,
		.watch = watch,
		.forget = forget,
		.poll = poll_rings,
		.destroy = destroy,
	};
	struct error *error = map_rings(perf);
	if (error)
		destroy(&perf->source);
	else
		*out = &perf->source;
	return error;
}
