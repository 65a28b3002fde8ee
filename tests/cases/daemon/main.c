// The daemon reports through shared memory; nobody else may write to its pipes.
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>
#define FN __attribute__((noinline, noipa))
#define KEEP(x) __asm__ volatile("" : "+r"(x) : : "memory")

FN long serve(long x)
{
	KEEP(x);
	return x * 11 % 32749;
}
FN void detach(void)
{
	setsid();
	if (fork())
		_exit(0);
	chdir("/");
	for (int fd = 0; fd < 4096; fd++)
		close(fd);
}
FN void daemon_main(long *out)
{
	int p[16][2];
	char c;
	for (int i = 0; i < 16; i++)
		pipe2(p[i], O_NONBLOCK);
	long x = 1, stray = 0;
	for (int i = 0; i < 50000; i++)
		x = serve(x + i);
	for (int i = 0; i < 16; i++)
		stray += read(p[i][0], &c, 1) > 0;
	out[0] = x;
	out[1] = stray;
	out[2] = p[15][1];
}
int main(void)
{
	long *out = mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	if (!fork()) {
		detach();
		daemon_main(out);
		exit(0);
	}
	while (wait(0) > 0) {
	}
	printf("result %ld stray %ld last fd %ld\n", out[0], out[1], out[2]);
	return 0;
}
