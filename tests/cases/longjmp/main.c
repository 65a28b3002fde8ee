// Abandons frames and then carries on calling from the frame it landed in.
#define _GNU_SOURCE
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#define FN __attribute__((noinline, noipa))

jmp_buf env;
sigjmp_buf sigenv;
volatile long sum;
FN void inner(int i)
{
	if (i % 2)
		longjmp(env, 1);
	sum += i;
}
FN void middle(int i)
{
	inner(i);
	sum++;
}
FN void outer(int i)
{
	middle(i);
	sum++;
}
FN void recovered(void)
{
	sum += 100;
}
FN void finished(void)
{
	sum += 7;
}
FN void attempt(int i)
{
	if (setjmp(env))
		recovered();
	else
		outer(i);
	sum++;
}
FN void on_signal(int sig)
{
	siglongjmp(sigenv, 1);
}
FN void interrupt(void)
{
	raise(SIGUSR1);
	sum = -1;
}
FN void guarded(void)
{
	if (sigsetjmp(sigenv, 1))
		recovered();
	else
		interrupt();
	sum++;
}
int main(void)
{
	signal(SIGUSR1, on_signal);
	for (int i = 0; i < 200; i++) {
		attempt(i);
		finished();
	}
	for (int i = 0; i < 50; i++) {
		guarded();
		finished();
	}
	printf("%ld\n", sum);
	return 0;
}
