// Generators are suspended two calls deep and finished by a second thread.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <ucontext.h>
#define FN __attribute__((noinline, noipa))
#define KEEP(x) __asm__ volatile("" : "+r"(x) : : "memory")

ucontext_t scheduler, co[3];
int current;
volatile long sum;
FN void yield(void)
{
	swapcontext(&co[current], &scheduler);
	sum++;
}
FN void consume(int v)
{
	sum = sum * 3 % 1000003 + v;
}
FN void produce(int v)
{
	yield();
	consume(v);
	sum++;
}
FN void generator(int id)
{
	for (int i = 0; i < 100; i++)
		produce(id * 100 + i);
	sum++;
}
FN void resumed(void)
{
	sum += 2;
}
FN void resume(int id)
{
	current = id;
	swapcontext(&scheduler, &co[id]);
	resumed();
	sum++;
}
FN void *second_half(void *p)
{
	for (int i = 0; i < 153; i++)
		resume(i % 3);
	KEEP(p);
	return p;
}
int main(void)
{
	for (int i = 0; i < 3; i++) {
		getcontext(&co[i]);
		co[i].uc_stack = (stack_t){.ss_sp = malloc(1 << 16), .ss_size = 1 << 16};
		co[i].uc_link = &scheduler;
		makecontext(&co[i], (void (*)(void))generator, 1, i);
	}
	for (int i = 0; i < 150; i++)
		resume(i % 3);
	pthread_t t;
	pthread_create(&t, 0, second_half, 0);
	pthread_join(t, 0);
	printf("%ld\n", sum);
	return 0;
}
