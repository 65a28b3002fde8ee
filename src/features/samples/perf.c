#include "features/samples/perf.h"

#include <assert.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "base/bytes.h"
#include "base/map.h"
#include "base/units.h"
#include "features/samples/arch.h"
#include "features/samples/relay.h"
#include "kernel/perf_rings.h"
#include "kernel/time_namespace.h"

enum {
	MAX_KERNEL_FRAMES = 64,
	SHORTEST_COPY = 512,
	RECORD_OVERHEAD = 512, // about what a sample takes besides its stack
	SAMPLE_TIME_OFFSET = 16,
	// A ring holds the samples of this fraction of a second, since the drain may be kept waiting.
	RING_FILLS_PER_SECOND = 16,
	TRIAL_SAMPLES = 9,
	TRIAL_RING_SIZE = 32 << 10,
};

static const uint64_t TRIAL_PERIOD_NS = 100 * NS_PER_US, LONGEST_TRIAL_NS = 20 * NS_PER_MS;
// For a trial that came to nothing.
static const uint64_t ASSUMED_COST_NS = 10 * NS_PER_US;

// How far one ring has been read.
struct ring_reader {
	const struct perf_ring *ring;
	uint64_t at, head;
	struct perf_event_header header; // of the record there
	uint64_t time_ns;                // likewise, or UINT64_MAX if there is none
	bool owes_loss;                  // it has been full, and the kernel has yet to say what that cost
};

struct perf_sampler {
	struct sampler sampler;
	struct perf_event_attr attributes;
	struct perf_rings rings;
	VEC(struct ring_reader) readers;
	int64_t clock_offset_ns;
	byte_vec unwrapped;
	struct relay *relay; // or NULL
};

static struct perf_event_attr sampling_attributes(uint64_t period_ns, uint32_t stack_size, bool sees_kernel)
{
	return (struct perf_event_attr){
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_CPU_CLOCK,
		.sample_period = period_ns,
		.sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER |
			       PERF_SAMPLE_STACK_USER,
		.sample_regs_user = perf_register_mask(),
		.sample_stack_user = stack_size,
		.exclude_kernel = !sees_kernel,
		.exclude_callchain_kernel = !sees_kernel,
		.exclude_callchain_user = 1,
	};
}

// A sample costs what the thread sees of it: the step of the clock during which it was written.
static uint64_t time_samples(const struct perf_ring *ring)
{
	uint64_t steps_ns[TRIAL_SAMPLES];
	size_t count = 0;
	uint64_t start_ns = monotonic_ns(), earlier_ns = start_ns, last_ns = start_ns;
	uint64_t head = perf_ring_head(ring);
	perf_ring_release(ring, head);
	while (count < TRIAL_SAMPLES && last_ns - start_ns < LONGEST_TRIAL_NS) {
		uint64_t new_head = perf_ring_head(ring);
		uint64_t now_ns = monotonic_ns();
		// It came after the previous look at the head, and so after the reading of the clock before that.
		if (new_head != head) {
			steps_ns[count++] = now_ns - earlier_ns;
			perf_ring_release(ring, new_head);
		}
		head = new_head;
		earlier_ns = last_ns;
		last_ns = now_ns;
	}
	qsort(steps_ns, count, sizeof(*steps_ns), compare_u64);
	return count ? steps_ns[count / 2] : ASSUMED_COST_NS;
}

struct error *perf_sampler_try(uint32_t stack_size, struct perf_trial *trial)
{
	AUTO_CLOSE int fd = perf_open_event(sampling_attributes(TRIAL_PERIOD_NS, stack_size, true), 0, -1);
	*trial = (struct perf_trial){.sees_kernel = fd >= 0, .cost_ns = ASSUMED_COST_NS};
	if (fd < 0)
		fd = perf_open_event(sampling_attributes(TRIAL_PERIOD_NS, stack_size, false), 0, -1);
	if (fd < 0)
		return error_from_errno("cannot open a perf event");

	void *page = mmap(NULL, MACHINE_PAGE_SIZE + TRIAL_RING_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (page == MAP_FAILED)
		return error_from_errno("cannot lock memory for perf's records");
	trial->cost_ns = time_samples(&(struct perf_ring){.fd = fd, .page = page});
	munmap(page, MACHINE_PAGE_SIZE + TRIAL_RING_SIZE);
	return NULL;
}

// To the events from that one on.
static struct error *attach_relay(const struct perf_sampler *perf, size_t first)
{
	for (size_t i = first; i < perf->rings.events.count; i++)
		TRY(relay_attach(perf->relay, perf->rings.events.items[i]));
	return NULL;
}

static struct error *watch(struct sampler *sampler, pid_t pid, uint64_t agent_start, bool inherited)
{
	(void)agent_start;
	struct perf_sampler *perf = (struct perf_sampler *)sampler;
	size_t first = perf->rings.events.count;
	if (!inherited)
		TRY(perf_rings_watch(&perf->rings, perf->attributes, pid));
	return perf->relay && perf->attributes.config != PERF_COUNT_SW_DUMMY ? attach_relay(perf, first) : NULL;
}

static struct error *follow_python(struct sampler *sampler, pid_t pid, uint64_t agent_start,
				   const struct python_layout *layout)
{
	(void)agent_start;
	return relay_follow_python(((struct perf_sampler *)sampler)->relay, pid, layout);
}

static void look_at_next(const struct perf_sampler *perf, struct ring_reader *reader)
{
	reader->time_ns = UINT64_MAX;
	if (reader->at >= reader->head)
		return;
	uint64_t first_word = perf_ring_word(reader->ring, perf->rings.size, reader->at);
	memcpy(&reader->header, &first_word, sizeof(reader->header));
	// Any other record ends with its time.
	bool is_sample = reader->header.type == PERF_RECORD_SAMPLE;
	uint64_t offset = is_sample ? SAMPLE_TIME_OFFSET : reader->header.size - sizeof(uint64_t);
	uint64_t kernel_ns = perf_ring_word(reader->ring, perf->rings.size, reader->at + offset);
	reader->time_ns = kernel_ns + (uint64_t)perf->clock_offset_ns;
}

// What follows the header.
static struct cursor next_record(struct perf_sampler *perf, const struct ring_reader *reader)
{
	const uint8_t *bytes = perf_ring_bytes(reader->ring);
	size_t start = (reader->at + sizeof(reader->header)) & (perf->rings.size - 1);
	size_t size = reader->header.size - sizeof(reader->header);
	size_t room = perf->rings.size - start;
	if (size <= room)
		return cursor_over(bytes + start, size);
	perf->unwrapped.count = 0;
	bytes_append(&perf->unwrapped, bytes + start, room);
	bytes_append(&perf->unwrapped, bytes, size - room);
	return cursor_over(perf->unwrapped.items, size);
}

static size_t read_kernel_frames(struct cursor *record, uint64_t pcs[MAX_KERNEL_FRAMES])
{
	size_t count = 0;
	for (uint64_t left = cursor_u64(record); left && !record->failed; left--) {
		uint64_t pc = cursor_u64(record);
		bool is_marker = pc >= (uint64_t)PERF_CONTEXT_MAX;
		if (!is_marker && count < MAX_KERNEL_FRAMES)
			pcs[count++] = pc;
	}
	return count;
}

static void pass_sample(const struct perf_sampler *perf, const struct ring_reader *reader, struct cursor record,
			struct sample_consumer *consumer)
{
	uint64_t kernel_pcs[MAX_KERNEL_FRAMES];
	struct raw_sample sample = {
		.time_ns = reader->time_ns,
		.weight_ns = perf->attributes.sample_period,
		.in_kernel = (reader->header.misc & PERF_RECORD_MISC_CPUMODE_MASK) != PERF_RECORD_MISC_USER,
		.frame = {.interrupted = true},
		.kernel_pcs = kernel_pcs,
		.cost_ns = perf->sampler.cost_ns,
	};
	sample.pid = cursor_u32(&record);
	sample.tid = cursor_u32(&record);
	cursor_take(&record, sizeof(sample.time_ns));
	sample.kernel_count = read_kernel_frames(&record, kernel_pcs);

	uint64_t abi = cursor_u64(&record);
	if (abi != PERF_SAMPLE_REGS_ABI_NONE)
		perf_registers_read(&record, &sample.frame);
	if (abi != PERF_SAMPLE_REGS_ABI_64)
		sample.frame.known = 0;
	uint64_t room = cursor_u64(&record);
	sample.stack = cursor_take(&record, room);
	uint64_t copied = room ? cursor_u64(&record) : 0;
	sample.stack_size = MIN(copied, room);

	if (perf->relay)
		relay_add_frames(perf->relay, &sample, sample.time_ns - (uint64_t)perf->clock_offset_ns);
	// A thread that has been reaped, and is still on its way out, has no number.
	if (!record.failed && (pid_t)sample.pid > 0 && (pid_t)sample.tid > 0)
		consumer->take_sample(consumer, &sample);
}

static void read_mapping(struct cursor *record, struct raw_mapping *mapping)
{
	mapping->start = cursor_u64(record);
	mapping->end = mapping->start + cursor_u64(record);
	mapping->file_offset = cursor_u64(record);
	cursor_take(record, 2 * sizeof(uint32_t)); // the device
	mapping->inode = cursor_u64(record);
	mapping->generation = cursor_u64(record);
	cursor_take(record, 2 * sizeof(uint32_t)); // the protection and the flags
	mapping->path = cursor_string(record);
}

static void pass_change(const struct ring_reader *reader, struct cursor record, struct sample_consumer *consumer)
{
	struct raw_change change = {.time_ns = reader->time_ns};
	change.pid = cursor_u32(&record);
	switch (reader->header.type) {
	case PERF_RECORD_FORK:
	case PERF_RECORD_EXIT:
		change.kind = reader->header.type == PERF_RECORD_FORK ? CHANGE_BORN : CHANGE_ENDED;
		change.parent_pid = cursor_u32(&record);
		change.tid = cursor_u32(&record);
		change.parent_tid = cursor_u32(&record);
		break;
	case PERF_RECORD_COMM:
		change.kind = reader->header.misc & PERF_RECORD_MISC_COMM_EXEC ? CHANGE_EXECED : CHANGE_NAMED;
		change.tid = cursor_u32(&record);
		change.name = cursor_string(&record);
		break;
	case PERF_RECORD_MMAP2:
		change.kind = CHANGE_MAPPED;
		change.tid = cursor_u32(&record);
		read_mapping(&record, &change.mapping);
		break;
	default:
		return;
	}
	if (!record.failed)
		consumer->take_change(consumer, &change);
}

// Returns how many samples it says were lost.
static uint64_t pass_record(struct perf_sampler *perf, struct ring_reader *reader, struct sample_consumer *consumer)
{
	struct cursor record = next_record(perf, reader);
	switch (reader->header.type) {
	case PERF_RECORD_SAMPLE:
		pass_sample(perf, reader, record, consumer);
		return 0;
	case PERF_RECORD_THROTTLE:
		// The kernel takes no more until its next tick.
		return 1;
	case PERF_RECORD_LOST:
		consumer->take_change(consumer, &(struct raw_change){.kind = CHANGE_LOST, .time_ns = reader->time_ns});
		cursor_take(&record, sizeof(uint64_t)); // the event's id
		uint64_t lost = cursor_u64(&record);
		lost -= MIN(lost, reader->owes_loss);
		reader->owes_loss = false;
		return lost;
	default:
		pass_change(reader, record, consumer);
		return 0;
	}
}

// The kernel tells of a loss along with the ring's next record, which may never come. So a full ring counts as one.
static bool begins_loss(const struct perf_sampler *perf, struct ring_reader *reader)
{
	uint64_t room = perf->rings.size - (reader->head - reader->at);
	if (room >= perf->attributes.sample_stack_user + RECORD_OVERHEAD || reader->owes_loss)
		return false;
	reader->owes_loss = true;
	return true;
}

static struct ring_reader *find_earliest(const struct perf_sampler *perf)
{
	struct ring_reader *earliest = perf->readers.items;
	VEC_EACH(reader, &perf->readers)
		if (reader->time_ns < earliest->time_ns)
			earliest = reader;
	return earliest;
}

static uint64_t poll_rings(struct sampler *sampler, struct sample_consumer *consumer)
{
	struct perf_sampler *perf = (struct perf_sampler *)sampler;
	// A later record might depend on one that reaches another ring just after that ring's head has been read.
	uint64_t until_ns = monotonic_ns(), lost = 0;
	sampler->python_failure = perf->relay ? relay_take_failure(perf->relay) : NULL;
	VEC_EACH(reader, &perf->readers) {
		reader->head = perf_ring_head(reader->ring);
		lost += begins_loss(perf, reader);
		look_at_next(perf, reader);
	}
	for (struct ring_reader *next = find_earliest(perf); next->time_ns <= until_ns; next = find_earliest(perf)) {
		lost += pass_record(perf, next, consumer);
		next->at += next->header.size;
		perf_ring_release(next->ring, next->at);
		look_at_next(perf, next);
	}
	return lost;
}

static void destroy(struct sampler *sampler)
{
	struct perf_sampler *perf = (struct perf_sampler *)sampler;
	perf_rings_deinit(&perf->rings);
	relay_destroy(perf->relay);
	VEC_FREE(&perf->readers);
	VEC_FREE(&perf->unwrapped);
	free(perf);
}

// Above this the kernel throttles an event, and it lowers the figure by itself where interrupts are slow.
static uint32_t highest_allowed_hz(void)
{
	AUTO_VEC byte_vec text = {0};
	if (error_discard(bytes_read_file(&text, "/proc/sys/kernel/perf_event_max_sample_rate")))
		return UINT32_MAX;
	uint64_t limit = strtoull((const char *)text.items, NULL, 10);
	return (uint32_t)MIN(MAX(limit / 4 * 3, 1), UINT32_MAX);
}

// Samples in step with a program's own timer would always find it at the same place. An inherited event's period
// cannot be changed, so it is put off from the round figure, by 1 to 3% and differently each time.
static uint64_t choose_period_ns(uint32_t hz)
{
	uint64_t round_ns = NS_PER_S / hz, hundredth_ns = round_ns / 100;
	uint64_t random = hash_u64(monotonic_ns());
	uint64_t distance_ns = hundredth_ns + random / 2 % (2 * hundredth_ns);
	return random % 2 ? round_ns + distance_ns : round_ns - distance_ns;
}

static size_t choose_ring_size(const struct sampler_settings *settings, bool shares_locked_memory)
{
	// Beyond its allowance, an ordinary user's rings count as locked memory.
	struct rlimit limit = {0};
	getrlimit(RLIMIT_MEMLOCK, &limit);
	uint64_t spare = geteuid() ? limit.rlim_cur / (uint64_t)sysconf(_SC_NPROCESSORS_CONF) : UINT64_MAX;
	bool is_tight = shares_locked_memory && spare < 2 * PERF_RING_ALLOWANCE;
	size_t size = is_tight ? PERF_RING_ALLOWANCE / 2 : PERF_RING_ALLOWANCE;

	uint64_t wanted = (uint64_t)settings->hz * (settings->stack_size + RECORD_OVERHEAD) / RING_FILLS_PER_SECOND;
	while (size < wanted && size < 4 * PERF_RING_ALLOWANCE && 4 * size <= spare)
		size *= 2;
	return size;
}

static uint32_t fit_stack_size(const struct sampler_settings *settings, size_t ring_size)
{
	uint64_t record_size = ring_size * RING_FILLS_PER_SECOND / settings->hz;
	uint64_t room = MIN(record_size, ring_size / 8);
	room = MAX(room, RECORD_OVERHEAD + SHORTEST_COPY) - RECORD_OVERHEAD;
	return (uint32_t)align_down(MIN(room, settings->stack_size), sizeof(uint64_t));
}

struct error *perf_sampler_open(const struct sampler_settings *settings, const struct perf_trial *trial,
				bool shares_locked_memory, struct sampler **out)
{
	uint32_t allowed_hz = highest_allowed_hz();
	struct perf_sampler *perf = NEW(struct perf_sampler);
	perf->sampler = (struct sampler){
		.source = trial->sees_kernel ? SAMPLED_BY_PERF : SAMPLED_BY_PERF_USER,
		.hz = MIN(settings->hz, allowed_hz),
		.cost_ns = trial->cost_ns,
		.reports_changes = true,
		.watch = watch,
		.poll = poll_rings,
		.destroy = destroy,
	};
	struct error *error = time_namespace_offset(getpid(), &perf->clock_offset_ns);
	if (!error)
		error = perf_rings_init(&perf->rings, choose_ring_size(settings, shares_locked_memory));
	if (error) {
		destroy(&perf->sampler);
		return error;
	}
	VEC_EACH(ring, &perf->rings.rings)
		if (ring->page)
			VEC_PUSH(&perf->readers, (struct ring_reader){.ring = ring});
	assert(perf->readers.count > 0);

	struct perf_event_attr *attributes = &perf->attributes;
	uint32_t stack_size = fit_stack_size(settings, perf->rings.size);
	*attributes = sampling_attributes(choose_period_ns(perf->sampler.hz), stack_size, trial->sees_kernel);
	attributes->mmap = attributes->mmap2 = 1;
	attributes->comm = attributes->comm_exec = 1;
	attributes->task = 1;
	attributes->sample_id_all = 1;
	*out = &perf->sampler;
	return NULL;
}

static struct error *open_on_cores(struct perf_sampler *perf, struct kernel_source *sieve)
{
	const struct perf_event_attr *own = &perf->attributes;
	struct perf_event_attr timer = sampling_attributes(own->sample_period, own->sample_stack_user, true);
	timer.sample_id_all = timer.exclude_idle = timer.disabled = 1;
	TRY(relay_set_sieve(perf->relay, sieve->sieve(sieve)));
	TRY(perf_rings_watch_cores(&perf->rings, timer));
	TRY(attach_relay(perf, 0));
	VEC_EACH(fd, &perf->rings.events)
		if (ioctl(*fd, PERF_EVENT_IOC_ENABLE, 0))
			return error_from_errno("cannot start a perf event");
	return NULL;
}

bool perf_sampler_use_bpf(struct sampler *sampler, struct kernel_source *sieve)
{
	struct perf_sampler *perf = (struct perf_sampler *)sampler;
	if (error_discard(relay_create(&perf->relay)))
		return false;
	sampler->follow_python = follow_python;
	if (!sieve || !sieve->sieve || sampler->source != SAMPLED_BY_PERF)
		return true;
	if (error_discard(open_on_cores(perf, sieve))) {
		perf_rings_close_events(&perf->rings);
		error_discard(relay_set_sieve(perf->relay, -1));
	} else {
		perf->attributes.config = PERF_COUNT_SW_DUMMY; // the threads' own events only tell of changes
	}
	return true;
}
