// Runs the generated functions of a large program. Prints the time at which main began, its anonymous memory in KiB,
// and the nanoseconds for one call of a hot function.
// Usage: many [ROUNDS HOT_CALLS]. In each round, function n is called 1 + n % 3 times.
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

typedef long function(long);

// Each is the distance from itself to a function.
extern const int __start_functions[], __stop_functions[];

static inline __attribute__((always_inline)) long now_ns(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000 + now.tv_nsec;
}

#define FUNCTION_AT(entry) ((function *)((const char *)(entry) + *(entry)))

int main(int argc, char **argv)
{
	long began_ns = now_ns(), kib = 0, x = 0, count = __stop_functions - __start_functions;
	char line[256];
	for (FILE *status = fopen("/proc/self/status", "r"); status && fgets(line, sizeof(line), status);)
		if (sscanf(line, "RssAnon: %ld", &kib) == 1)
			break;
	long rounds = argc > 2 ? atol(argv[1]) : 0, hot_calls = argc > 2 ? atol(argv[2]) : 0;
	while (rounds--)
		for (long n = 0; n < count; n++)
			for (long again = 0; again <= n % 3; again++)
				x += FUNCTION_AT(__start_functions + n)(x & 7);
	function *hot = FUNCTION_AT(__start_functions + count / 2);
	long start_ns = now_ns();
	for (long i = 0; i < hot_calls; i++)
		x = hot(x);
	printf("%ld %ld %f\n", began_ns, kib, (double)(now_ns() - start_ns) / (double)(hot_calls + 1));
	return 0;
}
