// Arguments and results ride on entries and exits, so only static probes need a point of their own.
#pragma once

#include "features/table.h"
#include "protocol/points.h"

enum value_point {
	POINT_STATIC_PROBE = FIRST_POINT_OF(FEATURE_VALUES), // the argument is its number
};

#define MAX_STATIC_PROBES (1U << POINT_ARGUMENT_BITS)
