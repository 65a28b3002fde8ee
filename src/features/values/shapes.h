// What the user's values at a probe mean.
#pragma once

#include "base/vec.h"
#include "features/values/format.h"

struct enumeration;

struct value_shape {
	char *name;                      // or NULL
	struct enumeration *enumeration; // likewise
	uint8_t type, size;              // enum value_type; bytes
	uint8_t word;                    // which of the probe's values it is
};

typedef VEC(struct value_shape) shape_vec;

static inline void shapes_deinit(shape_vec *shapes)
{
	VEC_EACH(shape, shapes)
		free(shape->name);
	VEC_FREE(shapes);
}
