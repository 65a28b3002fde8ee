// Where the kernel keeps a thread's pointer. The build puts this before an eBPF program.
#pragma once

struct thread_struct___x86 {
	unsigned long fsbase;
} __attribute__((preserve_access_index));

struct task_struct___x86 {
	struct thread_struct___x86 thread;
} __attribute__((preserve_access_index));

#define THREAD_POINTER(task) BPF_CORE_READ((const struct task_struct___x86 *)(task), thread.fsbase)
