// Agent code: finds stub areas in the form that locate.h takes.
#pragma once

#include "arch/x86_64/protocol/locate.h"

// Finds the stub area that holds the address or, with `in_code`, that serves the code at it.
bool gate_find_area(uint64_t address, bool in_code, struct area_view *view);
