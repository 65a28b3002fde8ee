// Names the code that processes make at run time. A name may be written only long after its code has run, as late as
// at the process's end. So an address that has none yet becomes a place, which gets its function later.
#pragma once

#include "capture/sink.h"
#include "capture/stack_entry.h"

// `time_ns` is on CLOCK_MONOTONIC. `is_sampled` says that a sample was right there.
struct stack_entry jit_entry(struct sink *sink, uint32_t pid, uint64_t address, uint64_t time_ns, bool is_sampled);
// Names what can be named by now.
void jit_catch_up(struct sink *sink);
// The same for a process that has ended or run another program, which is then forgotten.
void jit_end_process(struct sink *sink, uint32_t pid);
// Likewise for all that are left. Says so if many samples have stayed without names.
void jit_finish(struct sink *sink);
void jit_deinit(struct jit *jit);
