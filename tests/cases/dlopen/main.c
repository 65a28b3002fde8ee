// Opens, uses and closes each plugin in turn.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#define FN __attribute__((noinline, noipa))

long base_value(void);
FN long use(const char *lib, const char *entry, int n)
{
	void *h = dlopen(lib, RTLD_NOW);
	if (!h)
		exit(1);
	long (*f)(long) = dlsym(h, entry), sum = 0;
	for (int i = 0; i < n; i++)
		sum += f(i);
	dlclose(h);
	return sum;
}
int main(void)
{
	long sum = base_value();
	for (int i = 0; i < 3; i++) {
		sum += use("$ORIGIN/libred.so", "red_run", 10);
		sum += use("$ORIGIN/libblue.so", "blue_run", 25);
	}
	printf("%ld\n", sum);
	return 0;
}
