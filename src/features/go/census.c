#include "features/go/census.h"

#include "base/units.h"
#include "code/go/module.h"
#include "features/go/describing.h"
#include "features/go/plan.h"
#include "features/go/task_list.h"

struct census {
	struct go_memory memory;
	struct process *process;
	const struct load *load;
	const struct go_tables *tables;
	bool traced;
	uint64_t start_ns;
};

static bool read_remote(struct go_memory *memory, uint64_t address, void *bytes, size_t size)
{
	return !error_discard(remote_read(&((struct census *)memory)->process->remote, address, bytes, size));
}

static uint64_t word_in(const uint8_t *task, uint32_t offset)
{
	uint64_t word;
	memcpy(&word, task + offset, sizeof(word));
	return word;
}

static void describe(struct census *census, const uint8_t *task)
{
	const struct go_layout *layout = &census->tables->layout;
	struct trace_task goroutine = {.id = word_in(task, layout->id),
				       .state = go_state_of(word_in(task, layout->status))};
	if (goroutine.state == TASK_DEAD || !goroutine.id)
		return;
	goroutine.id += (census->load->runtime - 1) * TASK_IDS_PER_RUNTIME;
	uint8_t in_c = 0;
	if (goroutine.state == TASK_IN_SYSCALL &&
	    read_remote(&census->memory, word_in(task, layout->thread) + layout->in_c, &in_c, 1) && in_c)
		goroutine.state = TASK_RUNNING;
	// It may be gone by the time that there are probes to say so.
	goroutine.state = census->traced ? goroutine.state : TASK_DEAD;
	char text[GO_MAX_LABELS_SIZE];
	AUTO_VEC byte_vec labels = {0};
	go_append_labels(
		&labels, text,
		go_read_labels(&census->memory, census->tables->labels_format, word_in(task, layout->labels), text));
	struct drain *drain = &census->process->session->drain;
	const struct pool_reader *pool = census->process->pool;
	LOCK_SCOPE(&drain->lock);
	goroutine.process = pool->code.trace_process;
	goroutine.time_ns = census->start_ns - drain->sink.clock.origin.ns;
	goroutine.function = go_start_number(&drain->sink, &pool->code, word_in(task, layout->start_pc)) - 1;
	goroutine.creator =
		code_views_number(&pool->code, &drain->sink.dictionary, word_in(task, layout->creator_pc) - 1) - 1;
	goroutine.reason = go_wait_reason(&drain->sink, go_module(census->load->module->binary),
					  word_in(task, layout->wait_reason)) -
			   1;
	goroutine.labels = cursor_over(labels.items, labels.count);
	sink_add_task(&drain->sink, &goroutine);
}

static void count_runtime(struct process *process, const struct load *load, bool traced)
{
	// On an unknown release no probe would tell when a state ends.
	traced &= go_release_is_known(go_module(load->module->binary));
	struct census census = {
		.memory = {read_remote},
		.process = process,
		.load = load,
		.tables = &go_plan(load->module->plan)->header,
		.traced = traced,
		.start_ns = monotonic_ns(),
	};
	const struct go_layout *layout = &census.tables->layout;
	AUTO_VEC address_vec tasks = {0};
	if (!go_list_tasks(load->module->plan, load->bias, &process->remote, &tasks)) {
		session_notice(
			process->session,
			"the goroutines that were there before the recording cannot be found, so they have no names");
		return;
	}
	uint8_t task[GO_MAX_FIELD_END];
	size_t size = 8 + MAX(MAX(MAX(layout->id, layout->status), MAX(layout->wait_reason, layout->labels)),
			      MAX(MAX(layout->start_pc, layout->creator_pc), layout->thread));
	VEC_EACH(address, &tasks)
		if (read_remote(&census.memory, *address, task, size))
			describe(&census, task);
}

void go_take_census(struct process *process, bool traced)
{
	VEC_EACH(load, &process->loads)
		if ((*load)->runtime)
			count_runtime(process, *load, traced);
}
