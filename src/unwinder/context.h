// What a personality routine may ask of a frame. The context may be libgcc's.
#pragma once

#include "unwinder/abi.h"

EXPORT uint64_t _Unwind_GetGR(struct context *context, int number);
EXPORT void _Unwind_SetGR(struct context *context, int number, uint64_t value);
EXPORT uint64_t _Unwind_GetIP(struct context *context);
EXPORT uint64_t _Unwind_GetIPInfo(struct context *context, int *is_interrupted);
EXPORT void _Unwind_SetIP(struct context *context, uint64_t pc);
// Despite the name, it is the frame's stack pointer.
EXPORT uint64_t _Unwind_GetCFA(struct context *context);
EXPORT uint64_t _Unwind_GetLanguageSpecificData(struct context *context);
EXPORT uint64_t _Unwind_GetRegionStart(struct context *context);
EXPORT uint64_t _Unwind_GetDataRelBase(struct context *context);
EXPORT uint64_t _Unwind_GetTextRelBase(struct context *context);
