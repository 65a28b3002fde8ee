// Reads a thread's Python frames at the moment that perf samples it. They lie in the heap, so perf cannot copy them.
#include <linux/bpf.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "features/samples/python_record.h"
#include "kernel/tasks.bpf.h"

struct draft {
	struct python_layout layout;
	struct python_record record;
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 4096);
	__type(key, __u32);
	__type(value, struct python_process);
} processes SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct draft);
} drafts SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 2 << 20);
} records SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PROG_ARRAY);
	__uint(max_entries, RELAY_SLOT_COUNT);
	__type(key, __u32);
	__type(value, __u32);
} relay SEC(".maps");

// The kernel lends its tracing helpers only to programs under a compatible licence.
char LICENSE[] SEC("license") = "Dual MIT/GPL";

struct python_reader;

static __always_inline __u64 python_read(struct python_reader *reader, __u64 address)
{
	(void)reader;
	__u64 word;
	bpf_probe_read_user(&word, sizeof(word), (const void *)address);
	return word;
}

#include "features/python/walk.h"

// The kernel checks a global function once, and not for each turn of its caller's loop, while the program waits.
__noinline __u64 add_frame(__u64 frame, __u64 index)
{
	struct draft *draft = bpf_map_lookup_elem(&drafts, &(__u32){0});
	if (!draft || index >= PYTHON_FRAMES_OF_SAMPLE)
		return 0;
	return python_step(0, &draft->layout, frame, &draft->record.words[PYTHON_FRAME_WORDS * index]);
}

__noinline __u64 find_first_frame(void)
{
	struct draft *draft = bpf_map_lookup_elem(&drafts, &(__u32){0});
	struct python_process *process = bpf_map_lookup_elem(&processes, &(__u32){current_process_id()});
	if (!draft || !process)
		return 0;
	draft->layout = process->layout;
	draft->record.time_ns = bpf_ktime_get_ns();
	draft->record.tid = current_thread_id();
	return python_begin(0, &draft->layout, THREAD_POINTER(current_task()), &process->known_key);
}

SEC("perf_event")
int on_sample(void *context)
{
	__u64 count = 0;
	for (__u64 frame = find_first_frame(); frame && count < PYTHON_FRAMES_OF_SAMPLE; count++)
		frame = add_frame(frame, count);
	struct draft *draft = count ? bpf_map_lookup_elem(&drafts, &(__u32){0}) : 0;
	if (draft)
		bpf_ringbuf_output(&records, &draft->record,
				   __builtin_offsetof(struct python_record, words[PYTHON_FRAME_WORDS * count]),
				   BPF_RB_NO_WAKEUP);
	bpf_tail_call(context, &relay, RELAY_SIEVE);
	return 1;
}
