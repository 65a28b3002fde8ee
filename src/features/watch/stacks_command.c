#include "features/watch/stacks_command.h"

#include <inttypes.h>

#include "base/demangle.h"
#include "base/units.h"
#include "cli/recording.h"
#include "features/watch/stacks.h"
#include "present/escape.h"

enum {
	TASKS_NAMED = 4
};

static void write_json(const struct process_stacks *stacks, pid_t pid)
{
	struct json json = {.out = stdout};
	json_open(&json, NULL, '{');
	json_open(&json, "tasks", '[');
	VEC_EACH(task, &stacks->tasks) {
		json_open(&json, NULL, '{');
		json_number(&json, "pid", (uint64_t)pid);
		json_optional(&json, "tid", task->tid ? task->tid : JSON_NULL);
		json_optional(&json, "goroutine", task->goroutine ? task->goroutine : JSON_NULL);
		json_string(&json, "thread_name", task->name);
		json_string(&json, "state", state_name(task->state));
		json_string(&json, "waits_in", task->waits_in);
		json_open(&json, "stack", '[');
		VEC_EACH(name, &task->stack)
			json_string(&json, NULL, *name);
		json_close(&json, ']');
		json_bool(&json, "whole", task->is_whole);
		json_close(&json, '}');
	}
	json_close(&json, ']');
	json_number(&json, "paused_ns", stacks->paused_ns);
	json_close(&json, '}');
}

static uint64_t hash_of(const struct task_stack *task)
{
	uint64_t hash = hash_mix(hash_mix(task->state, !task->tid), hash_string(task->waits_in ? task->waits_in : ""));
	VEC_EACH(name, &task->stack)
		hash = hash_mix(hash, hash_string(*name));
	return hash;
}

static void print_task(const struct task_stack *task)
{
	if (task->goroutine)
		printf("goroutine %" PRIu64 "%s", task->goroutine, task->tid ? " on " : "");
	if (!task->tid)
		return;
	printf("thread %u (", task->tid);
	escape_print(stdout, task->name);
	putchar(')');
}

static void print_group(const struct process_stacks *stacks, const index_vec *group)
{
	const struct task_stack *first = &stacks->tasks.items[group->items[0]];
	for (size_t i = 0; i < MIN(group->count, TASKS_NAMED); i++) {
		fputs(i ? ", " : "", stdout);
		print_task(&stacks->tasks.items[group->items[i]]);
	}
	if (group->count > TASKS_NAMED)
		printf(" and %s more", label_count(group->count - TASKS_NAMED).text);
	printf(": %s", state_name(first->state));
	if (first->waits_in) {
		fputs(" (", stdout);
		escape_print(stdout, first->waits_in);
		putchar(')');
	}
	putchar('\n');
	for (size_t i = first->stack.count; i-- > 0;) {
		AUTO_FREE char *name = demangle_shorten(first->stack.items[i]);
		fputs("    ", stdout);
		escape_print(stdout, name);
		putchar('\n');
	}
	if (!first->is_whole)
		puts("    ...");
}

// Those that do the same are printed once.
static void print_text(const struct process_stacks *stacks)
{
	AUTO(map_deinit) struct map group_by_hash = {0};
	AUTO_VEC VEC(index_vec) groups = {0};
	for (uint32_t i = 0; i < stacks->tasks.count; i++) {
		uint64_t hash = hash_of(&stacks->tasks.items[i]);
		if (map_get(&group_by_hash, hash) == NO_INDEX) {
			map_put(&group_by_hash, hash, (uint32_t)groups.count);
			VEC_PUSH(&groups, (index_vec){0});
		}
		VEC_PUSH(&groups.items[map_get(&group_by_hash, hash)], i);
	}
	VEC_EACH(group, &groups) {
		fputs(group == groups.items ? "" : "\n", stdout);
		print_group(stacks, group);
		VEC_FREE(group);
	}
}

static int run(const struct command *command, int argc, char **argv)
{
	pid_t pid = 0;
	bool json = false;
	const struct option_spec options[] = {
		{'p', "pid", "PID", "The process to look at", option_pid, &pid},
		{0, "json", NULL, "Print JSON", option_flag, &json},
		{0},
	};
	int first = command_parse(command, argc, argv, (const struct option_spec *[]){options, NULL}, false);
	if (!pid || first < argc)
		command_misuse(command, "stacks takes one process, as in 'weft stacks -p 4242'");
	AUTO(process_stacks_deinit) struct process_stacks stacks;
	struct error *error = process_stacks_take(&stacks, pid);
	if (error)
		return conclude(error_wrap(error, "cannot look at process %d", pid), EXIT_FAILURE);
	if (json)
		write_json(&stacks, pid);
	else
		print_text(&stacks);
	VEC_EACH(notice, &stacks.notices)
		say("%s", *notice);
	return conclude(NULL, EXIT_FAILURE);
}

const struct command stacks_command = {
	.name = "stacks",
	.summary = "Print what each thread and goroutine of a process is doing now",
	.usage = "weft stacks [OPTION...] -p PID",
	.example = "weft stacks -p 4242",
	.run = run,
};
