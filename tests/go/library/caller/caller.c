// Calls two Go libraries at once, and then one through the other. Given a third argument, it says so and waits.
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

typedef int work_function(int steps, void *other);

static void *call_second(void *work)
{
	return (void *)(long)((work_function *)work)(200, NULL);
}

int main(int count, char **arguments)
{
	work_function *first = dlsym(dlopen(arguments[1], RTLD_NOW), "work");
	work_function *second = dlsym(dlopen(arguments[2], RTLD_NOW), "work");
	pthread_t thread;
	void *result;
	pthread_create(&thread, NULL, call_second, second);
	int total = first(100, NULL);
	pthread_join(thread, &result);
	printf("%ld\n", total + (long)result + first(10, second));
	fflush(stdout);
	while (count > 3)
		pause();
}
