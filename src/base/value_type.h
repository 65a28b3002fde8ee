// How a captured value is to be read. Traces hold these numbers, so they are permanent.
#pragma once

enum value_type {
	VALUE_UNKNOWN = 0,
	VALUE_SIGNED = 1,
	VALUE_UNSIGNED = 2,
	VALUE_POINTER = 3,
	VALUE_BOOL = 4,
	VALUE_FLOAT = 5,
	VALUE_STRING = 6,
	VALUE_LENGTH = 7, // of a slice
	VALUE_HEX = 8,    // unsigned, and shown that way to people
	VALUE_TYPE_COUNT,
};
