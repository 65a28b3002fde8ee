// One traced process, from an exec or fork to the next exec or its end.
// Whoever creates it owns it until its server thread starts; from then on that thread does.
#pragma once

#include "control/load.h"
#include "control/quiet_loads.h"
#include "control/session.h"
#include "target/agent_link.h"
#include "target/freeze.h"
#include "target/seccomp.h"

enum server_state {
	SERVER_STARTING,
	SERVER_READY,
	SERVER_RELEASED,
	SERVER_ABANDONED,
	SERVER_FINISHED
};

struct process {
	struct session *session;
	pid_t pid;
	int pid_fd;
	struct remote remote;
	struct agent_link agent;
	int pool_fd; // until there is a reader
	struct pool_reader *pool;
	VEC(struct load *) loads;
	struct link_graph links; // between those; empty from any change of them until it is needed
	struct quiet_loads quiet;
	struct cpu_meter cpu; // from when it is connected
	struct maps maps;
	uint64_t code_room;
	uint64_t loader_state; // the address of r_debug.r_state, or 0
	struct seccomp_verdict seccomp;
	index_vec sharers;         // the children that it has started to run alongside it, in its own memory
	struct map syscall_by_tid; // while weft attaches: what its threads slept in at the first pause
	bool may_wait;
	bool attached;     // it was running already, and was not followed from its parent
	bool is_latecomer; // that was because of the budget, which had left it alone
	bool is_command;
	bool was_replaced;                    // by an exec
	char *program;                        // the name of what it runs; NULL unless the session has a family
	uint64_t prepaid_ns;                  // for the request that is being served
	bool loads_complete;                  // the program itself has been seen to, and not only its loader
	bool loader_is_busy;                  // a library may be gone, and its addresses another's
	uint32_t generation;                  // of the budget's decisions, that it has had
	uint64_t retry_ns, retry_interval_ns; // after a change of its probes has failed

	pthread_t server;
	bool has_server;
	_Atomic uint32_t server_state;
	atomic_bool ended;      // set by the main thread
	atomic_bool must_leave; // likewise
};

// `tid` is any live thread.
struct error *process_create(struct session *session, pid_t pid, pid_t tid, bool may_wait, struct process **out);
// Joins the server thread.
void process_destroy(struct process *process);

// Takes from the credit what the present request is expected to cost, before another process counts on it.
void process_prepay(struct process *process, uint64_t price_ns);

// The name of a system call that probes need and the process's seccomp filter forbids, or NULL.
const char *process_forbidden_call(const struct process *process);
// Tells the agent which of the system calls that it can do without are safe, by the filters so far.
void process_allow_optional_calls(const struct process *process);
enum probe_style process_probe_style(const struct process *process);
struct image_spec process_image_spec(const struct process *process, const struct load *load,
				     const struct probe_set *set);
// Tells the drain where the filled loads are. `sets` has one for each load, or is NULL for their live ones.
void process_publish_code(struct process *process, const struct probe_set *sets, bool some_has_gone);
