#include "features/values/points.h"

#include "base/demangle.h"
#include "features/values/plan.h"
#include "features/values/point_ids.h"
#include "features/values/probes_arch.h"
#include "features/values/settings.h"
#include "features/values/static_probes.h"
#include "probes/names.h"
#include "probes/requests.h"
#include "probes/store.h"
#include "protocol/pool.h"

enum {
	// The words of a native function's results, which are the same for all so that a tail call can supply them.
	RESULT_INTEGER,
	RESULT_FLOAT,
};

static void add_capturing_to_key(const void *custom, struct cache_key *key)
{
	const struct capturing *capturing = custom;
	uint64_t facts[] = {capturing->guarded, capturing->root, capturing->key.by_task, capturing->texts.count};
	cache_key_add(key, facts, sizeof(facts));
	cache_key_add(key, &capturing->recipe, sizeof(capturing->recipe));
	VEC_EACH(test, &capturing->tests) {
		uint64_t figures[] = {test->constant,   test->left.word,  test->left.size,       test->left.is_signed,
				      test->right.word, test->right.size, test->right.is_signed, test->next[0],
				      test->next[1],    test->on_strings};
		cache_key_add(key, figures, sizeof(figures));
	}
	for (size_t i = 0; i < capturing->count; i++)
		capture_add_to_key(&capturing->values[i], key);
}

static void destroy_capturing(void *custom)
{
	capturing_deinit(custom);
	free(custom);
}

static const struct custom_probe_ops CAPTURING_OPS = {
	.emit = capturing_emit,
	.emit_exit = capturing_emit_exit,
	.emit_exit_guard = capturing_emit_exit_guard,
	.add_to_key = add_capturing_to_key,
	.destroy = destroy_capturing,
};

static struct capturing *find_capturing(const struct plan *plan, uint32_t function, uint32_t kind)
{
	const point_vec *points = plan_points(plan, function);
	for (size_t i = 0; points && i < points->count; i++)
		if (points->items[i].custom_ops == &CAPTURING_OPS && WORD_KIND(points->items[i].word) == kind)
			return points->items[i].custom;
	return NULL;
}

// Takes over what `capturing` owns.
static struct capturing *add_point(struct plan *plan, uint32_t function, struct point point,
				   const struct capturing *capturing)
{
	struct capturing *kept = NEW(struct capturing);
	*kept = *capturing;
	point.custom = kept;
	point.custom_ops = &CAPTURING_OPS;
	plan_add_point(plan, function, point, false);
	return kept;
}

static struct capturing *obtain_results(struct plan *plan, uint32_t function)
{
	struct capturing *results = find_capturing(plan, function, WORD_EXIT);
	return results ? results
		       : add_point(plan, function, (struct point){WORD_EXIT, .place = POINT_AT_RETURNS},
				   &(struct capturing){0});
}

// A place on the stack that only the user has vouched for may lie beyond its end, so the agent reads it.
static void add_word(struct capturing *capturing, struct location place, uint8_t size, bool trusted)
{
	struct capture *value = &capturing->values[capturing->count];
	struct fetch *fetch = &capturing->recipe.fetches[capturing->count++];
	uint32_t offset = (uint32_t)(place.number + MACHINE_CALL_FRAME_SIZE);
	*value = place.kind == LOCATION_CONSTANT
			 ? capture_number(CAPTURE_CONSTANT, (uint64_t)place.number)
			 : (struct capture){place.kind == LOCATION_STACK ? MACHINE_DWARF_SP : (uint8_t)place.number};
	if (place.kind == LOCATION_STACK && trusted)
		*value = capture_load(*value, offset);
	else if (place.kind == LOCATION_STACK)
		*fetch = (struct fetch){size, .displacement = (int32_t)offset};
}

static struct value_shape shape_of(const struct plan *plan, const struct parameter *parameter)
{
	const struct type *type = &parameter->type;
	bool named = parameter->name && strcmp(parameter->name, "_") != 0;
	return (struct value_shape){
		named ? must_strdup(parameter->name) : NULL,
		type->enumeration ? value_plan(plan)->enumerations.items.items[type->enumeration - 1] : NULL,
		parameter->places[0].kind ? type->shown : VALUE_UNKNOWN, type->scalars[0].size};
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
	plan_notice_limited(
		plan, must_format("%s has no debug information for %s; give the types, as in --args '%s(int,str)->int'",
				  plan->binary->name, request->text, request->text));
}

// Returns why it cannot be tested, which the caller frees; or NULL.
static char *bind(const struct value_request *request, const shape_vec *shapes, struct capturing *capturing)
{
	size_t offset;
	struct error *error =
		request->condition ? condition_bind(request->condition, shapes, capturing, &offset) : NULL;
	char *reason = error ? must_format(": %s", error->message) : NULL;
	if (error_discard(error))
		capturing_deinit(capturing);
	return reason;
}

// Returns false if the function is not to be traced, because the condition cannot be tested on it.
static bool capture_call(struct plan *plan, uint32_t function, const void *option)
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
	AUTO_FREE char *reason = bind(request, &shapes->arguments, &arguments);
	if (reason) {
		say_left_out(plan, function, reason);
		return false;
	}
	add_results(plan, function, &signature.results, !request->typed, &shapes->results);
	if (!arguments.count)
		return true;
	struct capturing *added =
		add_point(plan, function, (struct point){WORD_ENTER, .place = POINT_AT_ENTRY}, &arguments);
	if (added->tests.count) {
		plan->functions[function].filtered = true;
		guard(plan, function, added);
	}
	return true;
}

// The returns of `to` must capture the result of `from`.
static bool pass_results_on(const struct plan *from_plan, uint32_t from, struct plan *to_plan, uint32_t to)
{
	const struct capturing *wanted = find_capturing(from_plan, from, WORD_EXIT);
	if (!wanted || !wanted->count || value_plan_language(from_plan, from) || value_plan_language(to_plan, to) ||
	    !want_native_results(obtain_results(to_plan, to), wanted->count,
				 wanted->recipe.fetches[RESULT_INTEGER].string))
		return false;
	plan_note_new_points(to_plan, to);
	return true;
}

static bool unguard_exits(struct plan *plan, uint32_t function)
{
	struct capturing *results = find_capturing(plan, function, WORD_EXIT);
	if (!results || !results->guarded)
		return false;
	results->guarded = find_capturing(plan, function, WORD_ENTER)->guarded = false;
	plan_note_new_points(plan, function);
	return true;
}

// An operand is SIZE@PLACE, where the size is negative for a signed value, and has an f after it for a float.
static struct value_shape read_operand(const struct binary *binary, const char *text, struct probe_operand *operand)
{
	char *end;
	long size = strtol(text, &end, 10);
	const char *place = strchr(text, '@');
	bool sized = place && end > text, floating = sized && *end == 'f';
	struct value_shape shape = {.type = floating            ? VALUE_FLOAT
					    : sized && size < 0 ? VALUE_SIGNED
								: VALUE_UNSIGNED,
				    sizeof(uint64_t)};
	size = sized ? MAX(size, -MAX(size, -INT8_MAX)) : shape.size;
	if (size < (floating ? 4 : 1) || size > shape.size || (size & (size - 1)) ||
	    !abi_parse_operand(binary, sized ? place + 1 : text, operand))
		return (struct value_shape){0};
	shape.size = (uint8_t)size;
	return shape;
}

// Untraced, the program never loads an operand, so only the stack is sure to be there.
static void add_operand(struct capturing *capturing, struct probe_operand operand, struct value_shape *shape)
{
	if (capturing->count + 1 + !!operand.scale > PROBE_MAX_VALUES)
		shape->type = VALUE_UNKNOWN;
	if (!shape->type)
		return;
	bool on_stack = operand.in_memory && operand.base.reg == MACHINE_DWARF_SP && !operand.scale;
	shape->word = capturing->count++;
	capturing->values[shape->word] =
		on_stack ? capture_load(operand.base, (uint32_t)operand.displacement) : operand.base;
	capturing->recipe.fetches[shape->word] = (struct fetch){
		operand.in_memory && !on_stack ? shape->size : 0, operand.scale ? capturing->count : 0, operand.scale,
		shape->type == VALUE_STRING ? STRING_TERMINATED : STRING_NONE, operand.displacement};
	if (operand.scale)
		capturing->values[capturing->count++] = operand.index;
}

static void add_operands(const struct binary *binary, const struct static_probe *probe,
			 const struct value_request *request, struct capturing *capturing, shape_vec *shapes)
{
	AUTO_FREE char *operands = must_strdup(probe->operands);
	char *rest;
	for (char *text = strtok_r(operands, " ", &rest); text; text = strtok_r(NULL, " ", &rest)) {
		struct probe_operand operand = {0};
		struct value_shape shape = read_operand(binary, text, &operand);
		// The probe knows a value's size, and the user what it means.
		if (shape.type && shapes->count < request->arguments.count)
			shape.type = request_type(request->arguments.items[shapes->count], NULL).shown;
		if ((shape.type == VALUE_STRING && shape.size != sizeof(void *)) ||
		    (shape.type == VALUE_FLOAT && shape.size < sizeof(float)))
			shape.type = VALUE_UNKNOWN;
		add_operand(capturing, operand, &shape);
		VEC_PUSH(shapes, shape);
	}
}

static void add_static_probe(struct plan *plan, const struct static_probe *probe, const struct value_request *request,
			     chosen_probe_vec *chosen)
{
	uint32_t function = binary_function_at(plan->binary, probe->address);
	struct capturing capturing = {0};
	shape_vec shapes = {0};
	add_operands(plan->binary, probe, request, &capturing, &shapes);
	AUTO_FREE char *reason = bind(request, &shapes, &capturing);
	if (!reason && chosen->count >= MAX_STATIC_PROBES)
		reason = must_format(": weft records at most %u", (unsigned)MAX_STATIC_PROBES);
	if (reason || function == NO_INDEX || plan->untraceable) {
		plan_notice_limited(plan, must_format("the static probe %s is left out%s", probe->name,
						      reason ? reason : ": its code cannot be patched"));
		capturing_deinit(&capturing);
		shapes_deinit(&shapes);
		return;
	}
	uint32_t offset = (uint32_t)(probe->address - plan->binary->functions.items[function].address);
	add_point(plan, function,
		  (struct point){POINT_WORD(POINT_STATIC_PROBE, chosen->count), offset, POINT_AT_OFFSET}, &capturing);
	VEC_PUSH(chosen, (struct chosen_probe){must_strdup(probe->name), shapes});

	if (probe->semaphore)
		value_plan_add_semaphore(plan, probe->semaphore);
}

static void add_static_probes(struct plan *plan, struct selection *selection)
{
	request_vec *requests = &value_settings(selection)->static_probes;
	chosen_probe_vec *chosen = &value_settings(selection)->chosen_probes;
	AUTO(static_probes_deinit) static_probe_vec static_probes = {0};
	if (requests->count)
		static_probes_read(plan->binary, &static_probes);
	for (enum pattern_pass pass = 0; requests_need_pass(requests, pass); pass++) {
		VEC_EACH(probe, &static_probes) {
			const struct value_request *request = NULL;
			// Providers write two underscores for a dash, and people know either spelling.
			AUTO_FREE char *dashed = must_strdup(probe->name);
			for (char *at; (at = strstr(dashed, "__")); *at = '-')
				memmove(at, at + 1, strlen(at));
			if (requests_visit(requests, pass, dashed, probe->name, &request))
				add_static_probe(plan, probe, request, chosen);
		}
	}
}

static enum name_use name_use(const struct selection *selection)
{
	const request_vec *requests = &value_settings(selection)->arguments;
	VEC_EACH(request, requests)
		if (request_names_functions(request))
			return NAMES_SELECT;
	return requests->count ? NAMES_REFINE : NAMES_UNUSED;
}

static bool needs_pass(const struct selection *selection, enum pattern_pass pass)
{
	return requests_need_pass(&value_settings(selection)->arguments, pass);
}

static bool match_name(struct selection *selection, enum pattern_pass pass, const char *raw, const char *plain,
		       struct name_match *match)
{
	const struct value_request *best = match->option;
	if (!requests_visit(&value_settings(selection)->arguments, pass, raw, plain, &best))
		return false;
	*match = (struct name_match){
		.option = best, .selects = request_names_functions(best), .insists = best->glob.items->exact};
	return true;
}

static void end_matches(struct plan *plan)
{
	if (!value_plan(plan))
		return;
	struct placer *placer = &value_plan(plan)->placer;
	if (placer->untyped && !placer->any_typed)
		say_untyped(plan, placer->untyped);
	placer_reset(placer);
}

static void deinit_settings(void *state)
{
	struct value_settings *settings = state;
	requests_deinit(&settings->arguments);
	requests_deinit(&settings->static_probes);
	VEC_EACH(condition, &settings->conditions) {
		condition_deinit(*condition);
		free(*condition);
	}
	VEC_FREE(&settings->conditions);
	VEC_EACH(probe, &settings->chosen_probes) {
		free(probe->name);
		shapes_deinit(&probe->shapes);
	}
	VEC_FREE(&settings->chosen_probes);
}

const struct probe_hooks value_probe_hooks = {
	.settings_size = sizeof(struct value_settings),
	.deinit_settings = deinit_settings,
	.add_points = add_static_probes,
	.destroy_state = value_plan_destroy,
	.name_use = name_use,
	.needs_pass = needs_pass,
	.match_name = match_name,
	.apply_match = capture_call,
	.end_matches = end_matches,
	.follow_jump = pass_results_on,
	.share_exits = unguard_exits,
};
