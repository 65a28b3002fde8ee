// Attaching to a running process, and restoring one that a killed recorder left behind.
#include "base/units.h"
#include "inject/withdraw.h"
#include "record/process.h"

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

static struct error *map_memory(struct process *process, struct freeze *freeze)
{
	TRY(check_stopped(process, freeze));
	return process_prepare(process, freeze->threads.items[0].tid);
}

static struct error *switch_code(struct process *process, struct freeze *freeze)
{
	TRY(check_stopped(process, freeze));
	TRY(loads_plan(process, freeze->threads.items[0].tid, false));
	return process_activate(process, freeze);
}

static struct error *pause_for(struct process *process, struct error *(*step)(struct process *, struct freeze *),
			       uint64_t *paused_ns)
{
	uint64_t start_ns = monotonic_ns();
	struct freeze freeze = {process->pid};
	struct error *error = freeze_begin(&freeze);
	if (!error && (error = step(process, &freeze)))
		process_undo(process, &freeze);
	freeze_end(&freeze);
	uint64_t pause_ns = monotonic_ns() - start_ns;
	*paused_ns = MAX(*paused_ns, pause_ns);
	return error;
}

static struct error *undo(struct process *process, struct freeze *freeze)
{
	process_undo(process, freeze);
	return NULL;
}

static struct error *fill_memory(struct process *process, pid_t tid)
{
	TRY(process_connect(process, tid));
	return loads_fill(process);
}

// The process stops twice, briefly. Planning and writing, which take far longer, are done while it runs.
static struct error *attach(struct process *process, pid_t tid, uint64_t *paused_ns)
{
	TRY(check_not_traced(process));
	LOCK_SCOPE(&process->session->catalog.lock);
	TRY(loads_plan(process, tid, false));
	TRY(pause_for(process, map_memory, paused_ns));
	struct error *error = fill_memory(process, tid);
	if (error) {
		error_discard(pause_for(process, undo, paused_ns));
		return error;
	}
	// A goroutine may end before the later look, or begin after the earlier one.
	go_take_census(process, false);
	TRY(pause_for(process, switch_code, paused_ns));
	go_take_census(process, true);
	return NULL;
}

// A main thread that has exited has no memory to show.
static struct error *find_live_thread(pid_t pid, pid_t *tid)
{
	uint64_t owner = procfs_status(pid, "Tgid", 10, 0);
	if (!owner)
		return error_create("there is no such process");
	if (owner != (uint64_t)pid)
		return error_create("that is a thread of process %d; give the process's id", (int)owner);
	if (pid == getpid())
		return error_create("that is weft itself");
	AUTO_VEC index_vec tids = {0};
	TRY(procfs_threads(pid, &tids));
	VEC_EACH(candidate, &tids)
		if (!procfs_has_ended(*tid = (pid_t)*candidate))
			return NULL;
	return error_create("it has ended");
}

struct error *process_attach(struct session *session, pid_t pid, uint64_t *paused_ns)
{
	pid_t tid = 0;
	struct process *process;
	TRY(find_live_thread(pid, &tid));
	TRY(tracee_explain_refusal(pid, process_create(session, pid, tid, false, &process)));
	return process_hand_over(process, attach(process, tid, paused_ns));
}

struct error *record_detach(pid_t pid, uint64_t *paused_ns)
{
	pid_t tid = 0;
	AUTO(remote_deinit) struct remote remote = {pid, -1, -1, -1};
	AUTO(maps_deinit) struct maps maps = {0};
	struct agent_link agent;
	TRY(find_live_thread(pid, &tid));
	TRY(tracee_explain_refusal(pid, remote_init(&remote, pid, tid)));
	TRY(maps_read(&maps, remote.maps_fd));
	TRY(agent_link_find(&agent, &remote, &maps));
	if (!agent.start)
		return error_create("it has no weft probes, so there is nothing to undo");
	if (agent_link_has_recorder(&agent, &remote))
		return error_create(
			"a weft is still recording it; interrupt that one, and it will restore the process");
	return withdraw(&(struct withdrawal){&remote, &agent}, paused_ns);
}
