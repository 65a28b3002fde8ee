// How a process comes to be traced: at exec, by fork, or by attaching.
#include "record/process.h"

#include <signal.h>
#include <sys/syscall.h>

#include "base/units.h"
#include "inject/withdraw.h"

struct error *process_create(struct session *session, pid_t pid, pid_t tid, bool may_wait, struct process **out)
{
	struct process *process = NEW(struct process);
	*process = (struct process){
		session, pid, (int)syscall(SYS_pidfd_open, pid, 0), {pid, -1, -1, -1}, .may_wait = may_wait};
	struct error *error = process->pid_fd < 0 ? error_from_errno("cannot watch process %d", pid)
						  : remote_init(&process->remote, pid, tid);
	if (error)
		process_destroy(process);
	else
		*out = process;
	return error;
}

void process_destroy(struct process *process)
{
	if (process->has_server)
		pthread_join(process->server, NULL);
	if (process->pool) {
		LOCK_SCOPE(&process->session->drain.lock);
		drain_remove(&process->session->drain, process->pool, END_PROCESS);
	}
	pool_reader_destroy(process->pool);
	VEC_EACH(load, &process->loads)
		load_destroy(*load);
	VEC_FREE(&process->loads);
	maps_deinit(&process->maps);
	remote_deinit(&process->remote);
	auto_close(&process->pid_fd);
	free(process);
}

static struct error *connect_pool(struct process *process, struct borrowed_thread *thread)
{
	int fd;
	TRY(agent_link_share_pool(&process->agent, &process->remote, &thread->caller, thread->tid, &fd));
	TRY(pool_reader_create(fd, process->agent.pool_size, process->pid, process->may_wait, &process->pool));
	TRY(server_start(process));
	AUTO_FREE char *command = procfs_text(thread->tid, "cmdline");
	uint32_t parent = (uint32_t)procfs_status(process->pid, "PPid", 10, 0);
	struct drain *drain = &process->session->drain;
	LOCK_SCOPE(&drain->lock);
	process->pool->trace_process = trace_write_process(drain->sink.writer, (uint32_t)process->pid, parent, command);
	VEC_PUSH(&drain->readers, process->pool);
	return NULL;
}

// From here the process belongs to its server thread and to the session, or on failure to the caller again.
static struct error *hand_over(struct process *process, struct error *error)
{
	if (process->has_server)
		server_release(process, !error);
	if (!error)
		session_add_process(process->session, process);
	return error;
}

static struct error *check_seccomp(const struct process *process)
{
	const char *refused =
		process->seccomp.needed_always ? process->seccomp.needed_always : process->seccomp.needed_to_connect;
	return refused ? error_create("its seccomp filter forbids %s, which weft needs", refused) : NULL;
}

static struct error *check_threads(const struct freeze *freeze)
{
	VEC_EACH(thread, &freeze->threads) {
		if (!cpu_is_native(&thread->cpu))
			return error_create("it is a 32-bit program, and weft traces only " MACHINE_NAME " programs");
		if (cpu_thread_area(&thread->cpu))
			return error_create("it uses the register by which probes find their thread");
	}
	return NULL;
}

static struct error *give_thread_areas(struct process *process, struct borrowed_thread *borrowed, struct freeze *freeze)
{
	uint64_t area;
	TRY(agent_link_add_threads(&process->agent, &process->remote, &borrowed->caller, freeze->threads.count, &area));
	TRY(borrowed_thread_return(borrowed));
	VEC_EACH(thread, &freeze->threads) {
		cpu_set_thread_area(&thread->cpu, area);
		TRY(cpu_set(thread->tid, &thread->cpu));
		area += PROBE_AREA_SIZE;
	}
	return NULL;
}

static struct error *install(struct process *process, struct borrowed_thread *thread, struct freeze *freeze)
{
	struct agent_settings settings = {process->may_wait, process->session->kernel_clock};
	TRY(agent_link_install(&process->agent, &process->remote, &thread->caller, settings));
	TRY(connect_pool(process, thread));
	TRY(give_thread_areas(process, thread, freeze));
	TRY(agent_link_swap_handlers(&process->agent, &process->remote, &thread->caller, thread->tid, true));
	TRY(loads_apply(process, &thread->caller, freeze));
	return borrowed_thread_return(thread);
}

static struct error *inject(struct process *process, struct freeze *freeze, bool at_exec)
{
	pid_t tid = freeze->threads.items[0].tid;
	TRY(check_seccomp(process));
	TRY(check_threads(freeze));
	LOCK_SCOPE(&process->session->catalog.lock);
	TRY(loads_plan(process, tid, at_exec));
	TRY(borrowed_code_room(&process->remote, &process->maps, &process->code_room));
	struct borrowed_thread thread;
	borrowed_thread_init(&thread, &process->remote, tid, process->code_room);
	struct error *error = install(process, &thread, freeze);
	if (error) {
		error_discard(borrowed_thread_return(&thread));
		if (process->agent.start)
			error_discard(withdraw_frozen(&(struct withdrawal){&process->remote, &process->agent}, freeze));
	}
	return error;
}

struct error *process_inject(struct process *process, struct freeze *freeze, bool at_exec)
{
	return hand_over(process, inject(process, freeze, at_exec));
}

struct error *process_inherit(struct process *child, const struct process *parent)
{
	child->agent = parent->agent;
	child->code_room = parent->code_room;
	child->loader_state = parent->loader_state;
	child->loads_complete = parent->loads_complete;
	child->seccomp = parent->seccomp;
	TRY(check_seccomp(child));
	struct borrowed_thread thread;
	borrowed_thread_init(&thread, &child->remote, child->pid, child->code_room);
	struct error *error = connect_pool(child, &thread);
	if (!error) {
		loads_inherit(child, parent);
		error = remote_write(&child->remote, AGENT_FIELD(&child->agent, adopted), &(bool){true}, sizeof(bool));
	}
	// If this fails the child is dead, which its watcher will notice.
	error_discard(borrowed_thread_return(&thread));
	return hand_over(child, error);
}

struct error *process_follow_exec(struct session *session, pid_t pid, const struct process *before)
{
	AUTO(freeze_end) struct freeze freeze = {pid};
	VEC_PUSH(&freeze.threads, (struct frozen_thread){pid, .stopped = true});
	TRY(cpu_get(pid, &freeze.threads.items[0].cpu));
	struct process *process;
	TRY(process_create(session, pid, pid, before ? before->may_wait : true, &process));
	if (before)
		process->seccomp = before->seccomp;
	struct error *error = process_inject(process, &freeze, true);
	if (error)
		process_destroy(process);
	// The command that weft was asked to trace does not run at all if it cannot be traced.
	if (error && !before)
		kill(pid, SIGKILL);
	return error;
}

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

static struct error *attach(struct process *process, pid_t tid, uint64_t *paused_ns)
{
	TRY(check_not_traced(process));
	{
		// The slow part is done while the process still runs. Afterwards only what has changed is planned.
		LOCK_SCOPE(&process->session->catalog.lock);
		TRY(loads_plan(process, tid, false));
	}
	uint64_t start_ns = monotonic_ns();
	struct freeze freeze = {process->pid};
	struct error *error = freeze_begin(&freeze);
	for (size_t i = 0; i < freeze.threads.count && !error && !process->session->options->trust_seccomp; i++)
		error = seccomp_judge_existing(freeze.threads.items[i].tid, &process->seccomp);
	if (!error)
		error = process_inject(process, &freeze, false);
	freeze_end(&freeze);
	*paused_ns = monotonic_ns() - start_ns;
	return error;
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
	struct error *error = attach(process, tid, paused_ns);
	if (error)
		process_destroy(process);
	return error;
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
