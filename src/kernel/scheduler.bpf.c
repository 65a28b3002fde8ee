// Reports the switches and wake-ups of the traced processes' threads, and keeps others out of a core's samples.
#include <linux/bpf.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "kernel/switch_event.h"
#include "kernel/tasks.bpf.h"

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 65536);
	__type(key, __u32);
	__type(value, __u32);
} watched SEC(".maps"), family SEC(".maps"); // the second also has their descendants

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u64);
} lost SEC(".maps");

// On whose behalf a core is working. Interrupts nest, so each field has a byte of its own.
struct core {
	__u8 in_handler, in_timer, in_vector, in_softirq;
	// A packet on the loopback device is received in a soft interrupt, which its sender raises and then runs.
	__u8 raised_by_thread, raised_by_other, in_own_softirq;
};

enum {
	RECEIVE_SOFTIRQ = 3 // NET_RX_SOFTIRQ
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct core);
} cores SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 8 << 20);
} events SEC(".maps");

// The kernel lends its tracing helpers only to programs under a compatible licence.
char LICENSE[] SEC("license") = "Dual MIT/GPL";

static __always_inline struct core *this_core(void)
{
	__u32 zero = 0;
	return bpf_map_lookup_elem(&cores, &zero);
}

static __always_inline int works_for_thread(const struct core *core)
{
	int in_hard_interrupt = core->in_handler | core->in_timer | core->in_vector;
	int is_idle = !(__u32)bpf_get_current_pid_tgid();
	return !in_hard_interrupt && !is_idle && (!core->in_softirq || core->in_own_softirq);
}

// A kernel without limits on CPU time lacks these fields.
static __always_inline int is_throttled(const struct task_struct *task)
{
	if (!bpf_core_field_exists(task->se.cfs_rq) || !bpf_core_field_exists(((struct cfs_rq *)0)->throttle_count))
		return 0;
	return BPF_CORE_READ(task, se.cfs_rq, throttle_count) > 0;
}

static __always_inline int is_watched(__u32 pid)
{
	return bpf_map_lookup_elem(&watched, &pid) != 0;
}

// `ready` is the thread if it is about to wait for a core, and otherwise NULL.
static __always_inline void report(__u32 tid, enum switch_kind kind, const struct task_struct *ready)
{
	__u32 zero = 0;
	struct switch_event event = {
		.time_ns = bpf_ktime_get_ns(),
		.kind = kind,
		.tid = tid,
		.core = (__u16)bpf_get_smp_processor_id(),
		.is_throttled = ready && is_throttled(ready),
	};
	const struct core *core = this_core();
	if (kind == SWITCH_WOKEN && core && works_for_thread(core))
		event.waker_tid = current_thread_id() ?: UNNUMBERED_WAKER;
	if (event.waker_tid || (kind == SWITCH_RAN && (__u32)bpf_get_current_pid_tgid()))
		bpf_get_current_comm(event.other_name, sizeof(event.other_name));
	if (!bpf_ringbuf_output(&events, &event, sizeof(event), BPF_RB_NO_WAKEUP))
		return;
	__u64 *count = bpf_map_lookup_elem(&lost, &zero);
	if (count)
		__sync_fetch_and_add(count, 1);
}

SEC("tp_btf/sched_switch")
int on_switch(const __u64 *arguments)
{
	const struct task_struct *previous = (void *)arguments[1], *next = (void *)arguments[2];
	long state = bpf_core_field_exists(previous->__state) ? previous->__state
							      : ((struct task_struct___before_5_14 *)previous)->state;
	int is_runnable = (__u8)arguments[0] || !state; // the first argument says whether it was preempted
	if (is_watched(PROCESS_ID(previous)))
		report(THREAD_ID(previous), is_runnable ? SWITCH_PREEMPTED : SWITCH_SLEPT, is_runnable ? previous : 0);
	if (is_watched(PROCESS_ID(next)))
		report(THREAD_ID(next), SWITCH_RAN, 0);
	struct core *core = this_core();
	// What the thread raised and has not run is no longer its doing.
	if (core)
		*core = (struct core){.raised_by_other = core->raised_by_other | core->raised_by_thread};
	return 0;
}

SEC("tp_btf/sched_waking")
int on_waking(const __u64 *arguments)
{
	const struct task_struct *task = (void *)arguments[0];
	if (is_watched(PROCESS_ID(task)))
		report(THREAD_ID(task), SWITCH_WOKEN, task);
	return 0;
}

SEC("perf_event")
int on_fault(const void *context)
{
	(void)context;
	if (is_watched(current_process_id()))
		report(current_thread_id(), SWITCH_FAULTED, 0);
	return 0;
}

SEC("tp_btf/sched_process_fork")
int on_fork(const __u64 *arguments)
{
	const struct task_struct *child = (void *)arguments[1];
	__u32 parent_id = current_process_id(), child_id = PROCESS_ID(child);
	if (bpf_map_lookup_elem(&family, &parent_id))
		bpf_map_update_elem(&family, &child_id, &child_id, BPF_NOEXIST);
	return 0;
}

SEC("tp_btf/sched_process_exit")
int on_exit(const __u64 *arguments)
{
	const struct task_struct *task = (void *)arguments[0];
	__u32 pid = PROCESS_ID(task);
	if (!task->signal->live.counter)
		bpf_map_delete_elem(&family, &pid);
	return 0;
}

// Returns whether the sample is to be taken. perf may have told of an exiting thread's end already.
SEC("perf_event")
int sift(const void *context)
{
	(void)context;
	const struct task_struct *task = current_task();
	__u32 pid = current_process_id();
	return bpf_map_lookup_elem(&family, &pid) && !(BPF_CORE_READ(task, flags) & TASK_IS_EXITING);
}

SEC("tp_btf/softirq_raise")
int on_softirq_raise(const __u64 *arguments)
{
	struct core *core = this_core();
	if (!core || (__u32)arguments[0] != RECEIVE_SOFTIRQ)
		return 0;
	if (works_for_thread(core))
		core->raised_by_thread = 1;
	else
		core->raised_by_other = 1;
	return 0;
}

SEC("tp_btf/softirq_entry")
int on_softirq_entry(const __u64 *arguments)
{
	struct core *core = this_core();
	if (!core)
		return 0;
	core->in_softirq = 1;
	core->in_own_softirq = 0;
	if ((__u32)arguments[0] != RECEIVE_SOFTIRQ)
		return 0;
	core->in_own_softirq = core->raised_by_thread && !core->raised_by_other;
	core->raised_by_thread = core->raised_by_other = 0;
	return 0;
}

#define SET_ON(section, event, field, value)                                                                           \
	SEC(section "/" #event) int on_##event(const void *arguments)                                                  \
	{                                                                                                              \
		(void)arguments;                                                                                       \
		struct core *core = this_core();                                                                       \
		if (core)                                                                                              \
			core->field = value;                                                                           \
		return 0;                                                                                              \
	}

#define INTERRUPT(section, name, field) SET_ON(section, name##_exit, field, 0) SET_ON(section, name##_entry, field, 1)

SET_ON("tp_btf", softirq_exit, in_softirq, 0)
INTERRUPT("tp_btf", hrtimer_expire, in_timer)
INTERRUPT("tp_btf", irq_handler, in_handler)
// Interrupts from other cores have no handler of that sort. Not every kernel has these tracepoints.
INTERRUPT("raw_tp", irq_work, in_vector)
INTERRUPT("raw_tp", call_function, in_vector)
INTERRUPT("raw_tp", call_function_single, in_vector)
