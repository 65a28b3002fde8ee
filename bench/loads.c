// Loads a library, calls it and unloads it, argv[1] times.
#include <dlfcn.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
	for (long rounds = argc > 1 ? strtol(argv[1], NULL, 10) : 0; rounds > 0; rounds--) {
		void *library = dlopen("libz.so.1", RTLD_NOW);
		const char *(*version)(void) = library ? (const char *(*)(void))dlsym(library, "zlibVersion") : NULL;
		if (!version || !version() || dlclose(library))
			return 1;
	}
	return 0;
}
