// The profile.proto of pprof. A function is one location, whose id is its number plus one. Inlined ones
// share a location with the function that holds them.
#include "present/pprof.h"

#include "analysis/stack_totals.h"
#include "present/gzip.h"
#include "present/protobuf.h"

enum field {
	PROFILE_TYPE = 1,
	PROFILE_SAMPLE = 2,
	PROFILE_MAPPING = 3,
	PROFILE_LOCATION = 4,
	PROFILE_FUNCTION = 5,
	PROFILE_TEXT = 6,
	PROFILE_TIME = 9,
	PROFILE_DURATION = 10,
	PROFILE_PERIOD_TYPE = 11,
	PROFILE_PERIOD = 12,
	PROFILE_DEFAULT_TYPE = 14,
	SAMPLE_LOCATIONS = 1,
	SAMPLE_VALUES = 2,
	SAMPLE_LABEL = 3,
	ITEM_ID = 1,
	MAPPING_LIMIT = 3,
	MAPPING_FILE = 5,
	MAPPING_BUILD_ID = 6,
	MAPPING_HAS_FUNCTIONS = 7,
	LOCATION_MAPPING = 2,
	LOCATION_ADDRESS = 3,
	LOCATION_LINE = 4,
	LINE_FUNCTION = 1,
	LINE_NUMBER = 2,
	FUNCTION_NAME = 2,
	FUNCTION_SYMBOL = 3,
	FUNCTION_FILE = 4,
	FUNCTION_LINE = 5,
};

enum {
	// Further out, a stack keeps only each function's outermost call, which is all that cumulative times need.
	WHOLE_FRAMES = 256,
	// These follow the trace's functions.
	PLACE_UNKNOWN = 0,
	PLACE_AWAY = 1,
	PLACE_COUNT = 2,
};

struct writer {
	byte_vec bytes;
	struct trace *trace;
	struct samples samples;
	struct string_table texts;
	index_vec types;
	uint32_t *first_calls; // for each node, the nearest one at or above it that is not recursive
	struct map location_by_key;
	byte_vec locations; // the shared ones
};

// A type and its unit, or a label's key and its value.
static void write_pair(struct writer *writer, enum field field, const char *first, const char *second)
{
	size_t pair = proto_open(&writer->bytes, field);
	proto_number(&writer->bytes, 1, string_table_add(&writer->texts, first));
	proto_number(&writer->bytes, 2, string_table_add(&writer->texts, second));
	proto_close(&writer->bytes, pair);
}

static void add_type(struct writer *writer, enum sample_value value, const char *name, const char *unit)
{
	VEC_PUSH(&writer->types, value);
	write_pair(writer, PROFILE_TYPE, name, unit);
}

static void write_types(struct writer *writer)
{
	add_type(writer, SAMPLE_CALLS, "calls", "count");
	add_type(writer, SAMPLE_SELF_NS, "wall", "nanoseconds");
	for (enum wait_level level = 0; level < WAIT_LEVEL_COUNT; level++) {
		const struct wait_source *source = wait_source_at(writer->trace, level);
		if (source && (SAMPLED_WAIT_LEVELS & 1U << level))
			add_type(writer, SAMPLE_WAIT_NS + level, source->time_name, "nanoseconds");
	}
	if (trace_has_samples(writer->trace)) {
		add_type(writer, SAMPLE_CPU_COUNT, "samples", "count");
		add_type(writer, SAMPLE_CPU_NS, "cpu", "nanoseconds");
	}
	const char *usual = calls_yield_to_samples(writer->trace, &writer->samples.summary) ? "cpu" : "wall";
	write_pair(writer, PROFILE_PERIOD_TYPE, usual, "nanoseconds");
	proto_number(&writer->bytes, PROFILE_PERIOD, 1);
	proto_number(&writer->bytes, PROFILE_DEFAULT_TYPE, string_table_add(&writer->texts, usual));
}

static void write_line(byte_vec *out, uint64_t function_id, uint32_t number)
{
	size_t line = proto_open(out, LOCATION_LINE);
	proto_number(out, LINE_FUNCTION, function_id);
	proto_number(out, LINE_NUMBER, number);
	proto_close(out, line);
}

// For an inlined function's node. Leaves `*node` at the function that holds it.
static uint64_t share_location(struct writer *writer, uint32_t *node)
{
	const struct tree_node *nodes = writer->samples.stacks.nodes.items;
	AUTO_VEC index_vec functions = {0};
	VEC_PUSH(&functions, nodes[*node].function);
	uint64_t key = hash_mix(0, VEC_LAST(&functions));
	while (trace_is_inlined(writer->trace, VEC_LAST(&functions)) && nodes[*node].parent != NO_INDEX &&
	       nodes[nodes[*node].parent].function != NO_INDEX && functions.count < MAX_INLINE_DEPTH) {
		*node = nodes[*node].parent;
		VEC_PUSH(&functions, nodes[*node].function);
		key = hash_mix(key, VEC_LAST(&functions));
	}
	uint32_t id = map_get(&writer->location_by_key, key);
	if (id != NO_INDEX)
		return id;
	id = (uint32_t)(writer->trace->functions.count + 1 + PLACE_COUNT + writer->location_by_key.count);
	map_put(&writer->location_by_key, key, id);
	size_t item = proto_open(&writer->locations, PROFILE_LOCATION);
	proto_number(&writer->locations, ITEM_ID, id);
	proto_number(&writer->locations, LOCATION_MAPPING,
		     writer->trace->functions.items[functions.items[0]].module + 1);
	VEC_EACH(function, &functions)
		write_line(&writer->locations, *function + 1, writer->trace->functions.items[*function].line);
	proto_close(&writer->locations, item);
	return id;
}

static void write_stack(struct writer *writer, uint32_t node, bool away)
{
	const struct tree_node *nodes = writer->samples.stacks.nodes.items;
	uint64_t places = writer->trace->functions.count + 1;
	size_t list = proto_open(&writer->bytes, SAMPLE_LOCATIONS);
	if (away || node == NO_INDEX)
		bytes_uleb(&writer->bytes, places + (away ? PLACE_AWAY : PLACE_UNKNOWN));
	for (size_t count = 1; node != NO_INDEX; count++) {
		uint32_t function = nodes[node].function;
		uint64_t own = function == NO_INDEX ? places + PLACE_UNKNOWN : function + 1;
		bytes_uleb(&writer->bytes,
			   trace_is_inlined(writer->trace, function) ? share_location(writer, &node) : own);
		node = nodes[node].parent;
		if (count >= WHOLE_FRAMES && node != NO_INDEX)
			node = writer->first_calls[node];
	}
	proto_close(&writer->bytes, list);
}

static void write_sample(struct writer *writer, const struct sample *row, const uint64_t *values, bool away)
{
	const struct string_table *sets = &writer->samples.label_sets;
	size_t sample = proto_open(&writer->bytes, PROFILE_SAMPLE);
	write_stack(writer, row->node, away);
	size_t list = proto_open(&writer->bytes, SAMPLE_VALUES);
	VEC_EACH(type, &writer->types)
		bytes_uleb(&writer->bytes, values[*type]);
	proto_close(&writer->bytes, list);
	for (struct cursor labels = cursor_over(sets->texts.items[row->labels], sets->sizes.items[row->labels]);
	     cursor_left(&labels);) {
		const char *key = cursor_string(&labels);
		write_pair(writer, SAMPLE_LABEL, key, cursor_string(&labels));
	}
	proto_close(&writer->bytes, sample);
}

static void write_samples(struct writer *writer)
{
	const struct tree *stacks = &writer->samples.stacks;
	writer->first_calls = NEW_ARRAY(uint32_t, stacks->nodes.count);
	for (uint32_t i = 0; i < stacks->nodes.count; i++) {
		const struct tree_node *node = &stacks->nodes.items[i];
		writer->first_calls[i] =
			node->recursive && node->parent != NO_INDEX ? writer->first_calls[node->parent] : i;
	}
	VEC_EACH(row, &writer->samples.rows) {
		write_sample(writer, row, row->values, false);
		if ((int64_t)row->values[SAMPLE_AWAY_NS] > 0)
			write_sample(writer, row,
				     (uint64_t[SAMPLE_VALUE_COUNT]){[SAMPLE_SELF_NS] = row->values[SAMPLE_AWAY_NS]},
				     true);
	}
	free(writer->first_calls);
}

static void write_place(struct writer *writer, uint64_t id, const char *name, const struct trace_function *function)
{
	byte_vec *out = &writer->bytes;
	size_t item = proto_open(out, PROFILE_FUNCTION);
	proto_number(out, ITEM_ID, id);
	proto_number(out, FUNCTION_NAME, string_table_add(&writer->texts, name));
	// pprof shortens a name in its own way if the symbol equals it.
	if (function && strcmp(function->symbols, name) != 0)
		proto_number(out, FUNCTION_SYMBOL, string_table_add(&writer->texts, function->symbols));
	if (function && function->file) {
		proto_number(out, FUNCTION_FILE, string_table_add(&writer->texts, function->file));
		proto_number(out, FUNCTION_LINE, function->line);
	}
	proto_close(out, item);
	item = proto_open(out, PROFILE_LOCATION);
	proto_number(out, ITEM_ID, id);
	if (function) {
		proto_number(out, LOCATION_MAPPING, function->module + 1);
		proto_number(out, LOCATION_ADDRESS, function->address);
	}
	write_line(out, id, function ? function->line : 0);
	proto_close(out, item);
}

// Addresses are in each file's own terms, so every mapping starts at 0.
static void write_places(struct writer *writer)
{
	struct trace *trace = writer->trace;
	AUTO_FREE uint64_t *limits = NEW_ARRAY(uint64_t, trace->modules.count);
	for (uint32_t i = 0; i < trace->functions.count; i++) {
		const struct trace_function *function = &trace->functions.items[i];
		limits[function->module] = MAX(limits[function->module], function->address + 1);
		write_place(writer, i + 1, trace_function_name(trace, i), function);
	}
	const char *const names[PLACE_COUNT] = {"(unknown)",
						writer->samples.summary.lost_events ? "(parked or lost)" : "(parked)"};
	for (size_t i = 0; i < PLACE_COUNT; i++)
		write_place(writer, trace->functions.count + 1 + i, names[i], NULL);
	for (uint32_t i = 0; i < trace->modules.count; i++) {
		size_t mapping = proto_open(&writer->bytes, PROFILE_MAPPING);
		proto_number(&writer->bytes, ITEM_ID, i + 1);
		proto_number(&writer->bytes, MAPPING_LIMIT, limits[i]);
		proto_number(&writer->bytes, MAPPING_FILE,
			     string_table_add(&writer->texts, trace->modules.items[i].path));
		proto_number(&writer->bytes, MAPPING_BUILD_ID,
			     string_table_add(&writer->texts, trace->modules.items[i].build_id));
		proto_number(&writer->bytes, MAPPING_HAS_FUNCTIONS, true);
		proto_close(&writer->bytes, mapping);
	}
}

struct walk_summary pprof_write(FILE *out, struct trace *trace, struct filter *filter)
{
	struct writer writer = {.trace = trace};
	samples_init(&writer.samples, trace, filter);
	struct walk_summary summary = writer.samples.summary;
	uint64_t to_ns = MIN(filter->to_ns, summary.duration_ns);
	uint64_t from_ns = MIN(MAX(filter->from_ns, trace->from_ns), to_ns);
	string_table_add(&writer.texts, "");
	write_types(&writer);
	write_samples(&writer);
	write_places(&writer);
	bytes_append(&writer.bytes, writer.locations.items, writer.locations.count);
	proto_number(&writer.bytes, PROFILE_TIME, trace->start.wall_ns + from_ns);
	proto_number(&writer.bytes, PROFILE_DURATION, to_ns - from_ns);
	VEC_EACH(text, &writer.texts.texts)
		proto_text(&writer.bytes, PROFILE_TEXT, *text);
	AUTO_VEC byte_vec packed = {0};
	gzip_append(&packed, writer.bytes.items, writer.bytes.count);
	fwrite(packed.items, 1, packed.count, out);
	VEC_FREE(&writer.bytes);
	VEC_FREE(&writer.types);
	VEC_FREE(&writer.locations);
	map_deinit(&writer.location_by_key);
	string_table_deinit(&writer.texts);
	samples_deinit(&writer.samples);
	return summary;
}
