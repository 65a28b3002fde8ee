// One traced process, from an exec or fork to the next exec or its end.
// Whoever creates it owns it until its server thread starts; from then on that thread does.
#pragma once

#include "control/session.h"
#include "features/sched/settings.h"
#include "features/values/settings.h"
#include "probes/image.h"
#include "target/agent_link.h"
#include "target/freeze.h"
#include "target/seccomp.h"
#include "target/text.h"

// A module in a process.
struct load {
	struct module *module;
	uint64_t bias;
	struct stub_area_entry area; // its `size` is 0 if the module needs no probes
	uint32_t slot;               // in the agent's table
	struct bitmap coverage;
	enum {
		LOAD_FOUND,
		LOAD_PLANNED,
		LOAD_RESERVED,
		LOAD_FILLED,
		LOAD_PATCHED
	} stage;
	struct staging staging;
	bool moved;         // the program copied its code to other memory, at the same address, before weft came
	uint8_t go_runtime; // its number among the process's, plus one; or 0
	struct image image; // once patched, only its patches are kept, and only if the code has foreign changes
	struct image_place *places; // NULL unless functions may be demoted
	size_t revisions;           // how many of the plan's it has had
};

static inline struct placement load_placement(const struct load *load)
{
	return (struct placement){load->module->binary, load->bias};
}

struct process {
	struct session *session;
	pid_t pid;
	int pid_fd;
	struct remote remote;
	struct agent_link agent;
	int pool_fd; // until there is a reader
	struct pool_reader *pool;
	VEC(struct load *) loads;
	struct maps maps;
	uint64_t code_room;
	uint64_t loader_state; // the address of r_debug.r_state, or 0
	struct seccomp_verdict seccomp;
	index_vec sharers; // the children that it has started to run alongside it, in its own memory
	bool may_wait;
	bool attached;                        // it was running already, and was not followed from its parent
	bool loads_complete;                  // the program itself has been seen to, and not only its loader
	bool loader_is_busy;                  // a library may be gone, and its addresses another's
	uint32_t generation;                  // of the budget's decisions, that it has had
	uint64_t retry_ns, retry_interval_ns; // after a demotion has failed

	pthread_t server;
	bool has_server;
	_Atomic uint32_t server_state;
	atomic_bool ended;      // set by the main thread
	atomic_bool must_leave; // likewise
};

// The name of a system call that probes need and the process's seccomp filter forbids, or NULL.
static inline const char *process_forbidden_call(const struct process *process)
{
	const struct seccomp_verdict *verdict = &process->seccomp;
	const struct selection *selection = &process->session->options->selection;
	if (verdict->needed_always)
		return verdict->needed_always;
	if (sched_settings(selection)->enabled && verdict->needed_for_sleeps)
		return verdict->needed_for_sleeps;
	return value_settings(selection)->arguments.count || value_settings(selection)->static_probes.count
		       ? verdict->needed_for_values
		       : NULL;
}

enum server_state {
	SERVER_STARTING,
	SERVER_READY,
	SERVER_RELEASED,
	SERVER_ABANDONED,
	SERVER_FINISHED
};

// `tid` is any live thread.
struct error *process_create(struct session *session, pid_t pid, pid_t tid, bool may_wait, struct process **out);
// Joins the server thread.
void process_destroy(struct process *process);

// Each of these starts tracing a process, and gives it to the session.
// The tracee is stopped just after exec, and runs on afterwards, traced or not. `before` is NULL for the command,
// which is killed if it cannot be traced.
struct error *process_follow_exec(struct session *session, pid_t pid, const struct process *before);
// The tracee is stopped at birth, with its parent's probes. It too runs on.
struct error *process_follow_fork(const struct process *parent, pid_t pid);

// Their steps, in order. To prepare and activate, the catalog's lock is held and the loads are planned.
// Refuses a process that probes would harm.
struct error *process_check(const struct process *process, const struct freeze *freeze);
// Maps the agent, the pool and room for stubs, through a stopped thread. The process does not yet depend on them.
struct error *process_prepare(struct process *process, pid_t tid);
// Starts the recorder's side. The process need not be stopped.
struct error *process_connect(struct process *process, pid_t tid);
struct error *process_activate(struct process *process, struct freeze *freeze);
// After a failed step, puts the process back as it was.
void process_undo(struct process *process, struct freeze *freeze);
// Gives the process to its server thread and the session or, given an error, destroys it and returns that.
// It must be no thread's tracee by then, since the server may need to seize it at once.
struct error *process_hand_over(struct process *process, struct error *error);

// loads.c and patching.c. The catalog's lock is held from planning to applying.
// Brings the list of loads up to date, and plans the new ones. Fails if one of them makes tracing unsafe.
struct error *loads_plan(struct process *process, pid_t tid, bool only_loader);
// Three stages take the new loads from there. Maps memory for them, and removes the stubs of vanished ones.
struct error *loads_reserve(struct process *process, struct caller *caller);
// Writes to that memory. The process may run meanwhile.
struct error *loads_fill(struct process *process);
// Instead of that, forgets the loads that have been reserved, so that they are found again.
struct error *loads_unreserve(struct process *process, struct caller *caller);
// Switches to the patched code. With `freeze`, the caller is a borrowed thread; without, no thread is in that code.
struct error *loads_commit(struct process *process, struct caller *caller, struct freeze *freeze);
// All three.
struct error *loads_apply(struct process *process, struct caller *caller, struct freeze *freeze);
// After a failure, unmaps what only the recorder knows of.
void loads_abandon(struct process *process, struct caller *caller);
struct image_spec load_image_spec(const struct process *process, const struct load *load);
// According to the map as it was last read.
bool load_is_mapped(const struct process *process, const struct load *load);
// Likewise: whether the range touches the code of a module that has probes.
bool loads_have_code_in(const struct process *process, uint64_t start, uint64_t size);
// As `unpatch` in a struct withdrawal, whose context is the process.
struct error *loads_unpatch(void *context, uint64_t code_start, bool moved, bool *done);
// NULL if there is none.
const struct load *loads_go_runtime(const struct process *process);
void loads_inherit(struct process *child, const struct process *parent);
void load_destroy(struct load *load);

// demote.c: on the server thread. Brings its probes in line with the budget, if it is behind.
struct error *process_demote(struct process *process);

// go_census.c: writes the process's goroutines to the trace; with their states if it is `traced` by now. The catalog's
// lock is held.
void go_take_census(struct process *process, bool traced);

// server.c
// Returns once the agent can see that it has a recorder. Requests are served only after server_release().
struct error *server_start(struct process *process);
void server_release(struct process *process, bool keep);
// Asks the server to look at `ended` and `must_leave`.
void server_nudge(struct process *process);
// Lets the requesting thread go on.
void server_answer(struct process *process, uint64_t answer);

// follow.c: on the server thread, for a request from thread `tid` of process `pid`.
void follow_spawn(struct process *process, pid_t pid, pid_t tid, uint64_t clone_flags);
// Once the process has ended or run another program, names the children that go on in its memory.
void follow_abandon_sharers(struct process *process);
// Returns whether the exec happened.
bool follow_exec(struct process *process, pid_t pid, pid_t tid, int folder_fd, uint64_t path_address);
