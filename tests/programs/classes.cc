// Parameters whose places depend on how C++ passes the classes before them.
#include <string>

#include "common.h"

static volatile long sink;
static volatile int one = 1;

struct Empty {
};

struct Plain {
	Plain(long a, long b) : a(a), b(b)
	{
	}
	long a, b;
};

struct Owner {
	long a = 1, b = 2;
	~Owner()
	{
		sink = a;
	}
};

enum class Mode : unsigned char {
	Read = 1,
	Write = 200
};

struct Cart {
	FN int add(Empty, Plain plain, int count, Owner owner, const int &price, Mode mode)
	{
		total += plain.a + plain.b + owner.b + price + (int)mode;
		return count * 2;
	}
	long total = 0;
};

FN Owner make(int seed)
{
	Owner owner;
	owner.a = seed;
	return owner;
}

template <typename... Types> FN long fold(Types... values)
{
	return (values + ...);
}

int main()
{
	Cart cart;
	long sum = cart.add({}, {one, 2}, 3 * one, make(4 * one), +one, Mode(200 * one));
	printf("%ld\n", sum + fold(5 * one, 6L * one) + cart.total);
}
