// Leaves 24 frames, a third of which have destructors, and prints the nanoseconds of CPU time that that takes.
// Usage: throws throw|force THREADS ROUNDS
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unwind.h>

#include <thread>
#include <vector>

enum {
	DEPTH = 24
};

static bool is_forced;
static thread_local long destroyed;
static thread_local jmp_buf landing;
static thread_local _Unwind_Exception exception;

struct Guard {
	~Guard()
	{
		destroyed++;
	}
};

static _Unwind_Reason_Code stop(int, _Unwind_Action, _Unwind_Exception_Class, _Unwind_Exception *,
				_Unwind_Context *context, void *frame)
{
	if (_Unwind_GetCFA(context) >= (_Unwind_Word)frame)
		longjmp(landing, 1);
	return _URC_NO_REASON;
}

template <int depth> __attribute__((noipa)) void descend(void *frame)
{
	if constexpr (depth == 1) {
		if (!is_forced)
			throw 1;
		_Unwind_ForcedUnwind(&exception, stop, frame);
	} else if constexpr (depth % 3 == 0) {
		Guard guard;
		descend<depth - 1>(frame);
	} else {
		descend<depth - 1>(frame);
	}
	__asm__ volatile("");
}

__attribute__((noipa)) static void leave_once()
{
	try {
		if (!setjmp(landing))
			descend<DEPTH>(__builtin_frame_address(0));
	} catch (int) {
	}
}

static double cpu_ns()
{
	timespec now;
	clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
	return now.tv_sec * 1e9 + now.tv_nsec;
}

int main(int, char **argv)
{
	is_forced = !strcmp(argv[1], "force");
	long count = atol(argv[2]), rounds = atol(argv[3]);
	leave_once();
	double start = cpu_ns();
	std::vector<std::thread> threads;
	for (long i = 0; i < count; i++)
		threads.emplace_back([=] {
			for (long round = 0; round < rounds; round++)
				leave_once();
			if (destroyed != rounds * DEPTH / 3)
				abort();
		});
	for (auto &thread : threads)
		thread.join();
	printf("%.1f\n", (cpu_ns() - start) / count / rounds);
}
