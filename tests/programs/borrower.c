// Loads the library that is its argument, and calls it for some CPU time.
#include "common.h"

#include <dlfcn.h>

int main(int argc, char **argv)
{
	check(argc == 2, "usage");
	void *library = dlopen(argv[1], RTLD_NOW);
	check(library != NULL, "dlopen");
	int (*plugin)(int) = (int (*)(int))dlsym(library, "plugin");
	while (clock() < CLOCKS_PER_SEC / 10)
		for (int i = 0; i < 100000; i++)
			plugin(i);
	return 0;
}
