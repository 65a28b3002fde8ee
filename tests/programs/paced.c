// Calls each of twenty short functions a hundred times for each beat(), until its stdin closes.
// With a command, it first spawns that and leaves it running.
#include <poll.h>
#include <spawn.h>
#include <stddef.h>

#define FN __attribute__((noinline, noipa))
#define FIVE(each, n) each(n##0) each(n##1) each(n##2) each(n##3) each(n##4)
#define TWENTY(each) FIVE(each, 1) FIVE(each, 2) FIVE(each, 3) FIVE(each, 4)

static volatile unsigned long state;

#define DEFINE(n)                                                                                                      \
	FN void tick##n(void)                                                                                          \
	{                                                                                                              \
		unsigned long value = state;                                                                           \
		for (int i = 0; i < 40; i++)                                                                           \
			value = value * value + n;                                                                     \
		state = value;                                                                                         \
	}
#define CALL(n) tick##n();

TWENTY(DEFINE)

FN void beat(void)
{
	for (int i = 0; i < 100; i++) {
		TWENTY(CALL)
	}
	state++;
}

int main(int argc, char **argv)
{
	if (argc > 1 && posix_spawn(NULL, argv[1], NULL, NULL, argv + 1, NULL))
		return 1;
	while (!poll(&(struct pollfd){.fd = 0, .events = POLLIN}, 1, 0))
		beat();
	return 0;
}
