// Destructors and catch blocks call functions while frames are being unwound.
#include <stdexcept>
#include <stdio.h>
#define FN extern "C" __attribute__((noinline, noipa))

volatile long sum;
FN void release(int id) noexcept
{
	sum += id;
}
struct Guard {
	int id;
	__attribute__((always_inline)) ~Guard()
	{
		release(id);
		sum++;
	}
};
FN void thrower(int i)
{
	Guard g{1};
	if (i % 3 == 0)
		throw std::runtime_error("bad");
	sum++;
}
FN void plain(int i)
{
	thrower(i);
	sum++;
}
FN void noted()
{
	sum += 10;
}
FN void relay(int i)
{
	Guard g{2};
	try {
		plain(i);
	} catch (...) {
		noted();
		throw;
	}
}
FN void handled()
{
	sum += 100;
}
FN void attempt(int i)
{
	try {
		relay(i);
	} catch (const std::exception &) {
		handled();
	}
	sum++;
}
FN void finished()
{
	sum += 5;
}
int main()
{
	for (int i = 0; i < 300; i++) {
		attempt(i);
		finished();
	}
	printf("%ld\n", sum);
}
