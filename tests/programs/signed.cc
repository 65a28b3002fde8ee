// With -fsanitize=function, clang starts each function with a jump over eight bytes that describe its type.
#include <cstdio>

// They differ from one function to the next, and only some pass for instructions.
template <int copy> long choose(int kind, long value)
{
	switch (kind) {
	case 0:
		return value + 1;
	case 1:
		return value * 3;
	case 2:
		return value - 7;
	case 3:
		return value / 2;
	case 4:
		return -value;
	}
	return 0;
}

template <int copy> void call_all()
{
	long (*volatile indirect)(int, long) = choose<copy>;
	std::printf("%ld\n", indirect(copy % 5, copy));
	if constexpr (copy > 1)
		call_all<copy - 1>();
}

int main()
{
	call_all<32>();
}
