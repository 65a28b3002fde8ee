// Uses weft_setjmp, weft_longjmp and weft_backtrace. With an argument, it swallows a jump.
#include <alloca.h>
#include <execinfo.h>
#include <weft-unwind.h>

#include <exception>

#include "../programs/common.h"

extern "C" void through_c(void (*function)());

static weft_jmp_buf target;

struct Guard {
	const char *name;
	~Guard()
	{
		printf(" ~%s", name);
	}
};

FN void leave()
{
	Guard guard{"leave"};
	weft_longjmp(target, 0);
}

FN void rethrow()
{
	try {
		leave();
	} catch (...) {
		printf(" seen");
		throw;
	}
}

FN void swallow()
{
	try {
		leave();
	} catch (...) {
	}
}

static int (*volatile send_signal)(int) = raise;

FN void from_handler()
{
	Guard guard{"interrupted"};
	send_signal(SIGUSR1);
}

FN void attempt(const char *name, void (*function)(), size_t size)
{
	Guard guard{"target"};
	printf("\n%s:", name);
	int value = weft_setjmp(target);
	if (!value) {
		void *moved = size ? alloca(size) : NULL;
		KEEP(moved);
		function();
	}
	check(!std::uncaught_exceptions(), "the count of exceptions");
	printf(" %d", value);
}

FN void compare_backtraces(int)
{
	void *ours[64], *theirs[64];
	int count = weft_backtrace(ours, 64);
	check(count > 3 && count == backtrace(theirs, 64), "the depth");
	check(!memcmp(ours + 1, theirs + 1, (count - 1) * sizeof(void *)), "the addresses");
	check(weft_backtrace(ours, 2) == 2 && weft_backtrace(NULL, 0) == 0, "the capacity");
}

int main(int argc, char **)
{
	// It lies above the frames that the handler interrupts.
	char stack[1 << 17];
	stack_t alternate = {stack, 0, sizeof(stack)};
	sigaltstack(&alternate, NULL);
	struct sigaction action = {};
	action.sa_handler = [](int) { leave(); };
	action.sa_flags = SA_NODEFER | SA_ONSTACK;
	sigaction(SIGUSR1, &action, NULL);
	signal(SIGUSR2, compare_backtraces);
	compare_backtraces(0);
	raise(SIGUSR2);

	attempt("plain", argc > 1 ? swallow : leave, 0);
	attempt("moved", leave, 100);
	attempt(
		"C", [] { through_c([] { weft_longjmp(target, -7); }); }, 0);
	attempt("rethrown", rethrow, 0);
	attempt("handler", from_handler, 0);
	attempt(
		"pthread_once",
		[] {
			static pthread_once_t control = PTHREAD_ONCE_INIT;
			Guard guard{"once"};
			pthread_once(&control, leave);
		},
		100);
}
