// Attaches to the processes that the options find as the recording goes on, such as a service that has been restarted.
// Only the main thread calls these.
#pragma once

#include "control/session.h"

// It starts zeroed.
struct newcomers {
	struct map tried; // by number, the low half of a birth
	uint64_t looked_ns, look_cost_ns;
};

void newcomers_deinit(struct newcomers *newcomers);
// Does nothing if the last look was too lately. `traced` are the processes of the session.
void newcomers_attach(struct newcomers *newcomers, struct session *session, const index_vec *traced);
