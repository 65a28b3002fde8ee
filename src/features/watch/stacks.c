#include "features/watch/stacks.h"

#include "base/demangle.h"
#include "code/file.h"
#include "code/functions.h"
#include "features/go/describing.h"
#include "features/go/plan.h"
#include "features/go/task_list.h"
#include "features/sched/arch.h"
#include "probes/create.h"
#include "probes/selection.h"
#include "target/agent_link.h"
#include "target/freeze.h"
#include "target/program_name.h"

enum {
	// In a goroutine's saved context, after its stack pointer.
	SAVED_SP_TO_PC = 8,
	RETRY_US = 20000,
};

static const char UNKNOWN_FRAME[] = "(unknown)";

void process_stacks_deinit(struct process_stacks *stacks)
{
	VEC_EACH(task, &stacks->tasks) {
		strings_deinit(&task->stack);
		free(task->name);
	}
	VEC_FREE(&stacks->tasks);
	strings_deinit(&stacks->notices);
	live_unwinder_deinit(&stacks->unwinder);
	VEC_EACH(binary, &stacks->binaries)
		binary_destroy(*binary);
	VEC_FREE(&stacks->binaries);
	remote_deinit(&stacks->remote);
}

static bool has_module_at(const struct process_stacks *stacks, const struct mapping *mapping)
{
	VEC_EACH(module, &stacks->unwinder.modules)
		if (mapping->start < module->bias + module->binary->code_end &&
		    mapping->end > module->bias + module->binary->code_start)
			return true;
	return false;
}

static struct error *add_module(struct process_stacks *stacks, pid_t tid, const struct mapping *mapping)
{
	AUTO_CLOSE int fd = -1;
	AUTO_FREE char *root = must_format("/proc/%d/root", tid);
	struct binary *binary;
	TRY(procfs_open_mapped(tid, mapping, &fd));
	if (!binary_is_elf(fd))
		return NULL;
	TRY(binary_open(take_fd(&fd), mapping->path, root, &binary));
	AUTO_FREE char *started_as = program_name_find(tid, binary->fd, mapping->path);
	if (started_as)
		binary_rename(binary, started_as);
	VEC_EACH(segment, &binary->segments) {
		uint64_t first_page = align_down(segment->file_offset, MACHINE_PAGE_SIZE);
		if (!segment->executable ||
		    mapping->file_offset - first_page >= segment->file_offset + segment->file_size - first_page)
			continue;
		binary_load_functions(binary, true);
		uint64_t bias = mapping->start - mapping->file_offset + segment->file_offset - segment->address;
		VEC_PUSH(&stacks->unwinder.modules, (struct live_module){.binary = binary, .bias = bias});
		VEC_PUSH(&stacks->binaries, binary);
		return NULL;
	}
	binary_destroy(binary);
	return NULL;
}

// Another weft may be recording it.
static struct error *find_stubs(struct process_stacks *stacks, const struct maps *maps)
{
	struct agent_link agent;
	uint32_t count = 0;
	TRY(agent_link_find(&agent, &stacks->remote, maps));
	if (!agent.start)
		return NULL;
	stacks->unwinder.agent_start = agent.start;
	stacks->unwinder.agent_size = agent.header.state;
	TRY(remote_read(&stacks->remote, AGENT_FIELD(&agent, area_count), &count, sizeof(count)));
	for (uint32_t i = 0; i < MIN(count, MAX_STUB_AREAS); i++) {
		struct stub_area_entry area;
		TRY(remote_read(&stacks->remote, AGENT_FIELD(&agent, areas) + i * sizeof(area), &area, sizeof(area)));
		VEC_EACH(module, &stacks->unwinder.modules) {
			if (area.live && area.code_start == module->bias + module->binary->code_start) {
				module->stubs_start = area.start;
				module->stubs_size = area.size;
			}
		}
	}
	return NULL;
}

static struct error *read_modules(struct process_stacks *stacks, pid_t tid)
{
	AUTO(maps_deinit) struct maps maps = {0};
	TRY(maps_read(&maps, stacks->remote.maps_fd));
	if (!maps.mappings.count)
		return error_create("it is a thread of the kernel, and has no stack of its own code");
	VEC_EACH(mapping, &maps.mappings) {
		bool is_new = mapping->executable && mapping->inode && !has_module_at(stacks, mapping);
		struct error *error = is_new ? add_module(stacks, tid, mapping) : NULL;
		if (error)
			VEC_PUSH(&stacks->notices, must_format("stacks end in %s: %s", mapping->path, error->message));
		error_destroy(error);
	}
	return find_stubs(stacks, &maps);
}

static char *name_frame(const struct process_stacks *stacks, const struct live_frame *frame)
{
	if (frame->function == NO_INDEX)
		return must_strdup(UNKNOWN_FRAME);
	const struct binary *binary = stacks->binaries.items[frame->module];
	AUTO_FREE char *symbol = binary_function_symbol(binary, &binary->functions.items[frame->function]);
	return demangle_name(symbol);
}

static void name_stack(const struct process_stacks *stacks, const struct live_stack *stack, struct task_stack *task)
{
	strings_deinit(&task->stack);
	for (size_t i = stack->count; i-- > 0;)
		VEC_PUSH(&task->stack, name_frame(stacks, &stack->frames[i]));
	task->is_whole = stack->is_whole;
}

static struct unwind_frame frame_at(uint64_t pc, uint64_t sp)
{
	struct unwind_frame frame = {0};
	unwind_frame_set(&frame, MACHINE_DWARF_PC, pc);
	unwind_frame_set(&frame, MACHINE_DWARF_SP, sp);
	return frame;
}

// The kernel says where a sleeper is. Returns whether that is enough to unwind it, so that it need not be woken.
static bool look_at_sleeper(struct process_stacks *stacks, struct task_stack *task)
{
	pid_t tid = (pid_t)task->tid;
	// It reads "running", or else the call or -1, any arguments, the stack pointer and the program counter.
	AUTO_FREE char *text = procfs_text(tid, "syscall");
	char state = procfs_state(tid);
	const char *last = strrchr(text, ' '), *before = last ? memrchr(text, ' ', (size_t)(last - text)) : NULL;
	task->state = STATE_RUNNING;
	if (!before)
		return false;
	bool is_in_call = *text != '-';
	task->waits_in = is_in_call ? syscall_name((uint32_t)strtoul(text, NULL, 10)) : NULL;
	task->state = state == 'D' ? (is_in_call ? STATE_DISK : STATE_FAULTS) : state_of_waiting_in(task->waits_in);
	if (state == 'T' || state == 't') {
		task->state = STATE_UNKNOWN;
		task->waits_in = "stopped";
	}
	task->sp = strtoull(before, NULL, 16);
	struct unwind_frame frame = frame_at(strtoull(last, NULL, 16), task->sp);
	frame.interrupted = !is_in_call;
	struct live_stack stack;
	live_stack_take(&stack, &stacks->unwinder, frame);
	AUTO_FREE char *again = procfs_text(tid, "syscall");
	if (strcmp(text, again) != 0)
		return false;
	name_stack(stacks, &stack, task);
	// ptrace cannot stop one in an uninterruptible wait.
	return stack.is_whole || !stack.lacks_registers || state == 'D';
}

struct stopping {
	struct process_stacks *stacks;
	struct map place_by_tid;
};

static struct error *look_at_stopped(void *context, struct freeze *freeze)
{
	struct stopping *stopping = context;
	struct process_stacks *stacks = stopping->stacks;
	VEC_EACH(thread, &freeze->threads) {
		uint32_t place = map_get(&stopping->place_by_tid, (uint64_t)thread->tid);
		if (place == NO_INDEX)
			continue;
		struct unwind_frame frame = {.interrupted = cpu_syscall_number(&thread->cpu) < 0};
		struct live_stack stack;
		cpu_unwind_frame(&thread->cpu, &frame);
		live_stack_take(&stack, &stacks->unwinder, frame);
		stacks->tasks.items[place].sp = cpu_sp(&thread->cpu);
		name_stack(stacks, &stack, &stacks->tasks.items[place]);
	}
	return NULL;
}

static void look_at_threads(struct process_stacks *stacks, const index_vec *tids)
{
	struct stopping stopping = {.stacks = stacks};
	AUTO(map_deinit) struct map done = {0};
	VEC_EACH(tid, tids) {
		if (procfs_has_ended((pid_t)*tid))
			continue;
		VEC_PUSH(&stacks->tasks, (struct task_stack){.tid = *tid, .name = procfs_text((pid_t)*tid, "comm")});
		bool is_done = look_at_sleeper(stacks, &VEC_LAST(&stacks->tasks));
		map_put(is_done ? &done : &stopping.place_by_tid, *tid, (uint32_t)stacks->tasks.count - 1);
	}
	struct freeze freeze = {.pid = stacks->remote.pid, .spared = &done, .context = &stopping};
	struct error *error = NULL;
	// A weft that is recording it has it under ptrace now and then.
	for (int tries = 0; stopping.place_by_tid.count && tries < 3 && (error || !tries); tries++) {
		if (error_discard(error))
			usleep(RETRY_US);
		error = freeze_run(&freeze, look_at_stopped);
	}
	error = tracee_explain_refusal(freeze.pid, error);
	if (error)
		VEC_PUSH(&stacks->notices,
			 must_format("the stacks of running threads are missing, and others may be cut short: %s",
				     error->message));
	error_destroy(error);
	stacks->paused_ns = freeze.paused_ns;
	map_deinit(&stopping.place_by_tid);
}

// The start of a runtime.g.
struct goroutine {
	uint8_t bytes[GO_MAX_FIELD_END];
};

static uint64_t word_at(const struct goroutine *goroutine, uint32_t offset)
{
	uint64_t word;
	memcpy(&word, goroutine->bytes + offset, sizeof(word));
	return word;
}

// The thread that is on its stack, or NULL.
static struct task_stack *find_thread(struct process_stacks *stacks, const struct go_layout *layout,
				      const struct goroutine *goroutine)
{
	uint64_t low = word_at(goroutine, layout->stack_top - sizeof(uint64_t)),
		 high = word_at(goroutine, layout->stack_top);
	for (size_t i = 0; i < stacks->tasks.count && stacks->tasks.items[i].tid; i++)
		if (stacks->tasks.items[i].sp >= low && stacks->tasks.items[i].sp < high)
			return &stacks->tasks.items[i];
	return NULL;
}

static void describe_state(const struct go_module *go, const struct goroutine *goroutine, struct task_stack *task)
{
	enum task_state state = go_state_of(word_at(goroutine, go->layout.status));
	uint8_t reason = (uint8_t)word_at(goroutine, go->layout.wait_reason);
	task->state = state == TASK_RUNNABLE ? STATE_RUNNABLE : state == TASK_STOPPED ? STATE_GC : STATE_RUNNING;
	if (state != TASK_WAITING)
		return;
	task->waits_in = reason < go->wait_reasons.count ? go->wait_reasons.items[reason] : NULL;
	task->state = state_of_waiting_in(task->waits_in);
}

// The process runs meanwhile, so it is read again afterwards. Returns false if it has moved.
static bool look_at_goroutine(struct process_stacks *stacks, const struct go_module *go, uint64_t address,
			      bool is_last_try)
{
	const struct go_layout *layout = &go->layout;
	struct goroutine before, after;
	size_t size = sizeof(uint64_t) +
		      MAX(MAX(layout->id, layout->status), MAX(layout->wait_reason, layout->saved_sp + SAVED_SP_TO_PC));
	if (error_discard(remote_read(&stacks->remote, address, &before, size)) ||
	    go_state_of(word_at(&before, layout->status)) == TASK_DEAD)
		return true;
	struct task_stack task = {.goroutine = word_at(&before, layout->id)};
	struct task_stack *thread = find_thread(stacks, layout, &before);
	if (thread)
		thread->goroutine = task.goroutine;
	if (thread || !task.goroutine)
		return true;

	struct live_stack stack = {0};
	uint64_t sp = word_at(&before, layout->saved_sp);
	if (sp)
		live_stack_take(&stack, &stacks->unwinder,
				frame_at(word_at(&before, layout->saved_sp + SAVED_SP_TO_PC), sp));
	bool has_moved = error_discard(remote_read(&stacks->remote, address, &after, size)) ||
			 memcmp(&before, &after, size) != 0;
	if ((has_moved || !sp) && !is_last_try)
		return false;
	describe_state(go, &before, &task);
	if (!has_moved)
		name_stack(stacks, &stack, &task);
	VEC_PUSH(&stacks->tasks, task);
	return true;
}

static void look_at_goroutines(struct process_stacks *stacks, struct binary *binary, uint64_t bias)
{
	const int most_tries = 20;
	const struct go_module *go = go_module(binary);
	AUTO(selection_deinit) struct selection selection = {0};
	AUTO_VEC address_vec addresses = {0};
	selection_init(&selection);
	struct plan *plan = plan_create(binary, &selection);
	if (!go->has_layout || !go_plan(plan) || !go_list_tasks(plan, bias, &stacks->remote, &addresses))
		VEC_PUSH(&stacks->notices,
			 must_format("the goroutines of %s cannot be found, so only its threads are listed",
				     binary->name));
	plan_destroy(plan);
	// Planning may have added functions.
	spots_deinit(&stacks->unwinder.spots);
	stacks->unwinder.spots = (struct spots){0};
	VEC_EACH(address, &addresses)
		for (int tries = 1; !look_at_goroutine(stacks, go, *address, tries == most_tries);)
			tries++;
}

static void note_unknown_code(struct process_stacks *stacks)
{
	VEC_EACH(task, &stacks->tasks) {
		if (task->stack.count != 1 || strcmp(task->stack.items[0], UNKNOWN_FRAME) != 0)
			continue;
		VEC_PUSH(&stacks->notices, must_strdup("some stacks end in code that belongs to no file, such as "
						       "generated code or the probes of another build of weft"));
		return;
	}
}

struct error *process_stacks_take(struct process_stacks *stacks, pid_t pid)
{
	*stacks = (struct process_stacks){.remote = {pid, -1, -1, -1}};
	stacks->unwinder.remote = &stacks->remote;
	pid_t tid = 0;
	AUTO_VEC index_vec tids = {0};
	TRY(procfs_find_live_thread(pid, &tid));
	TRY(tracee_explain_refusal(pid, remote_init(&stacks->remote, pid, tid)));
	TRY(read_modules(stacks, tid));
	TRY(procfs_threads(pid, &tids));
	look_at_threads(stacks, &tids);
	note_unknown_code(stacks);
	for (size_t i = 0; i < stacks->binaries.count; i++) {
		const struct go_module *go = go_module(stacks->binaries.items[i]);
		if (go && go->has_main)
			look_at_goroutines(stacks, stacks->binaries.items[i], stacks->unwinder.modules.items[i].bias);
	}
	return NULL;
}
