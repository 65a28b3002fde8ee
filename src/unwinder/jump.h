// weft_setjmp and weft_longjmp.
#pragma once

#include "unwinder/abi.h"

// It is behind an entry point of arch.h's.
int jump_save(void *target, const uint64_t *registers);
