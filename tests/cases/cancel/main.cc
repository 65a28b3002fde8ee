// Half of the threads are cancelled while blocked and half exit from a nested call.
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <unistd.h>
#define FN extern "C" __attribute__((noinline, noipa))

sem_t ready;
volatile int released;
FN void release() noexcept
{
	__sync_fetch_and_add(&released, 1);
}
struct Guard {
	__attribute__((always_inline)) ~Guard()
	{
		release();
		__asm__ volatile("");
	}
};
FN void block()
{
	Guard g;
	sem_post(&ready);
	for (;;)
		pause();
}
FN void leave()
{
	Guard g;
	pthread_exit((void *)7);
}
FN void serve(long i)
{
	Guard g;
	if (i % 2)
		block();
	else
		leave();
}
FN void *worker(void *arg)
{
	Guard g;
	serve((long)arg);
	return nullptr;
}
int main()
{
	sem_init(&ready, 0, 0);
	long sum = 0;
	for (long i = 0; i < 20; i++) {
		pthread_t t;
		void *r;
		pthread_create(&t, nullptr, worker, (void *)i);
		if (i % 2) {
			sem_wait(&ready);
			pthread_cancel(t);
		}
		pthread_join(t, &r);
		sum += r == PTHREAD_CANCELED ? 1000 : (long)r;
	}
	printf("%ld %d\n", sum, released);
}
