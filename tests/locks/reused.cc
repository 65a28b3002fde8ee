// Two mutexes are taken in one order and then in the other. With "heap" or "stack" they are new ones the second time,
// at the same addresses. With "same-heap" or "same-stack" they are not, and the cycle is real.
#include <cstdio>
#include <memory>
#include <mutex>
#include <string>
#include <thread>

#define FN __attribute__((noinline, noipa))

struct Pair {
	long padding[5];
	std::mutex a, b;
};

FN void take(std::mutex *outer, std::mutex *inner)
{
	std::lock_guard<std::mutex> first(*outer), second(*inner);
}

// In two threads, so that neither lock is any one thread's own.
FN void use(Pair *pair, bool reversed)
{
	std::mutex *outer = reversed ? &pair->b : &pair->a, *inner = reversed ? &pair->a : &pair->b;
	take(outer, inner);
	std::thread(take, outer, inner).join();
}

FN void on_heap(bool reversed, bool both)
{
	auto pair = std::make_unique<Pair>();
	std::printf("%p\n", static_cast<void *>(pair.get()));
	use(pair.get(), reversed);
	if (both)
		use(pair.get(), !reversed);
}

FN void on_stack(bool reversed, bool both)
{
	Pair pair;
	std::printf("%p\n", static_cast<void *>(&pair));
	use(&pair, reversed);
	if (both)
		use(&pair, !reversed);
}

FN void in_private(bool reversed, bool)
{
	Pair pair;
	std::printf("%p\n", static_cast<void *>(&pair));
	take(reversed ? &pair.b : &pair.a, reversed ? &pair.a : &pair.b);
}

int main(int, char **argv)
{
	std::string mode = argv[1];
	bool same = mode.rfind("same-", 0) == 0;
	auto run = mode == "private" ? in_private : mode.find("heap") != mode.npos ? on_heap : on_stack;
	for (volatile int round = 0; round < 4; round = round + 1)
		run(round % 2, same);
	return 0;
}
