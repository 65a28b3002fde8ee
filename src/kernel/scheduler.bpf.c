// Reports the switches and wake-ups of the traced processes' threads.
#include <linux/bpf.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "kernel/switch_event.h"

// libbpf finds these fields in the running kernel, so the build needs none of its headers.
struct task_struct {
	int pid, tgid;
	unsigned int __state;
} __attribute__((preserve_access_index));

struct task_struct___before_5_14 {
	long state;
} __attribute__((preserve_access_index));

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 65536);
	__type(key, __u32);
	__type(value, __u32);
} watched SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u64);
} lost SEC(".maps");

// Whether this core is handling an interrupt, on whose behalf a wake-up then is.
struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u32);
} interrupted SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 8 << 20);
} events SEC(".maps");

// The kernel lends its tracing helpers only to programs under a compatible licence.
char LICENSE[] SEC("license") = "Dual MIT/GPL";

static void report(const struct task_struct *task, enum switch_kind kind)
{
	__u32 pid = task->tgid, zero = 0;
	if (!bpf_map_lookup_elem(&watched, &pid))
		return;
	struct switch_event event = {bpf_ktime_get_ns(), kind, task->pid};
	const __u32 *in_interrupt = bpf_map_lookup_elem(&interrupted, &zero);
	if (kind == SWITCH_WOKEN && in_interrupt && !*in_interrupt) {
		event.waker_tid = (__u32)bpf_get_current_pid_tgid();
		bpf_get_current_comm(event.waker_name, sizeof(event.waker_name));
	}
	__u64 *count = bpf_ringbuf_output(&events, &event, sizeof(event), BPF_RB_NO_WAKEUP)
			       ? bpf_map_lookup_elem(&lost, &zero)
			       : 0;
	if (count)
		__sync_fetch_and_add(count, 1);
}

static int set_interrupted(__u32 value)
{
	__u32 zero = 0, *flag = bpf_map_lookup_elem(&interrupted, &zero);
	if (flag)
		*flag = value;
	return 0;
}

SEC("tp_btf/sched_switch")
int on_switch(const __u64 *arguments)
{
	const struct task_struct *previous = (void *)arguments[1];
	long state = bpf_core_field_exists(previous->__state) ? previous->__state
							      : ((struct task_struct___before_5_14 *)previous)->state;
	report(previous, (__u8)arguments[0] || !state ? SWITCH_PREEMPTED : SWITCH_SLEPT);
	report((void *)arguments[2], SWITCH_RAN);
	return set_interrupted(0);
}

SEC("tp_btf/sched_waking")
int on_waking(const __u64 *arguments)
{
	report((void *)arguments[0], SWITCH_WOKEN);
	return 0;
}

#define INTERRUPT(event, value)                                                                                        \
	SEC("tp_btf/" #event) int on_##event(const void *arguments)                                                    \
	{                                                                                                              \
		(void)arguments;                                                                                       \
		return set_interrupted(value);                                                                         \
	}

INTERRUPT(hrtimer_expire_entry, 1)
INTERRUPT(hrtimer_expire_exit, 0)
INTERRUPT(irq_handler_entry, 1)
INTERRUPT(irq_handler_exit, 0)
