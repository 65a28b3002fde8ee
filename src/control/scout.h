// The thread that looks after the processes which were left alone to keep the budget. It attaches to those that last,
// and takes the probes out of a fork that has no more use for them.
//
// Only the main thread calls these, and only if the session has a family.
#pragma once

#include "control/session.h"

struct scout {
	struct session *session;
	pthread_t thread;
	bool is_running;
	_Atomic uint32_t bell;
	atomic_bool must_stop;

	pthread_mutex_t lock; // held for each round, so that a process is either alone or in the session
	size_t noted_modules; // how many the catalog had when the trace was last warned of them
};

struct error *scout_start(struct scout *scout, struct session *session);
// Whether some descendant is still alone. If not, any that the scout has attached to is in the session's list.
bool scout_has_work(struct scout *scout);
// From here on it attaches to nothing. A second time does nothing.
void scout_stop(struct scout *scout);
// Once every traced process has gone: restores the forks that are left, and tells the trace what it lacks.
void scout_finish(struct scout *scout);
