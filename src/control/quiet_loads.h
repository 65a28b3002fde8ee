// The recorder's side of the libraries that a process loads without a word, to keep the budget.
//
// Such a library may be running by the time that weft learns of it. So from then on, that file is patched in that
// process only during a pause. All of this is for the process's server thread.
#pragma once

#include "control/catalog.h"
#include "target/agent_link.h"

// One for each of the catalog's harmless files that the agent has been told of.
struct quiet_file {
	const struct module *module;
	uint32_t seen_loads; // of the agent's count
	bool was_quiet;
	bool is_due;       // it is being patched, in a pause
	uint64_t since_ns; // when it was last seen to be loaded; 0 once weft has looked whether it stayed
};

struct quiet_loads {
	VEC(struct quiet_file) files;
	bool is_pausing;
};

// For a forked child, whose agent counts afresh. `parent_counts` are the parent's agent's.
void quiet_loads_inherit(struct quiet_loads *quiet, const struct quiet_loads *parent,
			 const _Atomic uint32_t *parent_counts);
void quiet_loads_deinit(struct quiet_loads *quiet);

// Tells the agent of the catalog's new harmless files. The catalog's lock is held.
struct error *quiet_loads_offer(struct quiet_loads *quiet, const struct catalog *catalog, const struct remote *remote,
				const struct agent_link *agent, uint64_t loader_state);
// From here on the agent announces every library.
struct error *quiet_loads_forbid(const struct remote *remote, const struct agent_link *agent);
// Whether a load of the module that has just been found must be left as it is for now. Read the map before this.
bool quiet_loads_pass_over(struct quiet_loads *quiet, const _Atomic uint32_t *counts, const struct module *module);
