// The main thread's part of a recording: waiting until it is over.
#pragma once

#include "control/session.h"

// `signal_fd` delivers the signals that end a recording. `command` is the process that weft started, or 0.
// At `deadline_ns`, on the kernel's clock, the processes are restored.
// Returns when no traced process is left, and every one has been destroyed.
void supervise(struct session *session, int signal_fd, pid_t command, uint64_t deadline_ns,
	       struct record_result *result);
