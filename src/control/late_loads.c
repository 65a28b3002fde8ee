#include "control/late_loads.h"

#include <link.h>

#include "base/units.h"
#include "control/loads.h"
#include "control/patching.h"

static void note_loads(struct process *process, const struct module *module, uint32_t count)
{
	struct session *session = process->session;
	if (!module->in_scope)
		return;
	capture_note_unpatched(&session->drain, &module->table);
	LOCK_SCOPE(&session->lock);
	omissions_add(&session->left_libraries, module->binary->name, count);
}

void late_loads_settle_accounts(struct process *process)
{
	struct pool_control *control = process->pool->control;
	if (!process->quiet.files.count)
		return;
	atomic_store(&control->leaves_libraries, !credit_covers(&process->session->credit, credit_price_of_file(0)));
	for (size_t i = 0; i < process->quiet.files.count; i++) {
		struct quiet_file *file = &process->quiet.files.items[i];
		uint32_t loads = atomic_load(&control->quiet_loads[i]);
		if (loads == file->seen_loads)
			continue;
		note_loads(process, file->module, loads - file->seen_loads);
		file->seen_loads = loads;
		file->was_quiet = true;
		file->since_ns = monotonic_ns();
	}
}

static uint64_t price_of(const struct module *module)
{
	return credit_price_of_file((uint64_t)module->identity.st_size);
}

static bool choose_due_files(struct process *process)
{
	uint64_t now_ns = monotonic_ns();
	bool found = false;
	VEC_EACH(file, &process->quiet.files) {
		file->is_due = file->since_ns && credit_is_repaid(&process->session->credit, price_of(file->module),
								  now_ns - file->since_ns);
		found |= file->is_due;
	}
	return found;
}

static struct error *drop_departed_files(struct process *process, bool *some_are_left)
{
	TRY(maps_read(&process->maps, process->remote.maps_fd));
	VEC_EACH(file, &process->quiet.files) {
		if (file->is_due && !loads_lack(process, file->module)) {
			file->is_due = false;
			file->since_ns = 0;
		}
		*some_are_left |= file->is_due;
	}
	return NULL;
}

struct visit {
	struct process *process;
	bool has_begun; // to change the process
};

static struct error *patch_once_frozen(void *context, struct freeze *freeze)
{
	struct visit *visit = context;
	struct process *process = visit->process;
	pid_t tid = freeze->threads.items[0].tid;
	// A thread may have the agent's leave to unmap one of them.
	int state;
	TRY(remote_read(&process->remote, process->loader_state, &state, sizeof(state)));
	if (state != RT_CONSISTENT)
		return NULL;
	visit->has_begun = true;
	TRY(loads_plan(process, tid, false));
	struct borrowed_thread thread;
	borrowed_thread_init(&thread, &process->remote, tid, process->code_room);
	struct error *error = loads_apply(process, &thread.caller, freeze);
	return error_first(error, borrowed_thread_return(&thread));
}

struct error *late_loads_patch(struct process *process)
{
	struct session *session = process->session;
	bool is_needed = false;
	if (!process->quiet.files.count || process->loader_is_busy || !choose_due_files(process) ||
	    error_discard(drop_departed_files(process, &is_needed)) || !is_needed)
		return NULL;
	// It shares the code, and cannot be paused along with its parent.
	if (capture_has_guest(&session->drain, process->pool))
		return NULL;

	struct visit visit = {.process = process};
	struct freeze freeze = {.pid = process->pid, .context = &visit};
	LOCK_SCOPE(&session->catalog.lock);
	process->quiet.is_pausing = true;
	struct error *error = freeze_run(&freeze, patch_once_frozen);
	process->quiet.is_pausing = false;
	credit_spend(&session->credit, freeze.paused_ns);
	session->expenses.paused_ns += freeze.paused_ns;
	VEC_EACH(file, &process->quiet.files)
		if (file->is_due)
			file->since_ns = visit.has_begun ? 0 : monotonic_ns();
	if (visit.has_begun)
		return error;
	// The trace says already that they lack their probes, and there will be another try.
	error_destroy(error);
	return NULL;
}
