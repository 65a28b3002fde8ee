// Does the thing named by argv[1], which gets in a tracer's way, between two rounds of calls.
#define _GNU_SOURCE
#include <asm/prctl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>

#include "common.h"

FN long work(long x)
{
	KEEP(x);
	return x * 7 % 1013;
}

FN void *round_of_work(void *unused)
{
	long x = 0;
	for (int i = 0; i < 100000; i++)
		x = work(x + i);
	return (void *)x;
}

static void filter_calls(const int *numbers, int count, unsigned listed, unsigned others)
{
	struct sock_filter program[64] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr))};
	int length = 1;
	for (int i = 0; i < count; i++) {
		program[length++] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, numbers[i], 0, 1);
		program[length++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, listed);
	}
	program[length++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, others);
	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
	    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){length, program}))
		exit(3);
}

#define FILTER(listed, others, ...)                                                                                    \
	filter_calls((int[]){__VA_ARGS__}, sizeof((int[]){__VA_ARGS__}) / sizeof(int), listed, others)

static void work_in_child(void)
{
	int status;
	if (!fork())
		_exit((long)round_of_work(NULL) % 100);
	wait(&status);
	printf("child %d\n", status);
}

static void scribble(void)
{
	char line[512];
	uintptr_t start, end;
	FILE *maps = fopen("/proc/self/maps", "r");
	while (fgets(line, sizeof(line), maps))
		if (strstr(line, "memfd:") && sscanf(line, "%lx-%lx", &start, &end) == 2)
			for (int i = 0; i < 20000; i++)
				((volatile char *)start)[i % 2 ? 64 + rand() % 1400 : 65536 + rand() % (4 * 65536)] =
					(char)rand();
}

// Some child ends just as its first block of events is full.
static void work_in_vforks(void)
{
	for (volatile int calls = 2010; calls < 2050; calls++) {
		if (!vfork()) {
			for (volatile int i = 0; i < calls; i++)
				work(i);
			execl("/bin/true", "true", NULL);
		}
		wait(NULL);
	}
}

int main(int argc, char **argv)
{
	const char *how = argv[1];
	static long word = 42;
	pthread_t thread;
	setvbuf(stdout, NULL, _IONBF, 0);
	printf("%ld\n", (long)round_of_work(NULL));
	if (!strcmp(how, "gs")) {
		syscall(SYS_arch_prctl, ARCH_SET_GS, &word);
#ifdef READ_GS
		__asm__ volatile("mov %%gs:0, %0" : "=r"(word));
#endif
		printf("%ld\n", word);
#ifdef READ_GS_BASE
	} else if (!strcmp(how, "gs-base")) {
		__asm__ volatile("rdgsbase %0" : "=r"(word));
		printf("%ld\n", word);
#endif
	} else if (!strcmp(how, "vforks")) {
		work_in_vforks();
	} else if (!strcmp(how, "seccomp-strict")) {
		prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT);
	} else if (!strcmp(how, "seccomp-narrow")) {
		FILTER(SECCOMP_RET_ALLOW, SECCOMP_RET_KILL_PROCESS, SYS_write, SYS_exit, SYS_exit_group);
	} else if (!strcmp(how, "seccomp-no-memfd")) {
		FILTER(SECCOMP_RET_KILL_PROCESS, SECCOMP_RET_ALLOW, SYS_memfd_create);
		work_in_child();
	} else if (!strcmp(how, "container") || !strcmp(how, "no-ptrace")) {
		FILTER(SECCOMP_RET_ERRNO | EPERM, SECCOMP_RET_ALLOW, SYS_mount, SYS_bpf, SYS_perf_event_open,
		       SYS_unshare, SYS_setns, SYS_keyctl, SYS_userfaultfd, SYS_process_vm_writev, __NR_pidfd_getfd,
		       SYS_kcmp, how[0] == 'n' ? SYS_ptrace : SYS_reboot);
		FILTER(SECCOMP_RET_ERRNO | ENOSYS, SECCOMP_RET_ALLOW, SYS_clone3);
		return execvp(argv[2], argv + 2);
	} else if (!strcmp(how, "debugger")) {
		int status;
		pid_t child = fork();
		if (!child && !ptrace(PTRACE_TRACEME, 0, 0, 0))
			execl("/bin/true", "true", NULL);
		while (waitpid(child, &status, 0) == child && WIFSTOPPED(status))
			printf("stopped by %d: %ld\n", WSTOPSIG(status), ptrace(PTRACE_CONT, child, 0, 0));
	} else if (!strcmp(how, "undumpable")) {
		prctl(PR_SET_DUMPABLE, 0);
		work_in_child();
	} else if (!strcmp(how, "raw-fork")) {
		if (!syscall(SYS_fork))
			_exit((long)round_of_work(NULL) % 100);
		wait(NULL);
	} else if (!strcmp(how, "no-tsc")) {
		prctl(PR_SET_TSC, PR_TSC_SIGSEGV);
	} else if (!strcmp(how, "scribble")) {
		scribble();
	} else if (!strcmp(how, "thread")) {
		pthread_create(&thread, NULL, round_of_work, NULL);
		pthread_join(thread, NULL);
	}
	char text[32];
	(void)!write(1, text, (size_t)sprintf(text, "%ld\n", (long)round_of_work(NULL)));
	if (!strncmp(how, "seccomp", 7))
		syscall(SYS_exit, 0);
	return 0;
}
