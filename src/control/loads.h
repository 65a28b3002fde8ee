// Keeps track of the modules in a process, and plans them as they appear.
#pragma once

#include "control/process.h"

// Brings the list of loads up to date, and plans the new ones. Fails if one of them makes tracing unsafe. The catalog's
// lock is held from here until they are patched.
struct error *loads_plan(struct process *process, pid_t tid, bool only_loader);

// According to the map as it was last read.
bool load_is_mapped(const struct process *process, const struct load *load);
// Likewise: whether the range touches the code of a module that has probes.
bool loads_have_code_in(const struct process *process, uint64_t start, uint64_t size);
// Likewise: whether the program can write to the code of any.
bool loads_have_writable_code(const struct process *process);
// Likewise: whether the process has the module's code somewhere that is not a load.
bool loads_lack(const struct process *process, const struct module *module);
// As `unpatch` in a struct withdrawal, whose context is the process.
struct error *loads_unpatch(void *context, uint64_t code_start, bool moved, bool *done);
