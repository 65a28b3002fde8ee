// perf's records of context switches, and of page faults that waited.
// An event that threads inherit must be opened once for each core.
#include <errno.h>
#include <linux/perf_event.h>
#include <stdatomic.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>

#include "arch/machine.h"
#include "kernel/scheduler.h"
#include "kernel/time_namespace.h"
#include "target/procfs.h"

enum {
	// What an ordinary user may lock for each core.
	RING_SIZE = 512 << 10,
	MAPPING_SIZE = MACHINE_PAGE_SIZE + RING_SIZE
};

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

static struct error *watch(struct kernel_source *source, pid_t pid, bool inherited)
{
	struct perf_source *perf = (struct perf_source *)source;
	AUTO_VEC index_vec tids = {0};
	if (!inherited)
		TRY(procfs_threads(pid, &tids));
	VEC_EACH(tid, &tids) {
		VEC_EACH(ring, &perf->rings) {
			int fd = ring->page ? open_event((pid_t)*tid, (int)(ring - perf->rings.items), true) : -1;
			if (fd >= 0)
				VEC_PUSH(&perf->fds, fd);
			if (ring->page && (fd < 0 ? errno != ESRCH : ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd)))
				return error_from_errno("cannot have perf watch thread %u", *tid);
		}
	}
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

static uint64_t read_ring(const struct ring *ring, switch_event_vec *events)
{
	// Acquire, and release below: the kernel writes records before the head, and reuses what is behind the tail.
	uint64_t head = atomic_load_explicit((_Atomic uint64_t *)&ring->page->data_head, memory_order_acquire),
		 lost = 0;
	struct perf_event_header header;
	for (uint64_t at = ring->page->data_tail; at < head; at += header.size) {
		memcpy(&header, &(uint64_t){word_at(ring, at)}, sizeof(header));
		enum switch_kind kind = kind_of(header);
		if (header.type == PERF_RECORD_SWITCH || header.type == PERF_RECORD_SAMPLE)
			VEC_PUSH(events, (struct switch_event){word_at(ring, at + 16), kind,
							       (uint32_t)(word_at(ring, at + 8) >> 32)});
		else if (header.type == PERF_RECORD_LOST)
			lost += word_at(ring, at + 16);
	}
	atomic_store_explicit((_Atomic uint64_t *)&ring->page->data_tail, head, memory_order_release);
	return lost;
}

static uint64_t poll_rings(struct kernel_source *source, switch_event_vec *events)
{
	uint64_t lost = 0;
	VEC_EACH(ring, &((struct perf_source *)source)->rings)
		lost += ring->page ? read_ring(ring, events) : 0;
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
		VEC_PUSH(&perf->rings, (struct ring){open_event(0, core, false)});
		int fd = VEC_LAST(&perf->rings).fd;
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
	perf->source = (struct kernel_source){KERNEL_PERF, watch, forget, poll_rings, destroy};
	struct error *error = map_rings(perf);
	if (error)
		destroy(&perf->source);
	else
		*out = &perf->source;
	return error;
}
