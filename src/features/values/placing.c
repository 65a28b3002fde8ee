#include "features/values/placing.h"

#include "code/go/module.h"
#include "code/go/names.h"

void placer_deinit(struct placer *placer)
{
	sources_destroy(placer->reader.sources);
	map_deinit(&placer->reader.optimised_by_unit);
	map_deinit(&placer->enumerations->by_entry);
	VEC_FREE(&placer->calls);
}

static void forget_places(parameter_vec *parameters)
{
	VEC_EACH(parameter, parameters)
		memset(parameter->places, 0, sizeof(parameter->places));
}

// Stands for one that DWARF does not list.
static void insert_word(parameter_vec *parameters, size_t index, enum value_type shown)
{
	VEC_PUSH(parameters, (struct parameter){0});
	struct parameter *place = parameters->items + index;
	memmove(place + 1, place, (parameters->count - 1 - index) * sizeof(*place));
	*place = (struct parameter){.type = type_of_scalar(shown, sizeof(void *))};
}

static void remove_parameter(parameter_vec *parameters, size_t index)
{
	struct parameter *place = parameters->items + index;
	parameters->count--;
	memmove(place, place + 1, (parameters->count - index) * sizeof(*place));
}

static struct location told_place(const struct parameter *parameter)
{
	struct location told = parameter->told;
	bool plausible = told.kind != LOCATION_REGISTER || abi_is_argument_register(&parameter->type, told.number);
	bool is_scalar = parameter->type.shown && !parameter->type.aggregate;
	return plausible && is_scalar ? told : (struct location){LOCATION_NONE};
}

static bool same_place(struct location a, struct location b)
{
	return a.kind == b.kind && a.number == b.number;
}

static bool agrees(const struct parameter *parameter)
{
	struct location told = told_place(parameter);
	return same_place(told, parameter->places[0]);
}

static bool contradicts(const struct parameter *parameter)
{
	struct location told = told_place(parameter);
	return told.kind && told.kind != LOCATION_CONSTANT && parameter->places[0].kind && !agrees(parameter);
}

// gcc renames a function whose convention it changes. LLVM keeps the name, and may change that of any function that no
// other file can call; even for the others, it does not pass what they do not use.
static void choose_places(struct signature *signature, bool is_clone, bool is_private)
{
	bool conventional = !is_clone && !signature->unusual, contradicted = false;
	bool by_llvm = !signature->from_gcc;
	VEC_EACH(parameter, &signature->parameters) {
		contradicted |= conventional && contradicts(parameter);
		if (by_llvm && is_private && !agrees(parameter) &&
		    (parameter->places[0].kind != LOCATION_STACK || !parameter->described))
			conventional = false;
	}
	VEC_EACH(parameter, &signature->parameters) {
		struct location told = told_place(parameter);
		if (conventional && !contradicted && parameter->places[0].kind &&
		    (!by_llvm || (parameter->described && told.kind != LOCATION_CONSTANT)))
			continue;
		// Without a list, gcc also says where a function that it did not optimise has put the value later.
		bool holds_at_entry = parameter->listed || is_clone || by_llvm || !contradicted;
		parameter->places[0] = holds_at_entry ? told : (struct location){LOCATION_NONE};
	}
}

// The first parameter that does not arrive where the convention has it, or their count.
static size_t first_surprise(const parameter_vec *parameters)
{
	size_t index = 0;
	for (; index < parameters->count; index++) {
		const struct parameter *parameter = &parameters->items[index];
		bool are_both_known = parameter->arrivals[0].kind && parameter->places[0].kind;
		if (are_both_known && !same_place(parameter->arrivals[0], parameter->places[0]))
			break;
	}
	return index;
}

// clang may leave out an object that is passed by its address and never used. The registers that it took show.
static void restore_unused_objects(struct signature *signature)
{
	enum {
		MOST_OBJECTS = 5
	};
	parameter_vec *parameters = &signature->parameters;
	size_t inserted[MOST_OBJECTS], count = 0;
	for (size_t index; count < MOST_OBJECTS && (index = first_surprise(parameters)) < parameters->count;) {
		insert_word(parameters, inserted[count++] = index, VALUE_UNKNOWN);
		abi_place(signature, CONVENTION_C);
	}
	if (first_surprise(parameters) == parameters->count)
		return;
	while (count)
		remove_parameter(parameters, inserted[--count]);
	abi_place(signature, CONVENTION_C);
}

// Without optimisation, a function begins by storing its parameters where DWARF says that they are. That shows how
// they were passed, whatever the language and the types.
static void follow_prologue(const struct binary *binary, const struct function *function, struct signature *signature)
{
	parameter_vec *parameters = &signature->parameters;
	abi_find_arrivals(binary, function, parameters);
	if (signature->may_omit_objects && !signature->unusual)
		restore_unused_objects(signature);
	bool conventional = !signature->unusual && first_surprise(parameters) == parameters->count;
	VEC_EACH(parameter, parameters)
		if (parameter->arrivals[0].kind || !conventional)
			memcpy(parameter->places, parameter->arrivals, sizeof(parameter->places));
}

static void place_native(struct placer *placer, const struct function *function, const char *symbol,
			 struct signature *signature)
{
	bool is_clone = signature->optimised && strchr(symbol, '.');
	bool is_private = !signature->external ||
			  (function->symbol != NO_INDEX && placer->binary->symbols.items[function->symbol].local);
	abi_place(signature, CONVENTION_C);
	if (signature->optimised)
		choose_places(signature, is_clone, is_private);
	else
		follow_prologue(placer->binary, function, signature);
	struct parameter *result = signature->results.items;
	bool may_be_dropped =
		is_clone || signature->unusual || (is_private && !signature->from_gcc && signature->optimised);
	if (!signature->results.count || !result->type.shown || !may_be_dropped)
		return;
	if (!placer->has_calls)
		abi_find_calls(placer->binary, &placer->calls);
	placer->has_calls = true;
	// A part of a function that was split returns what suits the rest.
	if (strstr(symbol, ".part.") ||
	    !abi_result_is_read(placer->binary, &placer->calls, function->address, result->type.shown == VALUE_FLOAT))
		forget_places(&signature->results);
}

static enum convention convention_of(const struct binary *binary, const struct function *function)
{
	return !function->go_record                    ? CONVENTION_C
	       : go_has_register_arguments(binary->go) ? CONVENTION_GO_REGISTERS
						       : CONVENTION_GO_STACK;
}

// A generic function has a dictionary, which the source does not. Returns its index among the parameters.
static size_t add_dictionary(const struct go_module *go, enum go_instance instance, parameter_vec *parameters)
{
	enum {
		RECEIVER_FIRST = 20
	};
	for (size_t i = 0; i < parameters->count; i++)
		if (parameters->items[i].name && !strcmp(parameters->items[i].name, ".dict"))
			return i;
	bool follows_receiver = instance == GO_INSTANCE_METHOD && go->release >= RECEIVER_FIRST;
	size_t index = MIN(parameters->count, follows_receiver);
	insert_word(parameters, index, VALUE_UNKNOWN);
	return index;
}

// Returns the size of what the caller sets aside on the stack.
static uint64_t place_go(const struct binary *binary, const struct function *function, const char *symbol,
			 struct signature *signature)
{
	parameter_vec *parameters = &signature->parameters;
	enum go_instance instance = go_name_instance(symbol);
	if (instance == GO_INSTANCE_NONE)
		return abi_place(signature, convention_of(binary, function));
	size_t hidden = add_dictionary(binary->go, instance, parameters);
	uint64_t size = abi_place(signature, convention_of(binary, function));
	remove_parameter(parameters, hidden);
	return size;
}

static bool lacks_receiver(const char *symbol, const parameter_vec *parameters)
{
	const struct type *first = parameters->count ? &parameters->items[0].type : NULL;
	bool begins_with_pointer = first && first->shown == VALUE_POINTER && !first->aggregate;
	return go_name_takes_pointer(symbol) && !begins_with_pointer;
}

// Some releases leave a parameter without a name out of DWARF, which the size that Go's own table has for them shows.
static void place_go_checked(const struct binary *binary, const struct function *function, const char *symbol,
			     struct signature *signature)
{
	uint64_t expected = align_up(go_function_of(binary, function).arguments_size, sizeof(void *));
	uint64_t size = place_go(binary, function, symbol, signature);
	if (size != expected && lacks_receiver(symbol, &signature->parameters)) {
		insert_word(&signature->parameters, 0, VALUE_POINTER);
		size = place_go(binary, function, symbol, signature);
	}
	if (size == expected)
		return;
	forget_places(&signature->parameters);
	forget_places(&signature->results);
}

bool placer_describe(struct placer *placer, uint32_t index, const struct value_request *request,
		     struct signature *signature)
{
	const struct binary *binary = placer->binary;
	const struct function *function = &binary->functions.items[index];
	AUTO_FREE char *symbol = binary_function_symbol(binary, function);
	if (request->typed) {
		*signature = (struct signature){0};
		VEC_EACH(number, &request->arguments)
			VEC_PUSH(&signature->parameters,
				 (struct parameter){NULL, request_type(*number, function->go_record)});
		VEC_EACH(number, &request->results)
			if (function->go_record || !signature->results.count)
				VEC_PUSH(&signature->results,
					 (struct parameter){NULL, request_type(*number, function->go_record)});
		if (function->go_record)
			place_go(binary, function, symbol, signature);
		else
			abi_place(signature, CONVENTION_C);
		return true;
	}
	if (!placer->reader.sources)
		placer->reader = (struct signature_reader){.sources = sources_create(binary),
							   .enumerations = placer->enumerations};
	if (!signature_read(&placer->reader, function->address, !function->go_record && strchr(symbol, '.'), signature))
		return false;
	if (function->go_record)
		place_go_checked(binary, function, symbol, signature);
	else
		place_native(placer, function, symbol, signature);
	return true;
}
