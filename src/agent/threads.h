// Gives every new thread and process an area of its own before it runs a probe.
#pragma once

#include "agent/system.h"

// Returns an area for the child that `thread` is about to create, or NULL when memory has run out.
struct agent_thread *threads_prepare_child(struct agent_thread *thread, uint64_t clone_flags);
void threads_child_created(struct agent_thread *thread, struct agent_thread *child, bool succeeded);
void threads_begin_child(struct agent_thread *thread);
// Returns whether the exiting thread should release its own area.
bool threads_finish(struct agent_thread *thread);
