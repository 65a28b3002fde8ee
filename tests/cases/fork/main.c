// Forked children return through inherited frames; vfork children borrow the parent's stack.
#define _GNU_SOURCE
#include <pthread.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>
#define FN __attribute__((noinline, noipa))
#define KEEP(x) __asm__ volatile("" : "+r"(x) : : "memory")

extern char **environ;
FN long work(long x)
{
	KEEP(x);
	return x * 5 % 8191;
}
FN void *background(void *p)
{
	long x = 1;
	for (int i = 0; i < 20000; i++)
		x = work(x + i);
	KEEP(x);
	return (void *)x;
}
FN int child_work(int x)
{
	KEEP(x);
	return x * 2 + 1;
}
FN pid_t split(void)
{
	pid_t p = fork();
	KEEP(p);
	return p;
}
FN int reap(pid_t p)
{
	int st;
	waitpid(p, &st, 0);
	return WIFEXITED(st) ? WEXITSTATUS(st) : 1000;
}
FN int with_fork(int i)
{
	pid_t p = split();
	if (!p)
		_exit(child_work(i));
	return reap(p) + 1;
}
FN int with_vfork(int i)
{
	pid_t p = vfork();
	if (!p)
		_exit(child_work(i));
	return reap(p) + 1;
}
FN int with_spawn(void)
{
	pid_t p;
	if (posix_spawn(&p, "/bin/true", 0, 0, (char *[]){"true", 0}, environ))
		return -1;
	return reap(p) + 1;
}
int main(void)
{
	pthread_t t[2];
	int sum = 0;
	for (int i = 0; i < 2; i++)
		pthread_create(&t[i], 0, background, 0);
	for (int i = 0; i < 10; i++)
		sum += with_fork(i) + with_vfork(i) + with_spawn();
	for (int i = 0; i < 2; i++)
		pthread_join(t[i], 0);
	printf("%d\n", sum);
	return 0;
}
