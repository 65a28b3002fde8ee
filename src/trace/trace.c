#include "trace/trace.h"

#include <string.h>

#include "base/demangle.h"

const char *trace_function_name(struct trace *trace, uint32_t index)
{
	struct trace_function *function = &trace->functions.items[index];
	if (!function->name)
		function->name = demangle_name(function->symbols);
	return function->name;
}

const char *trace_function_marked_name(struct trace *trace, uint32_t index)
{
	struct trace_function *function = &trace->functions.items[index];
	if (!trace_is_inlined(trace, index))
		return trace_function_name(trace, index);
	if (!function->marked_name)
		function->marked_name = must_format("%s" INLINED_MARK, trace_function_name(trace, index));
	return function->marked_name;
}

const struct trace_estimate *trace_find_estimate(const struct trace *trace, uint32_t function)
{
	uint32_t index = map_get(&trace->estimate_by_function, function);
	return index == NO_INDEX ? NULL : &trace->estimates.items[index];
}

bool trace_function_is_nameless(const struct trace *trace, uint32_t function)
{
	const char *symbol = trace->functions.items[function].symbols;
	const char *module = trace_module_name_of(trace, function);
	size_t length = strlen(module);
	return !strncmp(symbol, module, length) && symbol[length] == '+';
}

char *trace_function_source(const struct trace *trace, uint32_t index)
{
	const struct trace_function *function = &trace->functions.items[index];
	if (!function->file)
		return NULL;
	return function->line ? must_format("%s:%u", function->file, function->line) : must_strdup(function->file);
}

uint64_t trace_count_processes(const struct trace *trace)
{
	AUTO(map_deinit) struct map counted_pids = {0};
	uint64_t count = 0;
	VEC_EACH(process, &trace->processes) {
		if (process->origin != ORIGIN_NEW)
			continue;
		map_put(&counted_pids, process->pid, 0);
		count++;
	}
	// A snapshot may lack a process's first record, and older traces do not say which that is.
	VEC_EACH(process, &trace->processes) {
		count += map_get(&counted_pids, process->pid) == NO_INDEX;
		map_put(&counted_pids, process->pid, 0);
	}
	return count;
}

char *trace_program_name(const struct trace *trace, uint32_t process)
{
	const char *command = trace->processes.items[process].command;
	AUTO_FREE char *path = must_strndup(command, strcspn(command, " "));
	return must_strdup(basename(path));
}
