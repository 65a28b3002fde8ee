// Calls the library argv[1] once.
#include <dlfcn.h>

#include "common.h"

int main(int argc, char **argv)
{
	void *library = dlopen(argv[1], RTLD_NOW);
	check(library != NULL, "dlopen");
	printf("%d\n", ((int (*)(int))dlsym(library, "plugin"))(3));
	return 0;
}
