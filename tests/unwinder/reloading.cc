// Throws through two plugins that take turns at one address: first alone, and then on several threads, while a timer
// takes backtraces and the main thread forks. Prints how often the other plugin had just had the address.
#include <dlfcn.h>
#include <sys/time.h>
#include <weft-unwind.h>

#include <atomic>
#include <thread>
#include <vector>

#include "../programs/common.h"

static std::atomic<long> backtraces;

static void *throw_through(const char *path)
{
	void *plugin = dlopen(path, RTLD_NOW);
	auto call_back = (void (*)(void (*)()))dlsym(plugin, "call_back");
	int caught = 0;
	for (int i = 0; i < 3; i++) {
		try {
			call_back([] { throw 1; });
		} catch (int) {
			caught++;
		}
	}
	check(caught == 3, "the catches");
	dlclose(plugin);
	return (void *)call_back;
}

int main(int, char **argv)
{
	int reuses = 0;
	for (int i = 0; i < 20; i++)
		reuses += throw_through(argv[1]) == throw_through(argv[2]);
	printf("%d\n", reuses);

	signal(SIGPROF, [](int) {
		void *addresses[64];
		check(weft_backtrace(addresses, 64) >= 3, "a backtrace");
		backtraces++;
	});
	itimerval timer = {{0, 100}, {0, 100}};
	setitimer(ITIMER_PROF, &timer, NULL);
	std::vector<std::thread> threads;
	for (int i = 0; i < 4; i++)
		threads.emplace_back([=] {
			for (int round = 0; round < 1000 || backtraces < 50; round++)
				throw_through(argv[1 + (i + round / 3) % 2]);
		});
	for (int i = 0; i < 50; i++) {
		int status;
		try {
			if (!fork())
				throw i;
		} catch (int number) {
			_exit(number);
		}
		check(wait(&status) > 0 && status == i << 8, "a child");
	}
	for (auto &thread : threads)
		thread.join();
}
