#include "features/go/control.h"

#include "control/process.h"
#include "features/go/census.h"
#include "features/go/plan.h"
#include "features/go/roles.h"
#include "features/go/settings.h"
#include <fcntl.h>
#include <inttypes.h>

static void add_needs(const struct selection *selection, struct recording_needs *needs)
{
	const struct go_settings *settings = go_settings(selection);
	needs->chooses_tasks |= goroutine_choice_is_made(&settings->choice);
	if (settings->cgo) {
		needs->recorded |= RECORDED_CGO;
		needs->timing_loop = LOOP_FENCED_AMID_GLUE;
	}
}

static bool has_runtime(const struct binary *binary)
{
	return go_module(binary) != NULL;
}

static void admit(struct process *process, pid_t tid, struct load *load)
{
	if (!go_plan(load->module->plan) || load->module->plan->untraceable)
		return;
	const struct binary *binary = load->module->binary;
	AUTO_VEC byte_vec environment = {0};
	AUTO_CLOSE int fd = procfs_open(tid, "environ", O_RDONLY);
	bool known = fd >= 0 && bytes_read_all(&environment, fd);
	go_exclude_checksummed(load->module->plan, known ? cursor_over(environment.items, environment.count)
							 : (struct cursor){.failed = true});
	if (!go_module(binary)->has_main)
		return;
	unsigned earlier = 0;
	VEC_EACH(other, &process->loads)
		earlier = MAX(earlier, (*other)->runtime);
	load->runtime = (uint8_t)MIN(earlier + 1, MAX_RUNTIMES);
	if (earlier == MAX_RUNTIMES)
		session_notice(
			process->session,
			"%s is one Go runtime too many in its process, so its goroutines are taken for another's",
			binary->name);
	else if (earlier)
		session_notice(process->session,
			       "%s is a further Go runtime in its process, so %" PRIu64
			       " is added to its goroutines' ids",
			       binary->name, earlier * TASK_IDS_PER_RUNTIME);
}

// The agent takes the tables for a runtime's once they have its number, so that comes last.
static struct error *fill(struct process *process, struct load *load)
{
	if (!load->area.feature_tables[FEATURE_GO])
		return NULL;
	uint64_t tables = load->area.start + load->area.feature_tables[FEATURE_GO];
	uint32_t runtime = load->runtime;
	TRY(remote_write(&process->remote, tables + offsetof(struct go_tables, bias), &load->bias, sizeof(load->bias)));
	return remote_write(&process->remote, tables + offsetof(struct go_tables, runtime), &runtime, sizeof(runtime));
}

static void finish(struct session *session)
{
	const struct go_settings *settings = go_settings(&session->options->selection);
	session_note_misses(session, &settings->choice.goroutines, "--goroutine", "Go function");
	bool has_go = false;
	VEC_EACH(module, &session->catalog.modules)
		has_go |= go_plan((*module)->plan) != NULL;
	if (!has_go && (settings->cgo || goroutine_choice_is_made(&settings->choice)))
		session_notice(session,
			       "the program has no Go code, so --goroutine, --label and --cgo found nothing to record");
}

const struct control_hooks go_control_hooks = {
	.add_needs = add_needs,
	.has_runtime = has_runtime,
	.admit = admit,
	.fill = fill,
	.survey = go_take_census,
	.finish = finish,
};
