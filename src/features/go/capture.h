// Turns a Go runtime's points into a trace's events.
//
// A goroutine's stack moves, and its calls continue on the thread's system stack, in C or in the runtime. So from
// here on stack pointers are shifted, to look as if each goroutine had one stack that stays where it is.
#pragma once

#include "capture/hooks.h"

extern const struct capture_hooks go_capture_hooks;
