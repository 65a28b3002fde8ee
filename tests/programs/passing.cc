// Each function takes a parameter that is passed in some unusual way, or returns such a result. Then come the same
// numbers, in registers of both kinds and on the stack, which are found only if the first was placed rightly.
#include <stdexcept>
#include <string>
#include <utility>

#include "common.h"

static volatile double sink;
static volatile int one = 1;

struct Box {
	int value;
	int get();
};
struct Empty {
};
struct Bits {
	unsigned low : 3, high : 29;
	float real;
};
struct __attribute__((packed)) Straddling {
	char first[7];
	unsigned bits : 20;
};
struct __attribute__((packed)) Packed {
	char first;
	long double second;
};
struct Aligned {
	alignas(32) char first;
};
struct Extended {
	long double real;
};
struct Mixed {
	double real;
	int whole;
};
union Crowded {
	char a[16], b[16], c[16];
	double real;
};
typedef char Vector4 __attribute__((vector_size(4)));
typedef float Vector8 __attribute__((vector_size(8)));
typedef float Vector16 __attribute__((vector_size(16)));
typedef float Vector32 __attribute__((vector_size(32)));
union Overlaid {
	Vector16 vector;
	long whole;
};
struct Destroyed {
	long a, b;
	~Destroyed()
	{
		sink = 0;
	}
};
struct Pinned {
	Pinned() = default;
	Pinned(const Pinned &) = delete;
	long a, b;
};
struct Moved {
	Moved() = default;
	Moved(const Moved &) = delete;
	Moved(Moved &&) = default;
	long a, b;
};
struct Large {
	long words[5];
};
typedef int Box::*Member;
typedef int (Box::*Method)();
typedef _Complex float ComplexFloat;
typedef _Complex double ComplexDouble;
typedef _Complex long double ComplexLong;
typedef _Complex int ComplexInt;
typedef __int128 Huge;
typedef long double LongDouble;
typedef __float128 Quad;
typedef decltype(nullptr) Null;
typedef std::string String;

// clang-format off
#define TYPES(X) \
	X(Member) X(Method) X(Empty) X(Bits) X(Straddling) X(Packed) X(Aligned) X(Extended) X(Mixed) X(Crowded) \
	X(Vector4) X(Vector8) X(Vector16) X(Vector32) X(Overlaid) X(Destroyed) X(Pinned) X(Moved) X(Large) \
	X(ComplexFloat) X(ComplexDouble) X(ComplexLong) X(ComplexInt) X(Huge) X(LongDouble) X(Quad) X(Null) X(String)
// clang-format on

#define PARAMETERS int a, double b, long c, long d, long e, long f, long g, long h
#define ARGUMENTS 1 * one, 2.5 * one, 3 * one, 4 * one, 5 * one, 6 * one, 7 * one, 8 * one
#define USE() (sink = a + b + c + d + e + f + g + h)

#define DEFINE(Type)                                                                                                   \
	FN int after_##Type(Type first, PARAMETERS)                                                                    \
	{                                                                                                              \
		__asm__ volatile("" : : "r"(&first) : "memory");                                                       \
		USE();                                                                                                 \
		return a + 8;                                                                                          \
	}                                                                                                              \
	FN Type gives_##Type(PARAMETERS)                                                                               \
	{                                                                                                              \
		USE();                                                                                                 \
		return Type();                                                                                         \
	}
TYPES(DEFINE)

// A debug build keeps even a private function's convention.
static FN int private_after_class(Destroyed first, std::runtime_error declared, PARAMETERS)
{
	USE();
	return a + 8;
}

__attribute__((ms_abi)) FN int foreign(int a, double b, long c)
{
	sink = b + c;
	return a + 8;
}

struct Deduced {
	FN auto nothing(int a);
};

auto Deduced::nothing(int a)
{
	sink = a;
}

#define CALL(Type)                                                                                                     \
	sink = after_##Type(Type(), ARGUMENTS);                                                                        \
	gives_##Type(ARGUMENTS);

int main()
{
	TYPES(CALL)
	sink = private_after_class({}, std::runtime_error(""), ARGUMENTS);
	sink = foreign(one, 2.5 * one, 3 * one);
	Deduced().nothing(one);
}
