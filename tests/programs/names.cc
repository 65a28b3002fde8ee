// C++ names: overloads, templates, operators, and one that is hostile to every output format.
#include <map>
#include <string>

#include "common.h"

namespace shop
{
struct Cart {
	int items[4];
	FN int operator[](int i)
	{
		return items[i & 3];
	}
	FN int operator*(int i)
	{
		return items[0] * i;
	}
	FN int add(int x)
	{
		return items[0] += x;
	}
	FN int add(const char *text)
	{
		return items[1] += *text;
	}
};

template <class T> FN size_t size_of(const T &value)
{
	return value.size();
}
} // namespace shop

extern "C" FN int hostile(int x)
{
	KEEP(x);
	return x + 1;
}

int main(int argc, char **argv)
{
	shop::Cart cart = {};
	std::map<std::string, int> prices = {{argv[0], 1}};
	printf("%d\n",
	       cart.add(argc) + cart.add("x") + cart[argc] * 0 + cart * argc + (int)shop::size_of(prices) + hostile(1));
}
