#include "record/sink.h"

#include "binary/source.h"

enum {
	MAX_NOTICES = 100
};

void sink_init(struct sink *sink, struct trace_writer *writer, bool kernel_clock, struct probe_cost calibrated)
{
	*sink = (struct sink){writer, .calibrated = calibrated};
	encoder_init(&sink->encoder, writer);
	clock_init(&sink->clock, kernel_clock);
}

void sink_deinit(struct sink *sink)
{
	encoder_deinit(&sink->encoder);
	map_deinit(&sink->function_by_id);
	map_deinit(&sink->start_by_function);
	map_deinit(&sink->text_by_hash);
	map_deinit(&sink->frame_by_key);
	VEC_FREE(&sink->lock_kinds);
	VEC_FREE(&sink->variables);
	off_cpu_deinit(&sink->off_cpu);
	VEC_FREE(&sink->more);
	VEC_FREE(&sink->modules);
	VEC_FREE(&sink->functions);
	strings_deinit(&sink->notices);
}

void sink_note_probe_cost(struct sink *sink, uint32_t sampled)
{
	uint64_t ps = clock_duration_ns(&sink->clock, (uint64_t)sampled * 1000) >> SAMPLE_SHIFT;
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
	return COMPARE((*(struct module *const *)a)->first_id, (*(struct module *const *)b)->first_id);
}

static void describe_skipped(struct sink *sink, struct module *module, uint32_t index)
{
	if (bitmap_has(&module->reported, index))
		return;
	bitmap_add(&module->reported, index);
	AUTO(strings_deinit) string_vec names = {0};
	plan_function_names(module->plan, index, &names);
	trace_write_skipped(sink->writer, module->trace_index, module->binary->functions.items[index].address,
			    names.items[0], module->plan->functions[index].problem);
}

void sink_add_module(struct sink *sink, struct module *module)
{
	if (module->trace_index != NO_INDEX)
		return;
	module->trace_index = trace_write_module(sink->writer, module->binary->path, module->binary->build_id);
	VEC_PUSH(&sink->modules, module);
	VEC_SORT(&sink->modules, compare_modules);
}

static void describe_missing_points(struct sink *sink, const struct plan *plan)
{
	for (size_t i = 0; plan->go && i < plan->go->warnings.count; i++)
		sink_notice(sink, plan->go->warnings.items[i]);
	for (uint32_t i = 0; i < plan->binary->functions.count; i++) {
		if (!plan->functions[i].points_lost)
			continue;
		AUTO_FREE char *name = binary_function_symbol(plan->binary, &plan->binary->functions.items[i]);
		AUTO_FREE char *notice =
			must_format("%s has no room for a probe, so what weft learns from it is missing", name);
		sink_notice(sink, notice);
	}
}

void sink_describe_module(struct sink *sink, struct module *module)
{
	describe_missing_points(sink, module->plan);
	if (!module->in_scope)
		return;
	sink_add_module(sink, module);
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

uint32_t sink_function(struct sink *sink, uint32_t id)
{
	uint32_t number = map_get(&sink->function_by_id, id);
	if (number != NO_INDEX)
		return number;
	VEC_EACH(candidate, &sink->modules) {
		struct module *module = *candidate;
		uint32_t index = id - module->first_id;
		if (index >= module->binary->functions.count)
			continue;
		AUTO(strings_deinit) string_vec names = {0};
		plan_function_names(module->plan, index, &names);
		number = trace_write_function(sink->writer, module->trace_index,
					      module->binary->functions.items[index].address, &names);
		map_put(&sink->function_by_id, id, number);
		VEC_PUSH(&sink->functions, (struct ran_function){module, index});
		break;
	}
	return number;
}

uint32_t sink_function_at(struct sink *sink, const struct code_views *code, uint64_t pc)
{
	const struct code_view *view = code_views_find(code, pc);
	uint32_t index = view ? binary_function_at(view->module->binary, pc - view->bias) : NO_INDEX;
	if (index == NO_INDEX)
		return 0;
	sink_add_module(sink, view->module);
	return sink_function(sink, view->module->first_id + index) + 1;
}

uint32_t sink_text(struct sink *sink, const char *text)
{
	uint64_t hash = hash_string(text);
	uint32_t number = map_get(&sink->text_by_hash, hash);
	if (number == NO_INDEX)
		map_put(&sink->text_by_hash, hash, number = trace_write_text(sink->writer, text));
	return number;
}

void sink_notice(struct sink *sink, const char *text)
{
	if (sink->notices.count > MAX_NOTICES)
		return;
	VEC_EACH(notice, &sink->notices)
		if (!strcmp(*notice, text))
			return;
	VEC_PUSH(&sink->notices,
		 must_strdup(sink->notices.count < MAX_NOTICES ? text : "further notices are left out"));
	trace_write_notice(sink->writer, VEC_LAST(&sink->notices));
}

static void write_module_sources(struct sink *sink, const struct module *module)
{
	struct sources *sources = sources_create(module->binary);
	for (uint32_t i = 0; i < sink->functions.count; i++) {
		const struct ran_function *function = &sink->functions.items[i];
		if (function->module != module)
			continue;

		uint32_t line;
		const char *file =
			sources_find(sources, module->binary->functions.items[function->index].address, &line);
		if (file)
			trace_write_source(sink->writer, i, file, line);
	}
	sources_destroy(sources);
}

void sink_write_sources(struct sink *sink)
{
	VEC_EACH(module, &sink->modules)
		write_module_sources(sink, *module);
}
