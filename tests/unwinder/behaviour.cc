// Prints what happens in each way of leaving a stack. On stderr it says whether libweft-unwind is there.
#include <alloca.h>
#include <sys/mman.h>
#include <unwind.h>

#include <exception>
#include <stdexcept>
#include <thread>

#include "../programs/common.h"

extern "C" {
int weft_backtrace(void **, int) __attribute__((weak));
void through_c(void (*function)());
void through_assembly(void (*function)());
extern const char generated_code[], generated_frames[], generated_end[];
void __register_frame(const void *);
void __deregister_frame(const void *);
}

struct Guard {
	const char *name;
	~Guard()
	{
		printf(" ~%s/%d", name, std::uncaught_exceptions() > 0);
	}
};

typedef void Function();
// The compiler cannot tell that these throw.
static int (*volatile send_signal)(int) = raise;
static void (*volatile sort)(void *, size_t, size_t, int (*)(const void *, const void *)) = qsort;

FN void fail()
{
	Guard guard{"fail"};
	throw std::runtime_error("error");
}

FN void descend(int depth, Function *bottom)
{
	Guard guard{"descend"};
	depth ? descend(depth - 1, bottom) : bottom();
}

FN void attempt(const char *name, Function *function)
{
	long a = 11, b = 22, c = 33, d = 44, e = 55;
	__asm__("" : "+r"(a), "+r"(b), "+r"(c), "+r"(d), "+r"(e));
	printf("%s:", name);
	try {
		function();
	} catch (const std::exception &error) {
		printf(" caught %s", error.what());
	} catch (int number) {
		printf(" caught %d", number);
	}
	check(a == 11 && b == 22 && c == 33 && d == 44 && e == 55, "the registers");
	putchar('\n');
}

static void nested()
{
	struct Busy {
		~Busy()
		{
			try {
				fail();
			} catch (...) {
				printf(" inner");
			}
		}
	} busy;
	try {
		descend(1, fail);
	} catch (...) {
		throw 7;
	}
}

static void rethrown()
{
	try {
		fail();
	} catch (...) {
		descend(0, [] { throw; });
	}
}

static void carried()
{
	std::exception_ptr error;
	std::thread([&] {
		try {
			fail();
		} catch (...) {
			error = std::current_exception();
		}
	}).join();
	std::rethrow_exception(error);
}

FN void many_arguments(long, long, long, long, long, long, long, long, long)
{
	fail();
	__asm__ volatile("");
}

// Its rules need DWARF expressions, and it pushes arguments that the unwinder must pop.
FN void realigned(size_t size)
{
	alignas(128) char aligned[128];
	char *moved = (char *)alloca(size), *before = NULL, *now;
	__asm__ volatile("" : : "r"(aligned), "r"(moved) : "memory");
	for (int i = 0; i < 2; i++, before = now) {
		try {
			many_arguments(1, 2, 3, 4, 5, 6, 7, 8, size);
		} catch (...) {
		}
		__asm__ volatile("mov %%rsp, %0" : "=r"(now));
		// With clang 14's rules it moves, whatever the unwinder.
#ifndef __clang__
		check(!before || now == before, "the stack pointer");
#endif
	}
	fail();
}

static void from_handler(int flags)
{
	static char stack[1 << 17];
	stack_t alternate = {stack, 0, sizeof(stack)};
	sigaltstack(&alternate, NULL);
	struct sigaction action = {};
	action.sa_handler = [](int) { fail(); };
	action.sa_flags = SA_NODEFER | flags;
	sigaction(SIGUSR1, &action, NULL);
	descend(0, [] { send_signal(SIGUSR1); });
}

static void in_thread(Function *function, bool cancels)
{
	pthread_t thread;
	auto begin = [](void *argument) -> void * {
		descend(1, (Function *)argument);
		return NULL;
	};
	pthread_create(&thread, NULL, begin, (void *)function);
	if (cancels)
		pthread_cancel(thread);
	void *result;
	pthread_join(thread, &result);
	printf(" result %ld", (long)result);
}

static void in_child(Function *function)
{
	fflush(stdout);
	if (!fork()) {
		std::set_terminate([] {
			printf(" terminated");
			fflush(stdout);
			_exit(0);
		});
		function();
	}
	wait(NULL);
}

static void once()
{
	static pthread_once_t control = PTHREAD_ONCE_INIT;
	// glibc's own cleanup hands the exception to libgcc.
	pthread_once(&control, fail);
}

// A function that calls its argument, and its unwind entries, to be copied. The bytes 0x68 and 0x70 stand for the size
// of its frame, without the return address and with it.
__asm__(".section .rodata\n.balign 8\n.globl generated_code, generated_frames, generated_end\n"
	"generated_code: sub $0x68, %rsp\ncall *%rdi\nud2\n"
	"generated_frames: .long 20, 0\n.byte 1\n.asciz \"zR\"\n.byte 1, 0x78, 16, 1, 0x1b, 0x0c, 7, 8, 0x90, 1, 0, 0\n"
	".long 20, 28, generated_code - ., 8\n.byte 0, 0x44, 0x0e, 0x70, 0, 0, 0, 0\n.long 0\n"
	"generated_end:\n.text\n");

static void generated()
{
	size_t size = generated_end - generated_code, frames = generated_frames - generated_code;
	static char *copy = (char *)mmap(NULL, size, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANON, -1, 0);
	static char frame_size = 8;
	// Each time there is other code at the same address.
	frame_size += 16;
	for (size_t i = 0; i < size; i++)
		copy[i] = generated_code[i] == 0x68   ? frame_size
			  : generated_code[i] == 0x70 ? frame_size + 8
						      : generated_code[i];
	__register_frame(copy + frames);
	struct Registration {
		char *frames;
		~Registration()
		{
			__deregister_frame(frames);
		}
	} registration{copy + frames};
	static auto call = (void (*)(Function *))copy;
	in_thread([] { call([] { pthread_exit((void *)3); }); }, false);
	call(fail);
}

int main()
{
	fputs(weft_backtrace ? "weft\n" : "other\n", stderr);
	// The second time, the rows have been compiled.
	for (int round = 0; round < 2; round++) {
		attempt("plain", [] { descend(2, fail); });
		attempt("nested", nested);
		attempt("rethrown", rethrown);
		attempt("exception_ptr", carried);
		attempt("realigned", [] { realigned(40); });
		attempt("C", [] { through_c(fail); });
		attempt("assembly", [] { through_assembly(fail); });
		attempt("qsort", [] { sort(alloca(2), 2, 1, [](const void *, const void *) { return fail(), 0; }); });
		attempt("pthread_once", [] { descend(0, once); });
		attempt("handler", [] { from_handler(0); });
		attempt("alternate stack", [] { from_handler(SA_ONSTACK); });
		attempt("pthread_exit", [] { in_thread([] { through_c([] { pthread_exit((void *)5); }); }, false); });
		attempt("pthread_cancel", [] { in_thread([] { through_c([] { pause(); }); }, true); });
		attempt("noexcept", [] { in_child([] { []() noexcept { descend(0, fail); }(); }); });
		attempt("uncaught", [] { in_child([] { descend(0, [] { throw 1.5; }); }); });
		attempt("generated", generated);
	}
}
