#include "features/values/call_points.h"

#include "base/demangle.h"
#include "features/values/plan.h"
#include "probes/names.h"
#include "probes/requests.h"

// The words of a native function's results, which are the same for all so that a tail call can supply them.
enum {
	RESULT_INTEGER,
	RESULT_FLOAT,
};

static struct capturing *obtain_results(struct plan *plan, uint32_t function)
{
	struct capturing *results = capturing_find(plan, function, WORD_EXIT);
	if (results)
		return results;
	struct point point = {.word = WORD_EXIT, .place = POINT_AT_RETURNS};
	return capturing_add_point(plan, function, point, &(struct capturing){0});
}

// A place on the stack that only the user has vouched for may lie beyond its end, so the agent reads it.
static void add_word(struct capturing *capturing, struct location place, uint8_t size, bool trusted)
{
	assert(capturing->count < PROBE_MAX_VALUES);
	struct capture *value = &capturing->values[capturing->count];
	struct fetch *fetch = &capturing->recipe.fetches[capturing->count];
	capturing->count++;
	uint32_t offset = (uint32_t)(place.number + MACHINE_CALL_FRAME_SIZE);
	if (place.kind == LOCATION_CONSTANT) {
		*value = capture_number(CAPTURE_CONSTANT, (uint64_t)place.number);
	} else if (place.kind != LOCATION_STACK) {
		*value = capture_register((uint8_t)place.number);
	} else if (trusted) {
		*value = capture_load(capture_register(MACHINE_DWARF_SP), offset);
	} else {
		*value = capture_register(MACHINE_DWARF_SP);
		*fetch = (struct fetch){.size = size, .displacement = (int32_t)offset};
	}
}

static struct value_shape shape_of(const struct plan *plan, const struct parameter *parameter)
{
	const struct type *type = &parameter->type;
	struct value_shape shape = {.type = parameter->places[0].kind ? type->shown : VALUE_UNKNOWN,
				    .size = type->scalars[0].size};
	if (parameter->name && strcmp(parameter->name, "_") != 0)
		shape.name = must_strdup(parameter->name);
	if (type->enumeration)
		shape.enumeration = value_plan(plan)->enumerations.items.items[type->enumeration - 1];
	return shape;
}

static void add_parameters(const struct plan *plan, const parameter_vec *parameters, bool trusted,
			   struct capturing *capturing, shape_vec *shapes)
{
	VEC_EACH(parameter, parameters) {
		struct value_shape shape = shape_of(plan, parameter);
		bool counted = shape.type == VALUE_STRING && parameter->type.aggregate;
		shape.word = capturing->count;
		if (capturing->count + 1 + counted > PROBE_MAX_VALUES)
			shape.type = VALUE_UNKNOWN;
		if (shape.type)
			add_word(capturing, parameter->places[shape.type == VALUE_LENGTH], shape.size, trusted);
		if (shape.type == VALUE_STRING)
			capturing->recipe.fetches[shape.word].string = counted ? STRING_COUNTED : STRING_TERMINATED;
		if (shape.type && counted)
			add_word(capturing, parameter->places[1], shape.size, trusted);
		VEC_PUSH(shapes, shape);
	}
}

// Returns whether that is new.
static bool want_native_results(struct capturing *results, uint8_t count, bool string)
{
	bool changes = results->count < count || (string && !results->recipe.fetches[RESULT_INTEGER].string);
	while (results->count < count)
		add_word(results, abi_result(results->count == RESULT_FLOAT), sizeof(uint64_t), true);
	if (string)
		results->recipe.fetches[RESULT_INTEGER].string = STRING_TERMINATED;
	return changes;
}

static void add_results(struct plan *plan, uint32_t function, const parameter_vec *results, bool trusted,
			shape_vec *shapes)
{
	struct capturing own = {0};
	if (value_plan_language(plan, function)) {
		add_parameters(plan, results, trusted, &own, shapes);
	} else if (results->count) {
		struct value_shape shape = shape_of(plan, results->items);
		shape.word = shape.type == VALUE_FLOAT ? RESULT_FLOAT : RESULT_INTEGER;
		want_native_results(&own, shape.type ? shape.word + 1 : 0, shape.type == VALUE_STRING);
		VEC_PUSH(shapes, shape);
	}
	if (own.count)
		*obtain_results(plan, function) = own;
}

// Makes its exits record only the calls that passed the tests at its entry.
static void guard(struct plan *plan, uint32_t index, struct capturing *arguments)
{
	const struct value_language *language = value_plan_language(plan, index);
	if (language && !language->find_frame_key(plan, index, &arguments->key))
		return;
	struct capturing *results = obtain_results(plan, index);
	arguments->guarded = results->guarded = true;
	results->key = arguments->key;
}

static void say_left_out(struct plan *plan, uint32_t function, const char *reason)
{
	AUTO(strings_deinit) string_vec names = {0};
	plan_function_names(plan, function, &names);
	AUTO_FREE char *name = demangle_name(names.items[0]);
	plan_notice_limited(plan, must_format("--when leaves out %s%s", name, reason));
}

static void say_untyped(struct plan *plan, const struct value_request *request)
{
	const char *problem = placer_problem(&value_plan(plan)->placer);
	AUTO_FREE char *cause =
		problem ? must_format("%s; or", problem)
			: must_format("%s has no debug information for %s;", plan->binary->name, request->text);
	plan_notice_limited(plan,
			    must_format("%s give the types, as in --args '%s(int,str)->int'", cause, request->text));
}

bool call_points_add(struct plan *plan, uint32_t function, const void *option)
{
	const struct value_request *request = option;
	struct placer *placer = &value_plan_obtain(plan)->placer;
	AUTO(signature_deinit) struct signature signature = {0};
	if (plan->untraceable || plan->binary->functions.items[function].adapter)
		return true;
	bool typed = placer_describe(placer, function, request, &signature);
	placer->any_typed |= typed;
	if (!typed && request->glob.items->exact)
		say_untyped(plan, request);
	else if (!typed)
		placer->untyped = request;
	struct function_values *shapes = value_plan_obtain_function(plan, function);
	struct capturing arguments = {.root = plan->functions[function].root};
	add_parameters(plan, &signature.parameters, !request->typed, &arguments, &shapes->arguments);
	AUTO_FREE char *reason = request_bind(request, &shapes->arguments, &arguments);
	if (reason) {
		say_left_out(plan, function, reason);
		return false;
	}
	add_results(plan, function, &signature.results, !request->typed, &shapes->results);
	if (!arguments.count)
		return true;
	struct capturing *added = capturing_add_point(
		plan, function, (struct point){.word = WORD_ENTER, .place = POINT_AT_ENTRY}, &arguments);
	if (added->tests.count) {
		plan->functions[function].filtered = true;
		guard(plan, function, added);
	}
	return true;
}

bool call_points_pass_on(const struct plan *from_plan, uint32_t from, struct plan *to_plan, uint32_t to)
{
	const struct capturing *wanted = capturing_find(from_plan, from, WORD_EXIT);
	if (!wanted || !wanted->count || value_plan_language(from_plan, from) || value_plan_language(to_plan, to))
		return false;
	bool is_string = wanted->recipe.fetches[RESULT_INTEGER].string;
	if (!want_native_results(obtain_results(to_plan, to), wanted->count, is_string))
		return false;
	plan_note_new_points(to_plan, to);
	return true;
}

bool call_points_unguard_exits(struct plan *plan, uint32_t function)
{
	struct capturing *results = capturing_find(plan, function, WORD_EXIT);
	if (!results || !results->guarded)
		return false;
	results->guarded = capturing_find(plan, function, WORD_ENTER)->guarded = false;
	plan_note_new_points(plan, function);
	return true;
}

void call_points_finish(struct plan *plan)
{
	if (!value_plan(plan))
		return;
	struct placer *placer = &value_plan(plan)->placer;
	if (placer->untyped && !placer->any_typed)
		say_untyped(plan, placer->untyped);
	placer_reset(placer);
}
