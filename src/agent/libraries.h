// Decides when the recorder must hear that the loader has changed its list. Under a budget, a library that the recorder
// knows to be harmless may come and go unannounced.
#pragma once

#include "agent/system.h"

// The thread is about to map code from this descriptor.
void libraries_see_code(int fd);
// It is about to unmap memory, which may hold code that has probes.
void libraries_see_unmapping(struct agent_thread *thread, bool has_probes);
// It is in the function that the loader calls for debuggers.
void libraries_see_loader(struct agent_thread *thread);
