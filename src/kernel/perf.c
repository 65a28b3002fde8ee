#include "kernel/perf.h"

#include "kernel/perf_rings.h"
#include "kernel/time_namespace.h"

// Offsets in a record.
enum {
	RECORD_PID_AND_TID = 8,
	RECORD_TIME = 16,
	RECORD_LOST_COUNT = 16
};

struct perf_source {
	struct kernel_source source;
	struct perf_rings rings;
};

static struct error *watch(struct kernel_source *source, pid_t pid, bool inherited)
{
	const struct perf_event_attr attributes = {
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_PAGE_FAULTS_MAJ,
		.sample_period = 1,
		.sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME,
		.exclude_kernel = 1,
		.sample_id_all = 1,
		.context_switch = 1,
	};
	return inherited ? NULL : perf_rings_watch(&((struct perf_source *)source)->rings, attributes, pid);
}

static void forget(struct kernel_source *source, pid_t pid)
{
	(void)source, (void)pid;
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
static uint64_t read_ring(const struct perf_rings *rings, uint16_t core, switch_event_vec *events)
{
	const struct perf_ring *ring = &rings->rings.items[core];
	size_t size = rings->size;
	uint64_t head = perf_ring_head(ring);
	uint64_t lost = 0;
	struct perf_event_header header;
	for (uint64_t at = ring->page->data_tail; at < head; at += header.size) {
		memcpy(&header, &(uint64_t){perf_ring_word(ring, size, at)}, sizeof(header));
		if (header.type == PERF_RECORD_SWITCH || header.type == PERF_RECORD_SAMPLE) {
			struct switch_event event = {
				.time_ns = perf_ring_word(ring, size, at + RECORD_TIME),
				.kind = kind_of(header),
				.core = core,
				.tid = (uint32_t)(perf_ring_word(ring, size, at + RECORD_PID_AND_TID) >> 32),
			};
			VEC_PUSH(events, event);
		} else if (header.type == PERF_RECORD_LOST) {
			lost += perf_ring_word(ring, size, at + RECORD_LOST_COUNT);
		}
	}
	perf_ring_release(ring, head);
	return lost;
}

static uint64_t poll_rings(struct kernel_source *source, switch_event_vec *events)
{
	const struct perf_rings *rings = &((struct perf_source *)source)->rings;
	uint64_t lost = 0;
	for (size_t core = 0; core < rings->rings.count; core++)
		if (rings->rings.items[core].page)
			lost += read_ring(rings, (uint16_t)core, events);
	return lost;
}

static void destroy(struct kernel_source *source)
{
	perf_rings_deinit(&((struct perf_source *)source)->rings);
	free(source);
}

static struct error *map_rings(struct perf_source *perf)
{
	TRY(time_namespace_offset(getpid(), &perf->source.clock_offset_ns));
	struct error *error = perf_rings_init(&perf->rings, PERF_RING_ALLOWANCE);
	return error_advise(error_wrap(error, "cannot open perf's switch records"),
			    "they need root, or 'sysctl kernel.perf_event_paranoid=2'");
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
