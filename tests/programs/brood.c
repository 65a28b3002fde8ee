// Uses up a budget's credit with short-lived children or libraries, and then does what its argument says.
// Usage: brood MODE [LIBRARY [LIBRARY]]. What lasts calls lasting() until the file "done" appears.
#include "common.h"

#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <spawn.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/prctl.h>

enum {
	CHILDREN = 100,
	LOADS = 3000
};

FN void brief(void)
{
	// A budget would take the probes from a tiny leaf.
	getppid();
	__asm__ volatile("");
}

FN void lasting(void)
{
	usleep(1000);
}

static void say(const char *what)
{
	printf("%s %d\n", what, getpid());
	fflush(stdout);
}

static void last(void)
{
	say("lasting");
	while (access("done", F_OK))
		lasting();
}

static void collect(pid_t child)
{
	int status;
	check(child > 0 && waitpid(child, &status, 0) == child && status == 0, "a child failed");
}

static void in_child(void (*work)(void))
{
	pid_t child = fork();
	if (!child) {
		work();
		_exit(0);
	}
	collect(child);
}

static void spawn(char *mode)
{
	pid_t child;
	check(!posix_spawn(&child, "/proc/self/exe", NULL, NULL, (char *[]){"brood", mode, NULL}, environ), "spawn");
	collect(child);
}

static void become_daemon(void)
{
	if (fork())
		_exit(0);
	setsid();
}

static void last_as_daemon(void)
{
	become_daemon();
	last();
}

// It calls nothing until it is told to end.
static void wait_as_daemon(void)
{
	become_daemon();
	say("lasting");
	while (read(0, &(char){0}, 1) > 0)
		continue;
}

// Probes would be killed by this filter.
static void enter_sandbox(void)
{
	struct sock_filter steps[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_rt_sigprocmask, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
	check(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, steps}), "seccomp");
	for (int i = 0; i < 100000; i++)
		brief();
	munmap(mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 4096);
}

static int (*open_plugin(const char *path, void **library))(int)
{
	*library = dlopen(path, RTLD_NOW);
	check(*library != NULL, "dlopen");
	return (int (*)(int))dlsym(*library, "plugin");
}

static void load_briefly(const char *path, int times)
{
	for (int i = 0; i < times; i++) {
		void *library;
		check(open_plugin(path, &library)(i) == 2 * i + 2, "plugin");
		dlclose(library);
	}
}

static void *call_until_done(void *plugin)
{
	while (access("done", F_OK)) {
		check(((int (*)(int))plugin)(1) == 4, "plugin");
		usleep(100);
	}
	return NULL;
}

// A thread runs the first library while the second is announced again and again, and while it is patched.
static void keep_library(const char *path, const char *other)
{
	void *library;
	pthread_t thread;
	pthread_create(&thread, NULL, call_until_done, open_plugin(path, &library));
	load_briefly(other, 20);
	say("lasting");
	pthread_join(thread, NULL);
	dlclose(library);
	load_briefly(path, 100);
}

int main(int argc, char **argv)
{
	const char *mode = argv[1];
	if (!strcmp(mode, "brief")) {
		brief();
		return 0;
	}
	if (!strcmp(mode, "last") || !strcmp(mode, "detach")) {
		strcmp(mode, "last") ? last_as_daemon() : last();
		return 0;
	}
	if (!strcmp(mode, "workers")) {
		for (int i = 0; i < 3; i++)
			in_child(brief);
		return 0;
	}
	if (argc > 2) {
		load_briefly(argv[2], LOADS);
		if (!strcmp(mode, "keep"))
			keep_library(argv[2], argv[3]);
		else if (argc > 3)
			load_briefly(argv[3], 20);
		return 0;
	}
	if (!strcmp(mode, "attached")) {
		say("ready");
		check(read(0, &(char){0}, 1) == 1, "read");
	}
	for (int i = 0; i < CHILDREN; i++)
		i % 2 ? in_child(brief) : spawn("brief");
	if (!strcmp(mode, "fork"))
		in_child(last);
	else if (!strcmp(mode, "spawn"))
		spawn("last");
	else if (!strcmp(mode, "forked-daemon"))
		in_child(last_as_daemon);
	else if (!strcmp(mode, "spawned-daemon"))
		spawn("detach");
	else if (!strcmp(mode, "sandbox"))
		in_child(enter_sandbox);
	else if (!strcmp(mode, "idle-daemon") || !strcmp(mode, "attached"))
		in_child(wait_as_daemon);
}
