#include "capture/sink.h"

#include "base/demangle.h"
#include "base/units.h"
#include "code/go/module.h"
#include "code/source.h"
#include "features/locks/numbering.h"
#include "features/values/plan.h"
#include "probes/names.h"
#include "probes/solve.h"
#include "probes/store.h"

enum {
	MAX_NOTICES = 100,
	// A reader that seeks walks through at most about so many events that it does not need.
	CHECKPOINT_INTERVAL = 4 << 20,
	EVENTS_PER_CHECKPOINT_BYTE = 64,
};

static void take_chunk(struct encoder *encoder, const struct column_data columns[COLUMN_COUNT])
{
	struct sink *sink = (struct sink *)((uint8_t *)encoder - offsetof(struct sink, encoder));
	VEC_EACH(walk, &sink->walks)
		if (event_chunk_view(&sink->chunk, &sink->outline, columns))
			live_walk_chunk(*walk, &sink->chunk);
	if (sink->elider)
		elider_take(sink->elider, columns);
	else if (!sink->watcher && (!sink->flight || sink->flight->segments.count))
		trace_write_events(sink->writer, columns);
}

void sink_init(struct sink *sink, struct trace_writer *writer, bool kernel_clock, struct probe_cost calibrated)
{
	*sink = (struct sink){writer, .calibrated = calibrated, .next_checkpoint = CHECKPOINT_INTERVAL};
	encoder_init(&sink->encoder, writer);
	sink->encoder.take = take_chunk;
	clock_init(&sink->clock, kernel_clock);
	sink_recalibrate(sink, calibrated);
}

void sink_deinit(struct sink *sink)
{
	encoder_deinit(&sink->encoder);
	histogram_deinit(&sink->calibrations);
	tracker_deinit(&sink->digest);
	VEC_EACH(walk, &sink->walks)
		live_walk_destroy(*walk);
	VEC_FREE(&sink->walks);
	event_chunk_deinit(&sink->chunk);
	elider_destroy(sink->elider);
	VEC_FREE(&sink->outline.threads);
	VEC_FREE(&sink->outline.roots);
	VEC_FREE(&sink->outline.demotions);
	VEC_EACH(known, &sink->modules)
		free(known->module->numbers);
	map_deinit(&sink->start_by_function);
	map_deinit(&sink->text_by_hash);
	map_deinit(&sink->frame_by_key);
	lock_table_deinit(&sink->locks);
	off_cpu_deinit(&sink->off_cpu);
	VEC_FREE(&sink->more);
	VEC_FREE(&sink->modules);
	VEC_FREE(&sink->functions);
	strings_deinit(&sink->notices);
}

void sink_start(struct sink *sink, const struct trace_start *start)
{
	trace_write_start(sink->writer, start);
	trace_writer_flush(sink->writer);
	sink->outline.start = (struct trace_start){
		.probe_cost_ps = start->probe_cost_ps, .features = start->features, .kernel = start->kernel};
	sink->digest.walk = live_walk_create(&sink->outline, &sink->no_visitor);
	if (start->min_duration_ns)
		sink->elider = elider_create(&sink->outline, sink->writer, start->min_duration_ns);
}

void sink_add_walk(struct sink *sink, struct call_visitor *visitor)
{
	VEC_PUSH(&sink->walks, live_walk_create(&sink->outline, visitor));
}

static void write_checkpoint(struct sink *sink)
{
	AUTO_VEC byte_vec state = {0};
	AUTO_VEC byte_vec starts = {0};
	// Only a snapshot lacks the entries of the calls that are open here.
	byte_vec *wanted_starts = sink->flight ? &starts : NULL;
	uint64_t time_ns = MAX(sink->read_until_ns, sink->digest.latest_ns);
	encoder_flush(&sink->encoder);
	live_walk_save(sink->digest.walk, &state, wanted_starts);
	if (sink->flight)
		flight_begin_segment(sink->flight, time_ns);
	if (state.count <= MAX_CHUNK_SIZE / 2)
		trace_write_checkpoint(sink->writer, time_ns, &state, wanted_starts);
	sink->next_checkpoint = sink->events + MAX(CHECKPOINT_INTERVAL, EVENTS_PER_CHECKPOINT_BYTE * state.count);
}

void sink_begin_round(struct sink *sink, uint64_t until_ns)
{
	tracker_end_round(&sink->digest);
	if (sink->flight)
		flight_forget_ended(sink->flight);
	bool is_due = sink->flight ? flight_needs_segment(sink->flight) : sink->events >= sink->next_checkpoint;
	if (is_due && !sink->skimming && !sink->watcher)
		write_checkpoint(sink);
	encoder_begin_round(&sink->encoder);
	sink->read_until_ns = MAX(sink->read_until_ns, until_ns);
}

void sink_flush(struct sink *sink)
{
	encoder_flush(&sink->encoder);
	if (sink->elider)
		elider_write_totals(sink->elider);
	trace_writer_flush(sink->writer);
}

struct trace_end sink_end(const struct sink *sink)
{
	// Totals of short calls have had the first figure taken out.
	struct probe_cost cost = sink->elider ? sink->calibrated : sink_probe_cost(sink);
	return (struct trace_end){clock_latest_ns(&sink->clock),
				  sink->events,
				  sink->calls,
				  sink->lost_events + sink->off_cpu.lost,
				  false,
				  cost.typical_ps,
				  cost.error_ps};
}

uint32_t sink_add_process(struct sink *sink, uint32_t pid, uint32_t parent_pid, const char *command,
			  enum process_origin origin)
{
	sink->processes += origin != ORIGIN_EXEC;
	struct trace_process process = {.pid = pid, .parent_pid = parent_pid, .command = command, .origin = origin};
	uint32_t number = sink->flight ? roster_add_process(&sink->flight->roster, &process)
				       : trace_write_process(sink->writer, pid, parent_pid, command, origin);
	sink->outline.processes.count = MAX(sink->outline.processes.count, (size_t)number + 1);
	return number;
}

uint32_t sink_add_thread(struct sink *sink, uint32_t process, uint32_t tid)
{
	uint32_t number = sink->flight ? roster_add_thread(&sink->flight->roster, process, tid)
				       : trace_write_thread(sink->writer, process, tid);
	VEC_EXTEND_TO(&sink->outline.threads, (size_t)number + 1);
	sink->outline.threads.items[number] = (struct trace_thread){.process = process, .tid = tid, .name = ""};
	return number;
}

void sink_name_thread(struct sink *sink, uint32_t thread, const char *name)
{
	if (sink->flight)
		roster_name_thread(&sink->flight->roster, thread, name);
	else
		trace_write_thread_name(sink->writer, thread, name);
}

void sink_end_thread(struct sink *sink, uint32_t thread)
{
	if (sink->flight)
		roster_end_thread(&sink->flight->roster, thread);
}

void sink_end_process(struct sink *sink, uint32_t process)
{
	if (sink->flight)
		roster_end_process(&sink->flight->roster, process);
}

void sink_add_task(struct sink *sink, const struct trace_task *goroutine)
{
	trace_write_task(sink->writer, goroutine);
	live_walk_meet(sink->digest.walk, goroutine);
}

void sink_demote(struct sink *sink, struct trace_demotion demotion)
{
	VEC_PUSH(&sink->outline.demotions, demotion);
	trace_write_demotion(sink->writer, &demotion);
	if (sink->watcher)
		sink->watcher->demote(sink->watcher, demotion.function, demotion.to);
}

void sink_recalibrate(struct sink *sink, struct probe_cost cost)
{
	if (sink->elider)
		return;
	histogram_add(&sink->calibrations, cost.typical_ps, 1);
	if (sink->calibration_count++ == 0)
		return;
	uint64_t median_ps = histogram_value_at(&sink->calibrations, (sink->calibration_count + 1) / 2);
	sink->calibrated = (struct probe_cost){median_ps, sink->calibrated.error_ps * median_ps /
								  MAX(sink->calibrated.typical_ps, 1)};
}

void sink_note_probe_cost(struct sink *sink, uint32_t sampled)
{
	uint64_t ps = clock_duration_ns(&sink->clock, (uint64_t)sampled * 1000) >> TIMING_SHIFT;
	// Anything further off met an interrupt, or is nonsense.
	if (ps <= sink->calibrated.typical_ps / 2 || ps > 2 * sink->calibrated.typical_ps)
		return;
	sink->sampled_ps += ps;
	sink->samples++;
}

struct probe_cost sink_probe_cost(const struct sink *sink)
{
	struct probe_cost cost = sink->calibrated;
	uint64_t typical_ps = (cost.typical_ps + sink->sampled_ps) / (1 + sink->samples);
	return (struct probe_cost){typical_ps, cost.error_ps * typical_ps / MAX(cost.typical_ps, 1)};
}

static int compare_modules(const void *a, const void *b)
{
	return COMPARE(((const struct known_module *)a)->first_id, ((const struct known_module *)b)->first_id);
}

static void describe_skipped(struct sink *sink, struct module *module, uint32_t index)
{
	if (bitmap_has(&module->reported, index))
		return;
	bitmap_add(&module->reported, index);
	AUTO(strings_deinit) string_vec names = {0};
	plan_function_names(module->plan, index, &names);
	trace_write_skipped(sink->writer, module->trace_index, module->binary->functions.items[index].address,
			    names.items[0], plan_problem(module->plan, index));
}

// Makes its functions known to sink_function().
static void sink_add_module(struct sink *sink, struct module *module)
{
	if (module->trace_index != NO_INDEX)
		return;
	module->trace_index = trace_write_module(sink->writer, module->binary->path, module->binary->build_id,
						 go_module(module->binary));
	if (module->binary->functions.count)
		VEC_PUSH(&sink->modules, (struct known_module){module->first_id, module});
	VEC_SORT(&sink->modules, compare_modules);
}

static void describe_missing_points(struct sink *sink, const struct plan *plan)
{
	VEC_EACH(notice, &plan->notices)
		sink_notice(sink, *notice);
	for (uint32_t i = 0; i < plan->binary->functions.count; i++) {
		if (!plan->functions[i].points_lost)
			continue;
		AUTO_FREE char *name = binary_function_symbol(plan->binary, &plan->binary->functions.items[i]);
		AUTO_FREE char *notice =
			must_format("%s has no room for a probe, so what weft learns from it is missing", name);
		sink_notice(sink, notice);
	}
}

// The catalog's lock is held too.
static void copy_traits(struct module *module)
{
	size_t count = module->binary->functions.count;
	if (!module->traits)
		module->traits = NEW_ARRAY(uint8_t, count);
	for (uint32_t i = 0; i < count; i++) {
		const struct function_plan *function = &module->plan->functions[i];
		bool is_traced = function->selected && plan_traces(module->plan, i);
		module->traits[i] = (is_traced ? TRAIT_TRACED : 0) | (function->root ? TRAIT_ROOT : 0) |
				    (function->shares_exits ? TRAIT_SHARES_EXITS : 0);
	}
}

void sink_describe_module(struct sink *sink, struct module *module)
{
	copy_traits(module);
	describe_missing_points(sink, module->plan);
	if (module->in_scope || go_module(module->binary))
		sink_add_module(sink, module);
	if (!module->in_scope)
		return;
	uint64_t selected = 0, traced = 0;
	for (uint32_t i = 0; i < module->binary->functions.count; i++) {
		const struct function_plan *function = &module->plan->functions[i];
		if (!function->selected || function->fragment)
			continue;
		selected++;
		if (plan_traces(module->plan, i))
			traced++;
		else
			describe_skipped(sink, module, i);
	}
	if (selected != module->selected_count || traced != module->traced_count)
		trace_write_module_counts(sink->writer, module->trace_index, selected, traced);
	module->selected_count = selected;
	module->traced_count = traced;
}

// Returns its number plus one, or 0.
static uint32_t describe_enumeration(struct sink *sink, struct enumeration *enumeration)
{
	if (!enumeration || enumeration->trace_number || !enumeration->enumerators.count)
		return enumeration ? enumeration->trace_number : 0;
	VEC_EACH(enumerator, &enumeration->enumerators)
		trace_write_enumerator(sink->writer, sink->enumerations, enumerator->value, enumerator->name);
	return enumeration->trace_number = ++sink->enumerations;
}

static void describe_values(struct sink *sink, enum parameter_role role, uint32_t owner, const shape_vec *shapes)
{
	VEC_EACH(shape, shapes)
		trace_write_parameter(sink->writer, role, owner,
				      &(struct trace_parameter){shape->name ? shape->name : "",
								describe_enumeration(sink, shape->enumeration),
								shape->type, shape->size, shape->word});
}

void sink_describe_markers(struct sink *sink, const chosen_probe_vec *markers)
{
	for (; sink->markers < markers->count; sink->markers++)
		describe_values(sink, ROLE_PROBE_ARGUMENT,
				trace_write_static_probe(sink->writer, markers->items[sink->markers].name),
				&markers->items[sink->markers].shapes);
}

static uint32_t add_function(struct sink *sink, struct module *module, uint32_t index)
{
	AUTO(strings_deinit) string_vec names = {0};
	plan_function_names(module->plan, index, &names);
	// Only a census of goroutines names a function before its module is described, and that holds the catalog's
	// lock.
	if (!module->traits)
		copy_traits(module);
	bool root = module->traits[index] & TRAIT_ROOT;
	bool traced = module->traits[index] & TRAIT_TRACED;
	unsigned flags = (root ? FUNCTION_IS_ROOT : 0) | (traced ? FUNCTION_IS_TRACED : FUNCTION_IS_UNTRACED);
	uint32_t number = trace_write_function(sink->writer, module->trace_index,
					       module->binary->functions.items[index].address, flags, &names);
	const struct function_values *values = value_plan_function(module->plan, index);
	if (values) {
		describe_values(sink, ROLE_ARGUMENT, number, &values->arguments);
		describe_values(sink, ROLE_RESULT, number, &values->results);
	}
	VEC_PUSH(&sink->functions, (struct ran_function){module, index});
	sink->outline.functions.count++;
	if (root)
		VEC_PUSH(&sink->outline.roots, number);
	if (sink->watcher)
		sink->watcher->introduce(sink->watcher, names.items[0], module->binary->name);
	return number;
}

uint32_t sink_function(struct sink *sink, uint32_t id)
{
	size_t before = COUNT_UP_TO(sink->modules.items, sink->modules.count, first_id, id);
	struct module *module = before ? sink->modules.items[before - 1].module : NULL;
	if (!module || id - module->first_id >= module->binary->functions.count)
		return NO_INDEX;
	if (!module->numbers)
		module->numbers = NEW_ARRAY(uint32_t, module->binary->functions.count);
	uint32_t *number = &module->numbers[id - module->first_id];
	if (!*number)
		*number = add_function(sink, module, id - module->first_id) + 1;
	return *number - 1;
}

char *sink_function_name(const struct sink *sink, uint32_t number)
{
	AUTO(strings_deinit) string_vec names = {0};
	plan_function_names(sink->functions.items[number].module->plan, sink->functions.items[number].index, &names);
	return demangle_name(names.items[0]);
}

uint32_t sink_function_at(struct sink *sink, const struct code_views *code, uint64_t pc)
{
	struct code_place at = code_views_locate(code, pc);
	if (at.function == NO_INDEX)
		return 0;
	sink_add_module(sink, at.view->module);
	return sink_function(sink, at.view->module->first_id + at.function) + 1;
}

uint32_t sink_text(struct sink *sink, const char *text)
{
	uint64_t hash = hash_string(text);
	uint32_t number = map_get(&sink->text_by_hash, hash);
	if (number == NO_INDEX)
		map_put(&sink->text_by_hash, hash, number = trace_write_text(sink->writer, text));
	return number;
}

static void add_notice(struct sink *sink, const char *text, bool is_gap)
{
	// The first gap is what marks the trace as incomplete, so it is kept however many notices came before.
	bool is_first_gap = is_gap && !sink->has_gap;
	if (sink->notices.count >= MAX_NOTICES && !is_first_gap)
		text = "further notices are left out";
	VEC_EACH(notice, &sink->notices)
		if (!strcmp(*notice, text))
			return;
	sink->has_gap |= is_gap;
	VEC_PUSH(&sink->notices, must_strdup(text));
	(is_gap ? trace_write_gap : trace_write_notice)(sink->writer, text);
}

void sink_notice(struct sink *sink, const char *text)
{
	add_notice(sink, text, false);
}

void sink_gap(struct sink *sink, const char *text)
{
	add_notice(sink, text, true);
}

static void write_module_sources(struct sink *sink, const struct module *module)
{
	struct sources *sources = NULL;
	for (uint32_t i = (uint32_t)sink->named_functions; i < sink->functions.count; i++) {
		const struct ran_function *function = &sink->functions.items[i];
		if (function->module != module)
			continue;
		sources = sources ? sources : sources_create(module->binary);
		uint32_t line;
		const char *file =
			sources_find(sources, module->binary->functions.items[function->index].address, &line);
		if (file)
			trace_write_source(sink->writer, i, file, line);
	}
	if (sources)
		sources_destroy(sources);
}

void sink_write_names(struct sink *sink)
{
	VEC_EACH(known, &sink->modules)
		if (known->module->numbers)
			write_module_sources(sink, known->module);
	sink->named_functions = sink->functions.count;
	locks_write_names(sink);
}
