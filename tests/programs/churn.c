// Starts many short threads or processes, one after another. Each calls work() once, with its own ids.
// Usage: churn thread|fork|vfork|exec COUNT
#include "common.h"

FN void work(long pid, long tid)
{
	KEEP(pid);
	KEEP(tid);
}

static void *run(void *result)
{
	work(getpid(), syscall(SYS_gettid));
	return result;
}

FN void start_thread(void)
{
	pthread_t thread;
	check(!pthread_create(&thread, NULL, run, NULL), "pthread_create");
	pthread_join(thread, NULL);
}

FN void start_process(char *program, const char *way)
{
	pid_t child = strcmp(way, "vfork") ? fork() : vfork();
	if (!child) {
		if (!strcmp(way, "exec"))
			execl(program, program, NULL);
		run(NULL);
		_exit(0);
	}
	int status;
	check(waitpid(child, &status, 0) == child && !status, "child");
}

int main(int argc, char **argv)
{
	if (argc < 3)
		return run(NULL) != NULL;
	for (long left = atol(argv[2]); left > 0; left--) {
		if (!strcmp(argv[1], "thread"))
			start_thread();
		else
			start_process(argv[0], argv[1]);
	}
	return 0;
}
