#include "features/values/static_points.h"

#include "features/values/plan.h"
#include "features/values/point_ids.h"
#include "features/values/settings.h"
#include "features/values/static_probes.h"
#include "probes/requests.h"

// An operand is SIZE@PLACE, where the size is negative for a signed value, and has an f after it for a float. It may
// also be a bare PLACE. The shape is all zeros if it is not understood.
static struct value_shape read_operand(const struct binary *binary, const char *text, struct probe_operand *operand)
{
	struct value_shape shape = {.type = VALUE_UNSIGNED, .size = sizeof(uint64_t)};
	char *end;
	long size = strtol(text, &end, 10);
	const char *at_sign = strchr(text, '@');
	if (at_sign && end > text) {
		if (size < -shape.size || size > shape.size)
			return (struct value_shape){0};
		if (*end == 'f')
			shape.type = VALUE_FLOAT;
		else if (size < 0)
			shape.type = VALUE_SIGNED;
		shape.size = (uint8_t)labs(size);
		text = at_sign + 1;
	}
	size_t smallest = shape.type == VALUE_FLOAT ? sizeof(float) : 1;
	bool is_power_of_two = !(shape.size & (shape.size - 1));
	if (shape.size < smallest || !is_power_of_two || !abi_parse_operand(binary, text, operand))
		return (struct value_shape){0};
	return shape;
}

// Untraced, the program never loads an operand, so only the stack is sure to be there.
static void add_operand(struct capturing *capturing, struct probe_operand operand, struct value_shape *shape)
{
	bool has_index = operand.scale;
	if (capturing->count + 1 + has_index > PROBE_MAX_VALUES)
		shape->type = VALUE_UNKNOWN;
	if (!shape->type)
		return;
	shape->word = capturing->count++;
	struct capture *value = &capturing->values[shape->word];
	struct fetch *fetch = &capturing->recipe.fetches[shape->word];
	*value = operand.base;
	*fetch = (struct fetch){
		.scale = operand.scale,
		.string = shape->type == VALUE_STRING ? STRING_TERMINATED : STRING_NONE,
		.displacement = operand.displacement,
	};
	bool on_stack = operand.in_memory && operand.base.reg == MACHINE_DWARF_SP && !has_index;
	if (on_stack)
		*value = capture_load(operand.base, (uint32_t)operand.displacement);
	else if (operand.in_memory)
		fetch->size = shape->size;
	if (has_index) {
		fetch->index = capturing->count++;
		capturing->values[fetch->index] = operand.index;
	}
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
	AUTO_FREE char *reason = request_bind(request, &shapes, &capturing);
	if (!reason && chosen->count >= MAX_STATIC_PROBES)
		reason = must_format(": weft records at most %u", (unsigned)MAX_STATIC_PROBES);
	if (reason || function == NO_INDEX || plan->untraceable) {
		plan_notice_limited(plan, must_format("the static probe %s is left out%s", probe->name,
						      reason ? reason : ": its code cannot be patched"));
		capturing_deinit(&capturing);
		shapes_deinit(&shapes);
		return;
	}
	struct point point = {
		.word = POINT_WORD(POINT_STATIC_PROBE, chosen->count),
		.offset = (uint32_t)(probe->address - plan->binary->functions.items[function].address),
		.place = POINT_AT_OFFSET,
	};
	capturing_add_point(plan, function, point, &capturing);
	VEC_PUSH(chosen, (struct chosen_probe){must_strdup(probe->name), shapes});

	if (probe->semaphore)
		value_plan_add_semaphore(plan, probe->semaphore);
}

// Providers write two underscores for a dash, and people know either form. The caller frees the result.
static char *with_dashes(const char *name)
{
	char *dashed = must_strdup(name);
	for (char *at = strstr(dashed, "__"); at; at = strstr(at, "__")) {
		memmove(at, at + 1, strlen(at));
		*at = '-';
	}
	return dashed;
}

void static_points_add(struct plan *plan, struct selection *selection)
{
	struct value_settings *settings = value_settings(selection);
	request_vec *requests = &settings->static_probes;
	if (!requests->count)
		return;
	AUTO(static_probes_deinit) static_probe_vec probes = {0};
	static_probes_read(plan->binary, &probes);
	for (enum pattern_pass pass = 0; requests_need_pass(requests, pass); pass++) {
		VEC_EACH(probe, &probes) {
			const struct value_request *request = NULL;
			AUTO_FREE char *dashed = with_dashes(probe->name);
			if (requests_visit(requests, pass, dashed, probe->name, &request))
				add_static_probe(plan, probe, request, &settings->chosen_probes);
		}
	}
}
