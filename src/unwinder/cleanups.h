// The personality routine of C, which has cleanups but no handlers.
#pragma once

#include "unwinder/abi.h"

EXPORT enum reason __gcc_personality_v0(int version, int actions, uint64_t kind, struct exception *exception,
					struct context *context);
