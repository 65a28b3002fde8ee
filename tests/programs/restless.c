// Forks, spawns, loads the library argv[1], switches stacks and takes signals, all at once, until its stdin closes.
// The main thread exits first. It prints "ok" at the end.
#include <dlfcn.h>
#include <setjmp.h>
#include <spawn.h>
#include <stdatomic.h>
#include <ucontext.h>

#include "common.h"

extern char **environ;
static atomic_int stopping;
static const char *library;
static ucontext_t outside, inside;

FN long work(long x)
{
	KEEP(x);
	return x * 3 % 101;
}

static void reap(pid_t child)
{
	int status;
	check(waitpid(child, &status, 0) == child && status == 0, "a child failed");
}

static void *make_children(void *unused)
{
	while (!stopping) {
		pid_t child = fork();
		if (!child)
			_exit(work(1) != 3);
		reap(child);
		check(!posix_spawn(&child, "/bin/true", NULL, NULL, (char *[]){"true", NULL}, environ), "posix_spawn");
		reap(child);
		if (!(child = vfork()))
			_exit(work(1) != 3);
		reap(child);
	}
	return NULL;
}

static void *load_libraries(void *unused)
{
	while (!stopping) {
		void *handle = dlopen(library, RTLD_NOW);
		check(handle && ((int (*)(int))dlsym(handle, "plugin"))(3) == 8, "dlopen");
		usleep(200);
		dlclose(handle);
		usleep(200);
	}
	return NULL;
}

FN void coroutine(void)
{
	while (work(2))
		swapcontext(&inside, &outside);
}

FN void on_signal(int signal)
{
	work(signal);
}

static void *switch_stacks(void *unused)
{
	getcontext(&inside);
	inside.uc_stack = (stack_t){.ss_sp = malloc(65536), .ss_size = 65536};
	makecontext(&inside, coroutine, 0);
	while (!stopping) {
		jmp_buf here;
		swapcontext(&outside, &inside);
		if (!setjmp(here))
			longjmp(here, 1);
		raise(SIGUSR1);
		usleep(20);
	}
	return NULL;
}

static void *manage(void *unused)
{
	void *(*jobs[])(void *) = {make_children, load_libraries, switch_stacks};
	pthread_t threads[3];
	for (int i = 0; i < 3; i++)
		pthread_create(&threads[i], NULL, jobs[i], NULL);
	puts("ready");
	fflush(stdout);
	check(getchar() == EOF, "read");
	stopping = 1;
	for (int i = 0; i < 3; i++)
		pthread_join(threads[i], NULL);
	puts("ok");
	exit(0);
}

int main(int argc, char **argv)
{
	pthread_t manager;
	library = argv[1];
	signal(SIGUSR1, on_signal);
	pthread_create(&manager, NULL, manage, NULL);
	pthread_exit(NULL);
}
