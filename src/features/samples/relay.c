#include "features/samples/relay.h"

#include <bpf/bpf.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>

#include "base/parallel.h"
#include "base/vec.h"
#include "features/samples/python_record.h"
#include "kernel/bpf_object.h"

extern const uint8_t python_bpf_image[];
extern const uint64_t python_bpf_image_size;

// The frames were read in the interrupt that took the sample. Whatever is this much older has lost its sample.
static const uint64_t OLDEST_RECORD_NS = 10 * NS_PER_MS;

struct fetched_record {
	uint64_t time_ns;
	uint32_t tid; // 0 once it has been used
	uint32_t word_count;
	size_t first_word;
};

struct wish {
	pid_t pid;
	const struct python_layout *layout;
};

struct relay {
	int slots_fd, program_fd;

	// Loading takes some 20 ms, for which the program need not wait.
	pthread_t loader;
	bool has_loader;
	pthread_mutex_t lock; // of the next three
	VEC(struct wish) wishes;
	struct error *failure;
	bool has_tried;
	_Atomic bool is_loaded; // what follows is the loader's until then

	struct bpf_object *python; // or NULL
	struct ring_buffer *ring;
	VEC(struct fetched_record) records;
	size_t first_record; // that may still be used
	address_vec words;
};

// The program is small enough to spell out, which spares every recording libbpf's probing of the kernel.
static int load_relay(int slots_fd)
{
	VEC(struct bpf_insn) code = {0};
	const uint8_t copy = BPF_ALU64 | BPF_MOV | BPF_X, set = BPF_ALU64 | BPF_MOV | BPF_K;
	VEC_PUSH(&code, (struct bpf_insn){.code = copy, .dst_reg = BPF_REG_6, .src_reg = BPF_REG_1});
	for (int slot = 0; slot < RELAY_SLOT_COUNT; slot++) {
		const struct bpf_insn call[] = {
			{.code = copy, .dst_reg = BPF_REG_1, .src_reg = BPF_REG_6},
			{.code = BPF_LD | BPF_DW, .dst_reg = BPF_REG_2, .src_reg = BPF_PSEUDO_MAP_FD, .imm = slots_fd},
			{0},
			{.code = set, .dst_reg = BPF_REG_3, .imm = slot},
			{.code = BPF_JMP | BPF_CALL, .imm = BPF_FUNC_tail_call},
		};
		for (size_t i = 0; i < ARRAY_SIZE(call); i++)
			VEC_PUSH(&code, call[i]);
	}
	VEC_PUSH(&code, (struct bpf_insn){.code = set, .dst_reg = BPF_REG_0, .imm = true});
	VEC_PUSH(&code, (struct bpf_insn){.code = BPF_JMP | BPF_EXIT});
	int fd = bpf_prog_load(BPF_PROG_TYPE_PERF_EVENT, NULL, "Dual MIT/GPL", code.items, code.count, NULL);
	VEC_FREE(&code);
	return fd;
}

struct error *relay_create(struct relay **out)
{
	libbpf_set_print(NULL);
	AUTO_CLOSE int slots_fd = bpf_map_create(BPF_MAP_TYPE_PROG_ARRAY, NULL, sizeof(uint32_t), sizeof(uint32_t),
						 RELAY_SLOT_COUNT, NULL);
	int program_fd = slots_fd < 0 ? -1 : load_relay(slots_fd);
	// Without its types, the kernel could not run the programs that matter.
	if (program_fd < 0 || access("/sys/kernel/btf/vmlinux", R_OK)) {
		auto_close(&program_fd);
		return error_from_errno("cannot load weft's eBPF program");
	}
	*out = NEW(struct relay);
	**out = (struct relay){
		.slots_fd = take_fd(&slots_fd), .program_fd = program_fd, .lock = PTHREAD_MUTEX_INITIALIZER};
	return NULL;
}

void relay_destroy(struct relay *relay)
{
	if (!relay)
		return;
	if (relay->has_loader)
		pthread_join(relay->loader, NULL);
	error_discard(relay->failure);
	VEC_FREE(&relay->wishes);
	ring_buffer__free(relay->ring);
	bpf_object__close(relay->python);
	close(relay->program_fd);
	close(relay->slots_fd);
	VEC_FREE(&relay->records);
	VEC_FREE(&relay->words);
	free(relay);
}

struct error *relay_attach(const struct relay *relay, int event_fd)
{
	if (ioctl(event_fd, PERF_EVENT_IOC_SET_BPF, relay->program_fd))
		return error_from_errno("cannot give a perf event its eBPF program");
	return NULL;
}

static struct error *fill_slot(const struct relay *relay, uint32_t slot, int program_fd)
{
	if (bpf_map_update_elem(relay->slots_fd, &slot, &program_fd, BPF_ANY))
		return error_from_errno("cannot chain weft's eBPF programs");
	return NULL;
}

struct error *relay_set_sieve(const struct relay *relay, int program_fd)
{
	if (program_fd >= 0)
		return fill_slot(relay, RELAY_SIEVE, program_fd);
	bpf_map_delete_elem(relay->slots_fd, &(uint32_t){RELAY_SIEVE});
	return NULL;
}

static int take_record(void *context, void *bytes, size_t size)
{
	struct relay *relay = context;
	const struct python_record *record = bytes;
	struct fetched_record fetched = {
		.time_ns = record->time_ns,
		.tid = (uint32_t)record->tid,
		.word_count = (uint32_t)((size - offsetof(struct python_record, words)) / sizeof(uint64_t)),
		.first_word = relay->words.count,
	};
	VEC_PUSH(&relay->records, fetched);
	for (size_t i = 0; i < fetched.word_count; i++)
		VEC_PUSH(&relay->words, record->words[i]);
	return 0;
}

static struct error *load_python(struct relay *relay)
{
	TRY(bpf_object_open_image(python_bpf_image, python_bpf_image_size, &relay->python));
	if (bpf_map__reuse_fd(bpf_object__find_map_by_name(relay->python, "relay"), relay->slots_fd))
		return error_from_errno("cannot chain weft's eBPF programs");
	TRY(bpf_object_load_image(relay->python));
	relay->ring =
		ring_buffer__new(bpf_object__find_map_fd_by_name(relay->python, "records"), take_record, relay, NULL);
	if (!relay->ring)
		return error_from_errno("cannot map the eBPF program's buffer");
	return fill_slot(relay, RELAY_PYTHON, bpf_program__fd(bpf_object__next_program(relay->python, NULL)));
}

static struct error *grant(const struct relay *relay, struct wish wish)
{
	int processes_fd = bpf_object__find_map_fd_by_name(relay->python, "processes");
	if (!wish.layout)
		bpf_map_delete_elem(processes_fd, &wish.pid);
	else if (bpf_map_update_elem(processes_fd, &wish.pid, &(struct python_process){.layout = *wish.layout},
				     BPF_ANY))
		return error_from_errno("cannot have eBPF watch process %d", wish.pid);
	return NULL;
}

static void *run_loader(void *argument)
{
	struct relay *relay = argument;
	struct error *error = load_python(relay);
	LOCK_SCOPE(&relay->lock);
	relay->has_tried = true;
	relay->is_loaded = !error;
	for (size_t i = 0; relay->is_loaded && i < relay->wishes.count; i++)
		error = error_first(error, grant(relay, relay->wishes.items[i]));
	relay->failure = error;
	return NULL;
}

struct error *relay_follow_python(struct relay *relay, pid_t pid, const struct python_layout *layout)
{
	LOCK_SCOPE(&relay->lock);
	if (relay->has_tried)
		return relay->is_loaded ? grant(relay, (struct wish){pid, layout}) : NULL;
	VEC_PUSH(&relay->wishes, (struct wish){pid, layout});
	if (!relay->has_loader)
		TRY(thread_start(&relay->loader, run_loader, relay));
	relay->has_loader = true;
	return NULL;
}

struct error *relay_take_failure(struct relay *relay)
{
	LOCK_SCOPE(&relay->lock);
	struct error *failure = relay->failure;
	relay->failure = NULL;
	return failure;
}

static void drop_old_records(struct relay *relay, uint64_t time_ns)
{
	const struct fetched_record *records = relay->records.items;
	while (relay->first_record < relay->records.count &&
	       (!records[relay->first_record].tid || records[relay->first_record].time_ns + OLDEST_RECORD_NS < time_ns))
		relay->first_record++;
	if (relay->first_record < relay->records.count / 2 + 1)
		return;
	size_t dropped = relay->first_record;
	size_t dropped_words = dropped < relay->records.count ? records[dropped].first_word : relay->words.count;
	VEC_REMOVE(&relay->records, 0, dropped);
	VEC_REMOVE(&relay->words, 0, dropped_words);
	VEC_EACH(record, &relay->records)
		record->first_word -= dropped_words;
	relay->first_record = 0;
}

void relay_add_frames(struct relay *relay, struct raw_sample *sample, uint64_t time_ns)
{
	if (!relay->is_loaded)
		return;
	drop_old_records(relay, time_ns);
	ring_buffer__consume(relay->ring);
	// Kernels differ in which of the two times they take first. A thread's samples are a period apart.
	uint64_t reach_ns = sample->weight_ns / 2;
	for (size_t i = relay->first_record; i < relay->records.count; i++) {
		struct fetched_record *record = &relay->records.items[i];
		if (record->time_ns > time_ns + OLDEST_RECORD_NS)
			return;
		if (record->tid != sample->tid || record->time_ns + reach_ns - time_ns > 2 * reach_ns)
			continue;
		sample->python_words = relay->words.items + record->first_word;
		sample->python_word_count = record->word_count;
		record->tid = 0;
		return;
	}
}
