#include "capture/jit.h"

#include <ctype.h>

#include "base/prefix.h"
#include "base/units.h"
#include "capture/places.h"
#include "capture/unfiled.h"
#include "code/jit_file.h"
#include "target/jit_files.h"

enum {
	MOST_PENDING = 1 << 17,
	NOTABLE_SAMPLES = 10,
	NOTABLE_SHARE = 10,
};

static const uint64_t FIRST_SEARCH_INTERVAL_NS = 10 * NS_PER_MS, LAST_SEARCH_INTERVAL_NS = 5 * NS_PER_S;

// An address that is waiting for its name.
struct pending {
	uint64_t address, time_ns, samples;
	uint32_t place;
};

struct jit_process {
	struct jit_finder finder;
	struct jit_file map, dump; // each with a descriptor of -1 until it has been found
	uint64_t read_ns, next_search_ns, search_interval_ns;
	VEC(struct pending) pending;
	struct map pending_by_address; // those that have come since the files last grew
};

// V8 writes "JS:*name file:line:column", with a mark for the compiler that made the code. All of those are one
// function. This cuts such a text up, and leaves any other alone.
static void parse_script_name(char *text, struct unfiled_function *function)
{
	static const char *const kinds[] = {"JS:", "LazyCompile:", "Function:", "Script:", "Eval:"};
	size_t kind = 0;
	while (kind < ARRAY_SIZE(kinds) && !starts_with(text, kinds[kind]))
		kind++;
	if (kind == ARRAY_SIZE(kinds))
		return;
	char *name = text + strlen(kinds[kind]);
	name += strspn(name, "~*^+'");
	// A getter's name has a space in it, and so may a path.
	char *space = strstr(name, " /");
	space = space ? space : strrchr(name, ' ');
	if (space) {
		*space = 0;
		function->file = space[1] ? space + 1 : NULL;
	}
	for (char *colon;
	     function->file && (colon = strrchr(function->file, ':')) && isdigit((unsigned char)colon[1]);) {
		function->line = (uint32_t)strtoul(colon + 1, NULL, 10);
		*colon = 0;
	}
	function->name = *name ? name : "(anonymous)";
}

static uint32_t number_name(struct sink *sink, const char *name)
{
	AUTO_FREE char *copy = must_strdup(name);
	struct unfiled_function function = {.module = "[jit]", .name = name, .flags = FUNCTION_IS_GENERATED};
	parse_script_name(copy, &function);
	return unfiled_number(sink, &function);
}

// A dump is written in large pieces, so what it has for an address may be out of date. With `is_last`, that must do.
static const char *find_name(const struct jit_process *process, uint64_t address, uint64_t time_ns, bool is_last)
{
	const char *name = jit_file_find(&process->map, address, time_ns);
	bool is_current = is_last || !process->dump.has_times || process->dump.latest_ns >= time_ns;
	return name || !is_current ? name : jit_file_find(&process->dump, address, time_ns);
}

static void name_pending(struct sink *sink, struct jit_process *process, bool is_last)
{
	size_t kept = 0;
	VEC_EACH(pending, &process->pending) {
		const char *name = find_name(process, pending->address, pending->time_ns, is_last);
		struct trace_position position = {.function = name ? number_name(sink, name) : NO_INDEX,
						  .file = NO_INDEX};
		if (position.function == NO_INDEX)
			process->pending.items[kept++] = *pending;
		else
			trace_write_place_position(sink->writer, pending->place,
						   trace_write_position(sink->writer, &position));
	}
	process->pending.count = kept;
	map_clear(&process->pending_by_address);
}

// Most processes have neither file, so the searches become rare.
static void search_files(struct jit_process *process, uint64_t now_ns)
{
	if (process->map.fd < 0)
		process->map.fd = jit_finder_open_map(&process->finder);
	if (process->map.fd < 0 && process->dump.fd < 0)
		process->dump.fd = jit_finder_open_dump(&process->finder);
	process->next_search_ns = now_ns + process->search_interval_ns;
	process->search_interval_ns = MIN(2 * process->search_interval_ns, LAST_SEARCH_INTERVAL_NS);
}

static void read_files(struct sink *sink, struct jit_process *process, bool is_last)
{
	uint64_t now_ns = clock_latest_ns(&sink->clock);
	if (now_ns == process->read_ns && !is_last)
		return;
	process->read_ns = now_ns;
	if (is_last || now_ns >= process->next_search_ns)
		search_files(process, now_ns);
	bool has_news = process->map.fd >= 0 && jit_file_catch_up(&process->map);
	has_news |= process->dump.fd >= 0 && jit_file_catch_up(&process->dump);
	if (has_news || is_last)
		name_pending(sink, process, is_last);
	if (process->dump.is_damaged)
		sink_notice(sink, "a process's jitdump file is damaged, so some code that it made has no names");
	if (process->map.has_forgotten || process->dump.has_forgotten)
		sink_notice(sink,
			    "a process has named more code than weft can remember, so the older part has no names");
}

static struct jit_process *obtain_process(struct sink *sink, uint32_t pid)
{
	VEC_EACH(process, &sink->jit.processes)
		if ((*process)->finder.pid == (pid_t)pid)
			return *process;
	struct jit_process *process = NEW(struct jit_process);
	*process = (struct jit_process){
		.map = {.fd = -1},
		.dump = {.fd = -1, .is_dump = true},
		.search_interval_ns = FIRST_SEARCH_INTERVAL_NS,
	};
	jit_finder_init(&process->finder, (pid_t)pid, time(NULL) - (time_t)(clock_latest_ns(&sink->clock) / NS_PER_S));
	VEC_PUSH(&sink->jit.processes, process);
	return process;
}

// Or NULL.
static struct pending *obtain_pending(struct sink *sink, struct jit_process *process, uint64_t address,
				      uint64_t time_ns)
{
	uint32_t index = map_get(&process->pending_by_address, address);
	if (index != NO_INDEX)
		return &process->pending.items[index];
	uint32_t place = process->pending.count < MOST_PENDING ? places_add(sink, NO_INDEX, address) : 0;
	if (!place)
		return NULL;
	map_put(&process->pending_by_address, address, (uint32_t)process->pending.count);
	VEC_PUSH(&process->pending, (struct pending){.address = address, .time_ns = time_ns, .place = place - 1});
	return &VEC_LAST(&process->pending);
}

struct stack_entry jit_entry(struct sink *sink, uint32_t pid, uint64_t address, uint64_t time_ns, bool is_sampled)
{
	struct jit_process *process = obtain_process(sink, pid);
	read_files(sink, process, false);
	const char *name = find_name(process, address, time_ns, sink->watcher != NULL);
	if (name)
		return (struct stack_entry){.function = number_name(sink, name)};
	struct pending *pending = obtain_pending(sink, process, address, time_ns);
	if (pending)
		pending->samples += is_sampled;
	else
		sink->jit.unnamed_samples += is_sampled;
	return (struct stack_entry){.function = NO_INDEX, .place = pending ? pending->place + 1 : 0};
}

void jit_catch_up(struct sink *sink)
{
	VEC_EACH(process, &sink->jit.processes)
		read_files(sink, *process, true);
}

static void destroy_process(struct jit_process *process)
{
	jit_finder_deinit(&process->finder);
	jit_file_deinit(&process->map);
	jit_file_deinit(&process->dump);
	VEC_FREE(&process->pending);
	map_deinit(&process->pending_by_address);
	free(process);
}

void jit_end_process(struct sink *sink, uint32_t pid)
{
	struct jit *jit = &sink->jit;
	VEC_EACH(entry, &jit->processes) {
		struct jit_process *process = *entry;
		if (process->finder.pid != (pid_t)pid)
			continue;
		read_files(sink, process, true);
		VEC_EACH(pending, &process->pending)
			jit->unnamed_samples += pending->samples;
		destroy_process(process);
		*entry = VEC_POP(&jit->processes);
		return;
	}
}

void jit_finish(struct sink *sink)
{
	while (sink->jit.processes.count)
		jit_end_process(sink, (uint32_t)VEC_LAST(&sink->jit.processes)->finder.pid);
	if (sink->jit.unnamed_samples < MAX(sink->tallies.samples / NOTABLE_SHARE, NOTABLE_SAMPLES))
		return;
	AUTO_FREE char *text = must_format("%s are in code that was made at run time, and have no names; for those, "
					   "run node with --perf-basic-prof, "
					   "java with -XX:+PreserveFramePointer -XX:+UnlockDiagnosticVMOptions "
					   "-XX:+DumpPerfMapAtExit, or .NET with "
					   "DOTNET_PerfMapEnabled=1",
					   label_things(sink->jit.unnamed_samples, "sample").text);
	sink_notice(sink, text);
}

void jit_deinit(struct jit *jit)
{
	VEC_EACH(process, &jit->processes)
		destroy_process(*process);
	VEC_FREE(&jit->processes);
}
