#include "present/rows.h"

#include "model/instant.h"
#include "model/steps.h"

enum {
	MOST_FRAMES = 256
};

struct row_walker {
	struct call_visitor visitor;
	struct trace *trace;
	struct row_sink *sink;
	string_vec programs; // by process
	bool *has_fields;    // by function
};

static void add_row(struct row_walker *walker, struct export_row *row)
{
	row->process = walker->programs.items[trace_process_of(walker->trace, row->call->thread)];
	walker->visitor.done |= !walker->sink->add(walker->sink, row);
}

// Only a visitor that sees entries is told depths.
ALWAYS_INLINE uint32_t enter(struct call_visitor *visitor, const struct call *call)
{
	(void)visitor, (void)call;
	return 0;
}

static void leave(struct call_visitor *visitor, const struct call *call)
{
	struct row_walker *walker = (struct row_walker *)visitor;
	struct export_row row = {
		.type = call->inherited ? "inherited" : "call",
		.name = trace_function_name(walker->trace, call->function),
		.module = trace_module_name_of(walker->trace, call->function),
		.call = call,
		.start_ns = call->frame->start_ns,
		.is_call = true,
		.is_inlined = trace_is_inlined(walker->trace, call->function),
		.has_fields = walker->has_fields[call->function],
	};
	add_row(walker, &row);
}

static void run_ordinary(struct walk *walk, struct thread_state *thread, const struct event_chunk *chunk,
			 struct event_run *run)
{
	step_ordinary(walk, thread, chunk, run, enter, leave);
}

static void add_sample(struct call_visitor *visitor, const struct cpu_sample *sample)
{
	struct row_walker *walker = (struct row_walker *)visitor;
	struct call place = {
		.thread = sample->thread,
		.task = sample->task,
		.depth = sample->call_count ? sample->calls[sample->call_count - 1].depth : 0,
	};
	struct export_row row = {.type = "sample", .call = &place, .start_ns = sample->time_ns, .sample = sample};
	if (sample->function != NO_INDEX) {
		row.name = trace_function_name(walker->trace, sample->function);
		row.is_inlined = trace_is_inlined(walker->trace, sample->function);
		row.module = trace_module_name_or_null(walker->trace, sample->function);
	}
	add_row(walker, &row);
}

static void on_event(struct call_visitor *visitor, const struct event_context *now)
{
	struct row_walker *walker = (struct row_walker *)visitor;
	struct instant instant;
	if (!instant_from_event(&instant, walker->trace, now))
		return;
	struct export_row row = {
		.type = "probe",
		.name = instant.name,
		.call = &instant.call,
		.start_ns = now->time_ns,
		.is_instant = true,
		.has_fields = true,
	};
	add_row(walker, &row);
}

struct walk_summary rows_walk(struct trace *trace, struct filter *filter, struct row_sink *sink)
{
	struct row_walker walker = {
		.visitor =
			{
				.enter = enter,
				.leave = leave,
				.sample = add_sample,
				.on_event = instants_are_in(trace) ? on_event : NULL,
				.run_ordinary = run_ordinary,
				.wants_payloads = true,
			},
		.trace = trace,
		.sink = sink,
	};
	for (uint32_t i = 0; i < trace->processes.count; i++)
		VEC_PUSH(&walker.programs, trace_program_name(trace, i));
	AUTO_FREE bool *has_fields = walker.has_fields = NEW_ARRAY(bool, trace->functions.count);
	for (uint32_t i = 0; i < trace->functions.count; i++)
		has_fields[i] = fields_of(trace, PAYLOAD_OF_ENTRY, i, NULL).count ||
				fields_of(trace, PAYLOAD_OF_EXIT, i, NULL).count;
	struct walk_summary summary = calls_walk(trace, filter, &walker.visitor);
	if (sink->finish)
		sink->finish(sink);
	strings_deinit(&walker.programs);
	return summary;
}

struct fields row_arguments(const struct trace *trace, const struct export_row *row)
{
	if (row->sample)
		return (struct fields){0};
	return fields_of_call(trace, row->is_instant ? PAYLOAD_OF_INSTANT : PAYLOAD_OF_ENTRY, row->call);
}

struct fields row_results(const struct trace *trace, const struct export_row *row)
{
	return row->is_call ? fields_of_call(trace, PAYLOAD_OF_EXIT, row->call) : (struct fields){0};
}

char *row_field_text(const struct fields *fields, size_t index)
{
	struct datum datum = fields_get(fields, index).datum;
	if (datum.text)
		return datum_string(&datum);
	return datum.type != DATUM_UNKNOWN && datum.type != DATUM_STRING ? datum_describe(&datum) : NULL;
}

void row_list_stack(const struct trace *trace, const struct export_row *row, index_vec *functions)
{
	functions->count = 0;
	if (row->sample)
		cpu_sample_list_stack(trace, row->sample, MOST_FRAMES, functions);
}
