// Exceptions: a search for the handler, and then the cleanups on the way to it. A forced unwinding has only the second.
#pragma once

#include "unwinder/abi.h"

// These are behind entry points of arch.h's, and return only if they fail.
enum reason phases_raise(struct exception *exception, const uint64_t *registers);
enum reason phases_force(struct exception *exception, stop_function *stop, void *argument, const uint64_t *registers);
_Noreturn void phases_resume(struct exception *exception, const uint64_t *registers);
enum reason phases_rethrow(struct exception *exception, const uint64_t *registers);

EXPORT void _Unwind_DeleteException(struct exception *exception);
