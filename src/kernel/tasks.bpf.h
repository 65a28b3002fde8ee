// What the eBPF program reads of the kernel's tasks.
#pragma once

// libbpf finds these fields in the running kernel, so the build needs none of its headers.
#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct cfs_rq {
	int throttle_count;
};

struct sched_entity {
	struct cfs_rq *cfs_rq;
};

struct ns_common {
	unsigned int inum;
};

struct pid_namespace {
	struct ns_common ns;
};

struct upid {
	int nr;
	struct pid_namespace *ns;
};

struct pid {
	unsigned int level;
	struct upid numbers[1]; // for each level, from the first namespace
};

typedef struct {
	int counter;
} atomic_t;

struct signal_struct {
	atomic_t live;
};

struct task_struct {
	int pid, tgid;
	unsigned int __state, flags;
	struct sched_entity se;
	struct task_struct *group_leader;
	struct signal_struct *signal;
	struct pid *thread_pid;
};

struct task_struct___before_5_14 {
	long state;
};

#pragma clang attribute pop

enum {
	TASK_IS_EXITING = 4, // PF_EXITING
	DEEPEST_PID_LEVEL = 32,
};

// The inode of weft's own, or 0 for the first. It is set before the program is loaded.
const volatile __u32 pid_namespace;

// 0 if the task is outside weft's namespace, or has been reaped.
static __always_inline __u32 number_in_namespace(const struct task_struct *task)
{
	const struct pid *pid = BPF_CORE_READ(task, thread_pid);
	__u32 levels = BPF_CORE_READ(pid, level);
	const char *first = (const char *)__builtin_preserve_access_index(&pid->numbers);
#pragma nounroll
	for (__u32 level = 1; level <= DEEPEST_PID_LEVEL && level <= levels; level++) {
		const struct upid *number = (const struct upid *)(first + level * bpf_core_type_size(struct upid));
		if (BPF_CORE_READ(number, ns, ns.inum) == pid_namespace)
			return BPF_CORE_READ(number, nr);
	}
	return 0;
}

// These two are as weft's namespace numbers them.
#define THREAD_ID(task) (pid_namespace ? number_in_namespace(task) : (__u32)(task)->pid)
#define PROCESS_ID(task) (pid_namespace ? number_in_namespace((task)->group_leader) : (__u32)(task)->tgid)

static __always_inline const struct task_struct *current_task(void)
{
	return (const struct task_struct *)bpf_get_current_task();
}

static __always_inline __u32 current_thread_id(void)
{
	return pid_namespace ? number_in_namespace(current_task()) : (__u32)bpf_get_current_pid_tgid();
}

static __always_inline __u32 current_process_id(void)
{
	const struct task_struct *task = current_task();
	return pid_namespace ? number_in_namespace(BPF_CORE_READ(task, group_leader))
			     : bpf_get_current_pid_tgid() >> 32;
}
