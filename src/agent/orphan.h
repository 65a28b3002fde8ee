// A forked child that the recorder has not adopted. It has its parent's probes, but no pool and so no mailbox.
#pragma once

#include "agent/system.h"

// In the child, whose only thread is the caller's.
void orphan_begin(struct agent_thread *thread);
// In place of the request. If probes might not survive what the thread is about to do, it waits for the recorder to
// come by and take them out.
void orphan_plead(const struct agent_thread *thread, enum request request);
