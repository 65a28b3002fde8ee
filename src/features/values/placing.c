#include "features/values/placing.h"

void placer_reset(struct placer *placer)
{
	sources_destroy(placer->reader.sources);
	map_deinit(&placer->reader.optimised_by_unit);
	map_deinit(&placer->enumerations->by_entry);
	VEC_FREE(&placer->calls);
	*placer = (struct placer){
		.binary = placer->binary, .enumerations = placer->enumerations, .languages = placer->languages};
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
	bool conventional = !is_clone && !signature->unusual;
	bool contradicted = false;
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
	size_t inserted[MOST_OBJECTS];
	size_t count = 0;
	for (size_t index = first_surprise(parameters); index < parameters->count; index = first_surprise(parameters)) {
		if (count == MOST_OBJECTS) {
			while (count)
				parameters_remove(parameters, inserted[--count]);
			abi_place(signature);
			return;
		}
		inserted[count++] = index;
		parameters_insert_word(parameters, index, VALUE_UNKNOWN);
		abi_place(signature);
	}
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
	abi_place(signature);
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
		code_scan_calls(placer->binary, &placer->calls);
	placer->has_calls = true;
	// A part of a function that was split returns what suits the rest.
	if (strstr(symbol, ".part.") ||
	    !abi_result_is_read(placer->binary, &placer->calls, function->address, result->type.shown == VALUE_FLOAT))
		parameters_forget_places(&signature->results);
}

static void add_given_types(const byte_vec *numbers, const struct value_language *language, parameter_vec *parameters)
{
	VEC_EACH(number, numbers)
		VEC_PUSH(parameters, (struct parameter){.type = request_type(*number, language)});
}

static void place_as_given(const struct binary *binary, const struct function *function,
			   const struct value_language *language, const struct value_request *request,
			   struct signature *signature)
{
	*signature = (struct signature){0};
	add_given_types(&request->arguments, language, &signature->parameters);
	add_given_types(&request->results, language, &signature->results);
	if (language) {
		language->place(binary, function, signature, false);
		return;
	}
	signature->results.count = MIN(signature->results.count, 1);
	abi_place(signature);
}

const char *placer_problem(const struct placer *placer)
{
	return placer->reader.sources ? sources_units(placer->reader.sources)->file.problem : NULL;
}

bool placer_describe(struct placer *placer, uint32_t index, const struct value_request *request,
		     struct signature *signature)
{
	const struct binary *binary = placer->binary;
	const struct function *function = &binary->functions.items[index];
	const struct value_language *language = language_of_function(placer->languages, binary, index);
	if (request->typed) {
		place_as_given(binary, function, language, request, signature);
		return true;
	}
	if (!placer->reader.sources)
		placer->reader = (struct signature_reader){.sources = sources_create(binary),
							   .enumerations = placer->enumerations,
							   .languages = placer->languages};
	// One parameter of an unknown type would put those after it in the wrong places.
	if (sources_units(placer->reader.sources)->file.lacks_dwz)
		return false;
	AUTO_FREE char *symbol = binary_function_symbol(binary, function);
	bool is_clone = !language && strchr(symbol, '.');
	if (!signature_read(&placer->reader, function->address, is_clone, signature))
		return false;
	if (language)
		language->place(binary, function, signature, true);
	else
		place_native(placer, function, symbol, signature);
	return true;
}
