// docs/trace-format.md says what each record's numbers and strings are.
#include "trace/records.h"

#include <string.h>

#include "trace/hooks.h"
#include "trace/places.h"

// Traces were made only there before they named their architecture.
static const char FIRST_ARCHITECTURE[] = "x86-64";

static bool read_start(struct trace *trace, const struct record *record)
{
	const uint64_t *n = record->numbers;
	const char *architecture = record_string(record, 3);
	trace->start = (struct trace_start){
		.wall_ns = n[0],
		.clock = n[1],
		.precise = n[2],
		.attached = n[3],
		.probe_cost_ps = MIN(n[4], UINT32_MAX),
		.probe_error_ps = MIN(n[5], UINT32_MAX),
		.features = n[6],
		.kernel = n[7] < KERNEL_KIND_COUNT ? n[7] : KERNEL_NONE,
		.min_duration_ns = n[8],
		.sample_source = n[9] < SAMPLE_SOURCE_COUNT ? n[9] : SAMPLED_BY_PERF,
		.sample_hz = n[10],
		.version = record_string(record, 0),
		.host = record_string(record, 1),
		.command = record_string(record, 2),
		.architecture = *architecture ? architecture : FIRST_ARCHITECTURE,
	};
	trace->has_start = true;
	return true;
}

static bool read_end(struct trace *trace, const struct record *record)
{
	const uint64_t *n = record->numbers;
	trace->end = (struct trace_end){
		.duration_ns = n[0],
		.events = n[1],
		.calls = n[2],
		.lost_events = n[3],
		.failed = n[4],
		.probe_cost_ps = MIN(n[5], UINT32_MAX),
		.probe_error_ps = MIN(n[6], UINT32_MAX),
		.overhead = {.own_ns = n[7],
			     .probes_ns = n[8],
			     .waiting_ns = n[9],
			     .paused_ns = n[10],
			     .sampling_ns = n[11]},
	};
	if (trace->end.probe_cost_ps) {
		trace->start.probe_cost_ps = trace->end.probe_cost_ps;
		trace->start.probe_error_ps = trace->end.probe_error_ps;
	}
	trace->has_end = true;
	return true;
}

static bool read_process(struct trace *trace, const struct record *record)
{
	const uint64_t *n = record->numbers;
	struct trace_process process = {
		.pid = (uint32_t)n[0],
		.parent_pid = (uint32_t)n[1],
		.origin = n[2] <= ORIGIN_EXEC ? (enum process_origin)n[2] : ORIGIN_UNKNOWN,
		.command = record_string(record, 0),
	};
	VEC_PUSH(&trace->processes, process);
	return true;
}

static bool read_thread(struct trace *trace, const struct record *record)
{
	const uint64_t *n = record->numbers;
	if (n[0] >= trace->processes.count)
		return false;
	VEC_PUSH(&trace->threads, (struct trace_thread){.process = (uint32_t)n[0], .tid = (uint32_t)n[1], .name = ""});
	return true;
}

static bool read_thread_name(struct trace *trace, const struct record *record)
{
	uint64_t thread = record->numbers[0];
	if (thread >= trace->threads.count)
		return false;
	trace->threads.items[thread].name = record_string(record, 0);
	return true;
}

static bool read_module(struct trace *trace, const struct record *record)
{
	const char *path = record_string(record, 0);
	struct trace_module module = {.path = path, .name = basename(path), .build_id = record_string(record, 1)};
	VEC_PUSH(&trace->modules, module);
	trace->has_tasks |= record->numbers[0] & 1;
	return true;
}

static bool read_module_counts(struct trace *trace, const struct record *record)
{
	const uint64_t *n = record->numbers;
	if (n[0] >= trace->modules.count)
		return false;
	struct trace_module *module = &trace->modules.items[n[0]];
	module->selected = n[1];
	module->traced = MIN(n[2], module->selected);
	return true;
}

static bool read_skipped(struct trace *trace, const struct record *record)
{
	const uint64_t *n = record->numbers;
	if (n[0] >= trace->modules.count)
		return false;
	struct trace_skipped skipped = {
		.module = (uint32_t)n[0],
		.address = n[1],
		.symbol = record_string(record, 0),
		.reason = record_string(record, 1),
	};
	VEC_PUSH(&trace->skipped, skipped);
	return true;
}

static bool take_symbols(struct trace_function *function, struct cursor symbols)
{
	const char *first = (const char *)symbols.at;
	uint16_t count = 0;
	for (; cursor_left(&symbols) && count < MAX_ALIASES; count++)
		cursor_string(&symbols);
	if (!count || symbols.failed)
		return false;
	function->symbols = first;
	function->symbol_count = count;
	return true;
}

static bool read_function(struct trace *trace, const struct record *record)
{
	const uint64_t *n = record->numbers;
	uint64_t flags = n[2];
	struct trace_function function = {
		.module = (uint32_t)n[0],
		.address = n[1],
		.untraced = flags & FUNCTION_IS_UNTRACED,
		.flags = (uint8_t)flags,
	};
	if (n[0] >= trace->modules.count || !take_symbols(&function, record->strings))
		return false;
	if (flags & (FUNCTION_IS_TRACED | FUNCTION_IS_UNTRACED))
		trace->flags_untraced = true;
	if (flags & FUNCTION_IS_ROOT)
		VEC_PUSH(&trace->roots, (uint32_t)trace->functions.count);
	VEC_PUSH(&trace->functions, function);
	return true;
}

static bool read_name(struct trace *trace, const struct record *record)
{
	uint64_t function = record->numbers[0];
	return function < trace->functions.count && take_symbols(&trace->functions.items[function], record->strings);
}

static bool read_source(struct trace *trace, const struct record *record)
{
	const uint64_t *n = record->numbers;
	if (n[0] >= trace->functions.count)
		return false;
	struct trace_function *function = &trace->functions.items[n[0]];
	function->file = record_string(record, 0);
	function->line = (uint32_t)n[1];
	return true;
}

static bool read_notice(struct trace *trace, const struct record *record)
{
	const char *text = record_string(record, 0);
	bool is_gap = record->numbers[0];
	VEC_PUSH(&trace->notices, text);
	if (is_gap)
		VEC_PUSH(&trace->gaps, text);
	return true;
}

static bool read_text(struct trace *trace, const struct record *record)
{
	VEC_PUSH(&trace->texts, record_string(record, 0));
	return true;
}

static bool read_task(struct trace *trace, const struct record *record)
{
	const uint64_t *n = record->numbers;
	bool has_functions = n[2] <= trace->functions.count && n[3] <= trace->functions.count;
	bool has_state = n[4] <= TASK_STOPPED && n[5] <= trace->texts.count;
	if (n[0] >= trace->processes.count || !has_functions || !has_state)
		return false;
	struct trace_task task = {
		.process = (uint32_t)n[0],
		.id = n[1],
		.function = (uint32_t)n[2] - 1,
		.creator = (uint32_t)n[3] - 1,
		.state = (uint32_t)n[4],
		.reason = (uint32_t)n[5] - 1,
		.time_ns = n[6],
		.labels = record->strings,
	};
	VEC_PUSH(&trace->tasks, task);
	return true;
}

static bool read_frame(struct trace *trace, const struct record *record)
{
	const uint64_t *n = record->numbers;
	if (n[0] > trace->unwound.count || n[1] > trace->functions.count || n[2] > trace->places.count)
		return false;
	struct unwound_frame frame = {
		.caller = (uint32_t)n[0], .function = (uint32_t)n[1] - 1, .place = (uint32_t)n[2]};
	VEC_PUSH(&trace->unwound, frame);
	return true;
}

static bool read_place(struct trace *trace, const struct record *record)
{
	const uint64_t *n = record->numbers;
	if (n[0] > trace->functions.count)
		return false;
	VEC_PUSH(&trace->places, (struct trace_place){.function = (uint32_t)n[0] - 1, .address = n[1]});
	return true;
}

static bool is_too_deep(const struct trace *trace, uint32_t caller)
{
	size_t depth = 1;
	for (; caller; caller = trace->positions.items[caller - 1].caller)
		depth++;
	return depth > MAX_INLINE_DEPTH;
}

static bool read_position(struct trace *trace, const struct record *record)
{
	const uint64_t *n = record->numbers;
	if (n[0] > trace->positions.count || n[1] > trace->functions.count || n[2] > trace->texts.count)
		return false;
	if ((n[0] && !n[1]) || is_too_deep(trace, (uint32_t)n[0]))
		return false;
	struct trace_position position = {
		.caller = (uint32_t)n[0],
		.function = (uint32_t)n[1] - 1,
		.file = (uint32_t)n[2] - 1,
		.line = (uint32_t)n[3],
	};
	VEC_PUSH(&trace->positions, position);
	return true;
}

static bool read_place_position(struct trace *trace, const struct record *record)
{
	const uint64_t *n = record->numbers;
	if (n[0] >= trace->places.count || n[1] >= trace->positions.count)
		return false;
	trace->places.items[n[0]].position = (uint32_t)n[1] + 1;
	return true;
}

static bool read_call_position(struct trace *trace, const struct record *record)
{
	const uint64_t *n = record->numbers;
	if (n[0] >= trace->functions.count || n[1] >= trace->functions.count || n[2] >= trace->positions.count)
		return false;
	map_put(&trace->position_by_call, places_call_key((uint32_t)n[0], (uint32_t)n[1]), (uint32_t)n[2]);
	return true;
}

static bool read_demotion(struct trace *trace, const struct record *record)
{
	const uint64_t *n = record->numbers;
	if (n[1] >= trace->processes.count || n[2] >= trace->functions.count)
		return false;
	uint64_t latest_ns = trace->demotions.count ? VEC_LAST(&trace->demotions).time_ns : 0;
	struct trace_demotion demotion = {
		.time_ns = MAX(n[0], latest_ns),
		.process = (uint32_t)n[1],
		.function = (uint32_t)n[2],
		.to = (uint32_t)MIN(n[3], DEMOTED_TO_UNPATCHED),
	};
	VEC_PUSH(&trace->demotions, demotion);
	struct trace_function *function = &trace->functions.items[demotion.function];
	function->demoted = (uint8_t)MAX(function->demoted, demotion.to);
	return true;
}

static bool read_estimate(struct trace *trace, const struct record *record)
{
	const uint64_t *n = record->numbers;
	if (n[0] >= trace->functions.count)
		return false;
	uint32_t function = (uint32_t)n[0];
	map_put(&trace->estimate_by_function, function, (uint32_t)trace->estimates.count);
	VEC_PUSH(&trace->estimates, (struct trace_estimate){
					    .function = function,
					    .calls = MIN(n[1], INT64_MAX),
					    .error = MIN(n[2], INT64_MAX),
				    });
	return true;
}

static bool read_unpatched_module(struct trace *trace, const struct record *record)
{
	uint64_t module = record->numbers[0];
	if (module >= trace->modules.count)
		return false;
	trace->modules.items[module].ran_unpatched = true;
	return true;
}

static bool read_window(struct trace *trace, const struct record *record)
{
	trace->from_ns = record->numbers[0];
	trace->snapshot_cause = record_string(record, 0);
	return true;
}

static bool (*const READERS[])(struct trace *trace, const struct record *record) = {
	[RECORD_START] = read_start,
	[RECORD_END] = read_end,
	[RECORD_PROCESS] = read_process,
	[RECORD_THREAD] = read_thread,
	[RECORD_THREAD_NAME] = read_thread_name,
	[RECORD_MODULE] = read_module,
	[RECORD_MODULE_COUNTS] = read_module_counts,
	[RECORD_SKIPPED] = read_skipped,
	[RECORD_FUNCTION] = read_function,
	[RECORD_SOURCE] = read_source,
	[RECORD_NOTICE] = read_notice,
	[RECORD_TEXT] = read_text,
	[RECORD_TASK] = read_task,
	[RECORD_FRAME] = read_frame,
	[RECORD_DEMOTION] = read_demotion,
	[RECORD_WINDOW] = read_window,
	[RECORD_ESTIMATE] = read_estimate,
	[RECORD_UNPATCHED_MODULE] = read_unpatched_module,
	[RECORD_PLACE] = read_place,
	[RECORD_POSITION] = read_position,
	[RECORD_PLACE_POSITION] = read_place_position,
	[RECORD_CALL_POSITION] = read_call_position,
	[RECORD_NAME] = read_name,
};

static bool read_record(struct trace *trace, const struct record *record)
{
	if (record->type < ARRAY_SIZE(READERS) && READERS[record->type])
		return READERS[record->type](trace, record);
	FEATURES_WITH(i, trace, read_record) {
		if (!FEATURES[i]->trace->read_record(trace, record))
			return false;
	}
	return true;
}

static bool unpack_record(struct cursor *column, struct record *record)
{
	*record = (struct record){.type = cursor_uleb(column)};
	struct cursor fields = cursor_slice(column, cursor_uleb(column));
	uint64_t count = cursor_uleb(&fields);
	for (uint64_t i = 0; i < count && !fields.failed; i++) {
		uint64_t number = cursor_uleb(&fields);
		if (i < MAX_RECORD_NUMBERS)
			record->numbers[i] = number;
	}
	record->strings = fields;
	return !column->failed && !fields.failed;
}

bool records_read(struct trace *trace, struct cursor column)
{
	while (cursor_left(&column)) {
		struct record record;
		if (!unpack_record(&column, &record) || !read_record(trace, &record))
			return false;
	}
	return true;
}

static void add_stand_ins(struct trace *trace)
{
	static const char *const names[STAND_IN_COUNT] = {
		[STAND_IN_UNKNOWN] = "[unknown]",
		[STAND_IN_KERNEL] = "[kernel]",
	};
	for (enum stand_in which = 0; which < STAND_IN_COUNT; which++)
		VEC_PUSH(&trace->functions, (struct trace_function){
						    .module = (uint32_t)trace->modules.count,
						    .symbols = names[which],
						    .symbol_count = 1,
						    .untraced = true,
					    });
	VEC_PUSH(&trace->modules, (struct trace_module){.path = "", .name = "", .build_id = ""});
	trace->has_stand_ins = true;
}

void records_conclude(struct trace *trace)
{
	VEC_EACH(function, &trace->functions)
		if (trace->modules.items[function->module].ran_unpatched)
			function->demoted = DEMOTED_TO_UNPATCHED;
	if (trace_has_samples(trace))
		add_stand_ins(trace);
	places_make_frames(trace);
}

void records_init(struct trace *trace)
{
	FEATURES_WITH(i, trace, state_size) {
		trace->features[i] = must_calloc(1, FEATURES[i]->trace->state_size);
	}
}

void records_deinit(struct trace *trace)
{
	FEATURES_WITH(i, trace, deinit_state) {
		FEATURES[i]->trace->deinit_state(trace->features[i]);
	}
	for (size_t i = 0; i < FEATURE_COUNT; i++)
		free(trace->features[i]);
	VEC_EACH(function, &trace->functions) {
		free(function->name);
		free(function->marked_name);
	}
	VEC_FREE(&trace->processes);
	VEC_FREE(&trace->threads);
	VEC_FREE(&trace->tasks);
	VEC_FREE(&trace->modules);
	VEC_FREE(&trace->functions);
	VEC_FREE(&trace->roots);
	VEC_FREE(&trace->skipped);
	VEC_FREE(&trace->demotions);
	VEC_FREE(&trace->estimates);
	map_deinit(&trace->estimate_by_function);
	VEC_FREE(&trace->unwound);
	VEC_FREE(&trace->frames);
	VEC_FREE(&trace->places);
	VEC_FREE(&trace->positions);
	map_deinit(&trace->position_by_call);
	VEC_FREE(&trace->texts);
	VEC_FREE(&trace->notices);
	VEC_FREE(&trace->gaps);
}
