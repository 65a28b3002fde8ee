#include "features/go/reading.h"

#include <string.h>

#include "base/prefix.h"
#include "code/go/names.h"
#include "features/go/cgo_command.h"
#include "features/go/gc_command.h"
#include "features/go/goroutines_command.h"
#include "features/go/timeline.h"
#include "features/table.h"

static const struct task_terms TERMS = {
	.noun = "goroutine",
	.plural = "goroutines",
	.heading = "Goroutines",
	.option = "--goroutine",
	.label_option = "--label",
	.main_start = GO_MAIN_START,
	.main_alias = GO_MAIN_ALIAS,
	.borrower_start = "(callbacks from C)",
	.borrower_idle = "in C, between callbacks",
	.too_many_live = "it has more goroutines at once than weft can hold",
	.too_many_in_all = "it has more goroutines than weft can list",
};

const struct model_hooks go_model_hooks = {
	.task_terms = &TERMS,
	.waits = &task_wait_source,
};

static bool is_library(struct trace *trace, uint32_t function)
{
	const char *name = trace_function_name(trace, function);
	// A name without a package may be C's.
	bool is_runtime = strchr(name, '.') && go_name_is_runtime(name);
	return is_runtime || starts_with(name, "sync.");
}

const struct present_hooks go_present_hooks = {
	.is_library = is_library,
	.begin_spans = go_begin_spans,
	.end_spans = go_end_spans,
	.lane_titles = {[LANE_RUNTIME] = "Collector", [LANE_PAUSES] = "World stopped"},
	.span_categories = {[SPAN_SUSPENSION] = "suspension", [SPAN_PHASE] = "collection", [SPAN_PAUSE] = "pause"},
};

static void add_filters(filter_option_vec *options, struct filter *filter)
{
	const struct option_spec specs[] = {
		{0, "goroutine", "GLOB|ID", "Only the goroutines with this start function or id", option_pattern,
		 &filter->tasks},
		{0, "label", "KEY=VALUE", "Only goroutines while they have this pprof label", option_label,
		 &filter->labels},
	};
	for (size_t i = 0; i < ARRAY_SIZE(specs); i++)
		VEC_PUSH(options, specs[i]);
}

struct section {
	bool has_collector, has_crossings;
	struct collector collector;
	struct crossings crossings;
};

static void *begin_section(struct pass *pass)
{
	struct section *section = NEW(struct section);
	section->has_collector = pass->trace->has_tasks;
	section->has_crossings = pass->trace->start.features & RECORDED_CGO;
	if (section->has_collector)
		pass_add(pass, collector_init(&section->collector, pass->trace));
	if (section->has_crossings)
		pass_add(pass, crossings_init(&section->crossings, pass->trace, pass->filter, false));
	return section;
}

static void write_section(struct reading *reading, void *state)
{
	AUTO_FREE struct section *section = state;
	if (section->has_collector) {
		json_open(&reading->json, "gc", '{');
		gc_print(reading, &section->collector);
		json_close(&reading->json, '}');
		collector_deinit(&section->collector);
	}
	if (section->has_crossings) {
		cgo_print(reading, &section->crossings);
		crossings_deinit(&section->crossings);
	}
}

const struct command_hooks go_command_hooks = {
	.commands = (const struct command *const[]){&goroutines_command, &gc_command, &cgo_command, NULL},
	.listed_after = "diff",
	.add_filters = add_filters,
	.begin_section = begin_section,
	.write_section = write_section,
};
