// The agent inside a process, seen from outside: putting it there, and keeping its tables.
#pragma once

#include "protocol/state.h"
#include "target/remote.h"

struct agent_link {
	struct agent_header header;
	uint64_t start;
	uint64_t pool, pool_size;
	bool rooted;
};

#define AGENT_FIELD(link, field) ((link)->start + (link)->header.state + offsetof(struct agent_state, field))

// Maps the agent. On failure, what was mapped is gone again.
struct error *agent_link_install(struct agent_link *link, const struct remote *remote, struct caller *caller,
				 struct agent_settings settings);
// Gives the process a new pool, in place of any that it inherited. `tid` is the caller's. `*fd` is ours to close.
struct error *agent_link_share_pool(struct agent_link *link, const struct remote *remote, struct caller *caller,
				    pid_t tid, int *fd);
// Gives back the address space past `size`, which holds no block in use.
struct error *agent_link_shrink_pool(struct agent_link *link, const struct remote *remote, struct caller *caller,
				     uint64_t size);

static inline uint64_t pool_size_under(uint64_t address_space_limit)
{
	return MAX(align_down(address_space_limit / POOL_SHARE_OF_LIMIT, BLOCK_SIZE),
		   (uint64_t)POOL_MIN_BLOCKS * BLOCK_SIZE);
}

// Creates areas for `count` threads, PROBE_AREA_SIZE apart.
struct error *agent_link_add_threads(const struct agent_link *link, const struct remote *remote, struct caller *caller,
				     size_t count, uint64_t *first);
// Has the agent block every signal but those that the stopped process ignores, or all if it may not defer any.
struct error *agent_link_choose_blocked(const struct agent_link *link, const struct remote *remote, pid_t tid,
					bool may_defer);
// Puts the agent in front of the handlers that a running process has, or takes it away again.
struct error *agent_link_swap_handlers(const struct agent_link *link, const struct remote *remote,
				       struct caller *caller, pid_t tid, bool adopt);
// Fills or, with NULL, empties a place in the table of stub areas.
struct error *agent_link_set_area(const struct agent_link *link, const struct remote *remote, uint32_t slot,
				  const struct stub_area_entry *entry);
// Finds an agent that some recorder left in the process. `link->start` is 0 if there is none.
struct error *agent_link_find(struct agent_link *link, const struct remote *remote, const struct maps *maps);
// Unmaps the pool, and unless `keep_code` the agent and its threads' areas too.
struct error *agent_link_unmap(const struct agent_link *link, const struct remote *remote, struct caller *caller,
			       bool keep_code);
// Whether some agent, perhaps one that has been retired, made the area at this address.
bool agent_link_is_thread_area(const struct remote *remote, uint64_t address);
struct agent_glimpse {
	bool is_there;
	uint32_t pleas; // that have had no answer
};

// Looks for an agent at `start` in a process that runs, and reads nothing else.
struct agent_glimpse agent_link_peek(pid_t pid, uint64_t start);
// Whether a recorder is still reading the pool.
bool agent_link_has_recorder(const struct agent_link *link, const struct remote *remote);
