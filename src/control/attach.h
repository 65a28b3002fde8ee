// Attaches to running processes, and restores one that a killed recorder left behind.
#pragma once

#include "control/session.h"
#include "target/withdraw.h"

// Those that the options name. After a failure, those that were attached to before it are still in the session.
struct error *attach_all(struct session *session, struct attachment *attachment);
// To one more, whatever the options name.
struct error *attach_with_descendants(struct session *session, pid_t pid);

// To a descendant that was left alone, and has no probes.
struct error *attach_late(struct session *session, pid_t pid);
// Takes out the probes that such a one was forked with, if it has any. Fails as withdraw_orphan() does.
struct error *attach_restore_orphan(pid_t pid, struct orphan_fate *fate);

struct error *record_detach(pid_t pid, uint64_t *paused_ns);
