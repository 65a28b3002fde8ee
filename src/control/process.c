#include "control/process.h"

#include <sys/syscall.h>

struct error *process_create(struct session *session, pid_t pid, pid_t tid, bool may_wait, struct process **out)
{
	struct process *process = NEW(struct process);
	*process = (struct process){
		.session = session,
		.pid = pid,
		.pid_fd = (int)syscall(SYS_pidfd_open, pid, 0),
		.remote = {pid, -1, -1, -1},
		.pool_fd = -1,
		.may_wait = may_wait,
		.program = session->family ? procfs_text(pid, "comm") : NULL,
	};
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
	if (process->pool)
		capture_end_process(&process->session->drain, process->pool, END_PROCESS);
	pool_reader_destroy(process->pool);
	VEC_EACH(load, &process->loads)
		load_destroy(*load);
	VEC_FREE(&process->loads);
	link_graph_deinit(&process->links);
	VEC_FREE(&process->sharers);
	map_deinit(&process->syscall_by_tid);
	quiet_loads_deinit(&process->quiet);
	maps_deinit(&process->maps);
	remote_deinit(&process->remote);
	auto_close(&process->pid_fd);
	auto_close(&process->pool_fd);
	free(process->program);
	free(process);
}

void process_prepay(struct process *process, uint64_t price_ns)
{
	credit_spend(&process->session->credit, price_ns);
	process->prepaid_ns += price_ns;
}

const char *process_forbidden_call(const struct process *process)
{
	const struct seccomp_verdict *verdict = &process->seccomp;
	const struct recording_needs *needs = &process->session->needs;
	if (verdict->needed_always)
		return verdict->needed_always;
	if (needs->counts_sleeps && verdict->needed_for_sleeps)
		return verdict->needed_for_sleeps;
	return needs->reads_memory ? verdict->needed_for_values : NULL;
}

void process_allow_optional_calls(const struct process *process)
{
	struct pool_control *control = process->pool->control;
	const struct seccomp_verdict *verdict = &process->seccomp;
	bool knows_filters = !process->session->options->trust_seccomp;
	bool wants_files = process->session->needs.examines_files;
	atomic_store(&control->may_ask_names, knows_filters && !verdict->forbids_names);
	atomic_store(&control->may_defer_signals, knows_filters && !verdict->forbids_deferring);
	atomic_store(&control->may_copy_memory, knows_filters && !verdict->needed_for_values);
	atomic_store(&control->may_examine_files, wants_files && knows_filters && !verdict->forbids_examining);
}

enum probe_style process_probe_style(const struct process *process)
{
	const struct session *session = process->session;
	return (session->options->precise ? PROBES_FENCED : 0) | (session_mutes(session) ? PROBES_GATED : 0);
}

struct image_spec process_image_spec(const struct process *process, const struct load *load,
				     const struct probe_set *set)
{
	return (struct image_spec){
		.plan = load->module->plan,
		.set = set,
		.style = process_probe_style(process),
		.address = load->area.start - load->bias,
		.first_id = load->module->table.first_id,
	};
}

void process_publish_code(struct process *process, const struct probe_set *sets, bool some_has_gone)
{
	if (!process->pool)
		return;
	code_view_vec views = {0};
	for (size_t i = 0; i < process->loads.count; i++) {
		const struct load *load = process->loads.items[i];
		const struct probe_set *set = sets ? &sets[i] : &load->live;
		if (load->stage < LOAD_FILLED)
			continue;
		struct code_view view = {
			.table = &load->module->table,
			.bias = load->bias,
			.stubs_start = load->area.start,
			.stubs_size = load->area.size,
			.runtime = load->runtime,
			.coverage = bitmap_copy(set->states ? &set->coverage : &load->planned_coverage),
		};
		VEC_PUSH(&views, view);
	}
	capture_set_code(&process->session->drain, process->pool, views, some_has_gone);
}
