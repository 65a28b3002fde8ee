#include "control/attach.h"

#include <errno.h>

#include "control/injection.h"
#include "control/introductions.h"
#include "control/loads.h"
#include "control/patching.h"
#include "target/generated.h"
#include "target/withdraw.h"

static struct error *check_not_traced(struct process *process)
{
	struct agent_link earlier;
	TRY(maps_read(&process->maps, process->remote.maps_fd));
	TRY(agent_link_find(&earlier, &process->remote, &process->maps));
	if (!earlier.start)
		return NULL;
	if (agent_link_has_recorder(&earlier, &process->remote))
		return error_create("another weft is recording it; stop that one first");
	return error_create("it still has the probes of a weft that was killed; run 'weft detach %d' first",
			    process->pid);
}

static struct error *check_stopped(struct process *process, const struct freeze *freeze)
{
	VEC_EACH(thread, &freeze->threads)
		if (!process->session->options->trust_seccomp)
			TRY(seccomp_judge_existing(thread->tid, &process->seccomp));
	return process_check(process, freeze);
}

// Patches would reach the other process too, whose threads have no areas. A vfork's child is gone once its parent
// stops.
static struct error *check_memory_is_own(const struct process *process, pid_t tid)
{
	AUTO_VEC index_vec sharers = {0};
	if (error_discard(procfs_memory_sharers(process->pid, tid, &sharers)) || !sharers.count)
		return NULL;
	return error_create(
		"it shares its memory with process %u, which probes would harm; start the program under weft instead",
		sharers.items[0]);
}

struct attaching {
	struct process *process;
	bool may_share_memory;
	index_vec *children; // gets those that it has as it becomes traced; or NULL
	uint64_t *paused_ns;
	struct error *(*step)(struct attaching *attaching, struct freeze *freeze);
};

static struct error *map_memory(struct attaching *attaching, struct freeze *freeze)
{
	pid_t tid = freeze->threads.items[0].tid;
	TRY(check_stopped(attaching->process, freeze));
	if (attaching->may_share_memory)
		TRY(check_memory_is_own(attaching->process, tid));
	introductions_prepare(attaching->process, freeze);
	return process_prepare(attaching->process, tid);
}

static struct error *switch_code(struct attaching *attaching, struct freeze *freeze)
{
	struct process *process = attaching->process;
	TRY(check_stopped(process, freeze));
	// Any later child is followed from its birth.
	if (attaching->children)
		TRY(procfs_children(process->pid, attaching->children));
	TRY(loads_plan(process, freeze->threads.items[0].tid, false));
	TRY(process_activate(process, freeze));
	return introductions_make(process, freeze);
}

static struct error *undo(struct attaching *attaching, struct freeze *freeze)
{
	process_undo(attaching->process, freeze);
	return NULL;
}

static struct error *take_step(void *context, struct freeze *freeze)
{
	struct attaching *attaching = context;
	struct error *error = attaching->step(attaching, freeze);
	if (error)
		process_undo(attaching->process, freeze);
	return error;
}

static struct error *pause_for(struct attaching *attaching, struct error *(*step)(struct attaching *, struct freeze *))
{
	struct freeze freeze = {
		.pid = attaching->process->pid, .context = attaching, .patience_ns = FREEZE_USUAL_PATIENCE_NS};
	attaching->step = step;
	struct error *error = freeze_run(&freeze, take_step);
	attaching->process->session->expenses.paused_ns += freeze.paused_ns;
	*attaching->paused_ns = MAX(*attaching->paused_ns, freeze.paused_ns);
	return error;
}

static struct error *fill_memory(struct process *process, pid_t tid)
{
	TRY(process_connect(process, tid));
	return loads_fill(process);
}

static void survey(struct process *process, bool traced)
{
	FEATURES_WITH(i, control, survey)
		FEATURES[i]->control->survey(process, traced);
}

// The process stops twice, briefly. Planning and writing, which take far longer, are done while it runs.
static struct error *attach(struct attaching *attaching, pid_t tid)
{
	struct process *process = attaching->process;
	TRY(check_not_traced(process));
	TRY(generated_check_all(&process->remote, &process->maps));
	// The search is too slow to make in the pause without cause.
	attaching->may_share_memory = error_discard(check_memory_is_own(process, tid));
	LOCK_SCOPE(&process->session->catalog.lock);
	TRY(loads_plan(process, tid, false));
	// Had it been followed, weft would have left it as it did that.
	if (process->is_latecomer && loads_have_writable_code(process))
		return error_create("it has made its own code writable");
	TRY(pause_for(attaching, map_memory));
	struct error *error = fill_memory(process, tid);
	if (error) {
		error_discard(pause_for(attaching, undo));
		return error;
	}
	// A task may end before the later look, or begin after the earlier one.
	survey(process, false);
	TRY(pause_for(attaching, switch_code));
	survey(process, true);
	return NULL;
}

static struct error *attach_one(struct session *session, pid_t pid, index_vec *children, struct attachment *attachment)
{
	pid_t tid = 0;
	struct attaching attaching = {.children = children, .paused_ns = &attachment->paused_ns};
	TRY(procfs_find_live_thread(pid, &tid));
	// It may be the successor of one that was killed. Any failure shows again below.
	if (session->options->is_vigil)
		error_discard(record_detach(pid, &(uint64_t){0}));
	TRY(tracee_explain_refusal(pid, process_create(session, pid, tid, false, &attaching.process)));
	attaching.process->attached = true;
	TRY(process_hand_over(attaching.process, attach(&attaching, tid)));
	attachment->process_count++;
	return NULL;
}

struct error *attach_late(struct session *session, pid_t pid)
{
	pid_t tid = 0;
	uint64_t paused_ns = 0;
	struct attaching attaching = {.paused_ns = &paused_ns};
	bool may_wait = session->options->command && !session->options->is_vigil;
	TRY(procfs_find_live_thread(pid, &tid));
	TRY(tracee_explain_refusal(pid, process_create(session, pid, tid, may_wait, &attaching.process)));
	attaching.process->attached = attaching.process->is_latecomer = true;
	return process_hand_over(attaching.process, attach(&attaching, tid));
}

static struct error *find_agent(pid_t pid, struct remote *remote, struct agent_link *agent)
{
	pid_t tid = 0;
	AUTO(maps_deinit) struct maps maps = {0};
	TRY(procfs_find_live_thread(pid, &tid));
	TRY(tracee_explain_refusal(pid, remote_init(remote, pid, tid)));
	TRY(maps_read(&maps, remote->maps_fd));
	return agent_link_find(agent, remote, &maps);
}

struct error *attach_restore_orphan(pid_t pid, struct orphan_fate *fate)
{
	AUTO(remote_deinit) struct remote remote = {pid, -1, -1, -1};
	struct agent_link agent;
	TRY(find_agent(pid, &remote, &agent));
	return agent.start ? withdraw_orphan(&remote, agent, fate) : NULL;
}

static bool is_running(pid_t pid)
{
	pid_t tid;
	return !error_discard(procfs_find_live_thread(pid, &tid));
}

// A descendant that cannot be traced is named, and the others are traced all the same.
static void attach_descendant(struct session *session, pid_t pid, index_vec *children, struct attachment *attachment)
{
	enum {
		TRIES = 3
	};
	struct error *error = attach_one(session, pid, children, attachment);
	// An exec takes away the memory that weft was preparing, as the process's end would.
	for (int tries = 1; error && error->errno_value == ESRCH && tries < TRIES; tries++) {
		error_destroy(error);
		error = attach_one(session, pid, children, attachment);
	}
	if (error && is_running(pid)) {
		AUTO_FREE char *name = procfs_text(pid, "comm");
		AUTO_FREE char *consequence = must_format("%s (process %d) ran untraced", name, pid);
		session_report_gap(session, consequence, error_create("%s", error->message));
		error_discard(procfs_children(pid, children));
	}
	error_destroy(error);
}

static struct error *attach_these(struct session *session, const index_vec *pids, bool children,
				  struct attachment *attachment)
{
	AUTO(map_deinit) struct map seen = {0};
	AUTO_VEC index_vec descendants = {0};
	// A mistake in any of them is found before one is touched.
	VEC_EACH(pid, pids) {
		TRY(error_wrap(procfs_find_live_thread((pid_t)*pid, &(pid_t){0}), "cannot trace process %u", *pid));
		map_put(&seen, *pid, 0);
	}
	VEC_EACH(pid, pids)
		TRY(error_wrap(attach_one(session, (pid_t)*pid, children ? &descendants : NULL, attachment),
			       "cannot trace process %u", *pid));
	for (size_t i = 0; i < descendants.count; i++) {
		uint32_t pid = descendants.items[i];
		if (map_get(&seen, pid) != NO_INDEX)
			continue;
		map_put(&seen, pid, 0);
		attach_descendant(session, (pid_t)pid, &descendants, attachment);
	}
	return NULL;
}

struct error *attach_all(struct session *session, struct attachment *attachment)
{
	return attach_these(session, &session->options->pids, session->options->children, attachment);
}

struct error *attach_with_descendants(struct session *session, pid_t pid)
{
	return attach_these(session, &(index_vec){.items = &(uint32_t){(uint32_t)pid}, .count = 1}, true,
			    &(struct attachment){0});
}

struct error *record_detach(pid_t pid, uint64_t *paused_ns)
{
	AUTO(remote_deinit) struct remote remote = {pid, -1, -1, -1};
	struct agent_link agent;
	TRY(find_agent(pid, &remote, &agent));
	if (!agent.start)
		return error_create("it has no weft probes, so there is nothing to undo");
	if (agent_link_has_recorder(&agent, &remote))
		return error_create(
			"a weft is still recording it; interrupt that one, and it will restore the process");
	return withdraw(&(struct withdrawal){.remote = &remote, .agent = &agent}, paused_ns);
}
