// Facts about the processor that code outside arch/ needs.
#pragma once

#if defined(__x86_64__)
#include "arch/x86_64/machine.h"
#include "arch/x86_64/probe_state.h"
#else
#error "weft supports only x86-64"
#endif
