// The order in which the pages of a function can lose their patches. They get them back in the opposite one.
//
// Weft may be killed between any two pages, and what is left must still run.
#pragma once

#include "code/binary.h"
#include "layout/layout.h"

// The first two are flags.
enum page_order {
	PAGES_UPWARDS = 1,
	PAGES_DOWNWARDS = 2,
	PAGES_IN_ANY_ORDER = PAGES_UPWARDS | PAGES_DOWNWARDS,
	PAGES_IN_NO_ORDER = 0,
};

enum page_order layout_page_order(const struct layout *layout, const struct binary *binary, uint32_t function);
