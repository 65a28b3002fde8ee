// Reads a thread's Python frames at the moment that perf samples it. They lie in the heap, so perf cannot copy them.
#include <linux/bpf.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "features/samples/python_record.h"
#include "kernel/tasks.bpf.h"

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
	__type(value, struct python_record);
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

static __always_inline void report_frames(struct python_process *process)
{
	struct python_record *record = bpf_map_lookup_elem(&drafts, &(__u32){0});
	if (!record)
		return;
	record->time_ns = bpf_ktime_get_ns();
	record->tid = current_thread_id();
	__u64 count = python_walk(0, &process->layout, THREAD_POINTER(current_task()), &process->known_key,
				  record->words, PYTHON_FRAMES_OF_SAMPLE);
	if (count && count <= PYTHON_FRAMES_OF_SAMPLE * PYTHON_FRAME_WORDS)
		bpf_ringbuf_output(&records, record, __builtin_offsetof(struct python_record, words[count]),
				   BPF_RB_NO_WAKEUP);
}

SEC("perf_event")
int on_sample(void *context)
{
	__u32 pid = current_process_id();
	struct python_process *process = bpf_map_lookup_elem(&processes, &pid);
	if (process)
		report_frames(process);
	bpf_tail_call(context, &relay, RELAY_SIEVE);
	return 1;
}
