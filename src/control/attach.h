// Attaches to running processes, and restores one that a killed recorder left behind.
#pragma once

#include "control/session.h"

// Those that the options name. After a failure, those that were attached to before it are still in the session.
struct error *attach_all(struct session *session, struct attachment *attachment);

struct error *record_detach(pid_t pid, uint64_t *paused_ns);
