#include "plan/placing.h"

#include "binary/go.h"

void placer_deinit(struct placer *placer)
{
	sources_destroy(placer->sources);
	map_deinit(&placer->enumerations->by_entry);
	VEC_FREE(&placer->calls);
}

static void forget_places(parameter_vec *parameters)
{
	VEC_EACH(parameter, parameters)
		memset(parameter->places, 0, sizeof(parameter->places));
}

static struct location told_place(const struct parameter *parameter)
{
	struct location told = parameter->told;
	bool plausible = told.kind != LOCATION_REGISTER || abi_is_argument_register(&parameter->type, told.number);
	return plausible && parameter->type.shown ? told : (struct location){LOCATION_NONE};
}

static bool agrees(const struct parameter *parameter)
{
	struct location told = told_place(parameter);
	return told.kind == parameter->places[0].kind && told.number == parameter->places[0].number;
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
	bool by_llvm = !signature->from_gcc && signature->optimised;
	VEC_EACH(parameter, &signature->parameters) {
		contradicted |= conventional && contradicts(parameter);
		if (by_llvm && is_private && !agrees(parameter) &&
		    (parameter->places[0].kind != LOCATION_STACK || !parameter->described))
			conventional = false;
	}
	VEC_EACH(parameter, &signature->parameters) {
		struct location told = told_place(parameter);
		if (conventional && !contradicted &&
		    (!by_llvm || (parameter->described && told.kind != LOCATION_CONSTANT)))
			continue;
		// Without a list, gcc also says where a function that it did not optimise has put the value later.
		bool holds_at_entry = parameter->listed || is_clone || by_llvm || !contradicted;
		parameter->places[0] = holds_at_entry ? told : (struct location){LOCATION_NONE};
	}
}

static void place_native(struct placer *placer, const struct function *function, const char *symbol,
			 struct signature *signature)
{
	bool is_clone = strchr(symbol, '.');
	bool is_private = !signature->external ||
			  (function->symbol != NO_INDEX && placer->binary->symbols.items[function->symbol].local);
	abi_place(signature, CONVENTION_C);
	choose_places(signature, is_clone, is_private);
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

// DWARF may leave parameters out, which the size that Go's own table has for them shows.
static void place_go(const struct binary *binary, const struct function *function, const char *symbol,
		     struct signature *signature)
{
	enum {
		RECEIVER_FIRST = 20
	};
	parameter_vec *parameters = &signature->parameters;
	// A generic function has a dictionary, which the source does not.
	bool generic =
		strstr(symbol, "[go.shape.") && !strstr(symbol, "].func") && binary->go->release >= RECEIVER_FIRST;
	size_t hidden = generic ? MIN(parameters->count, symbol[strlen(symbol) - 1] != ']') : parameters->count;
	if (generic && (hidden == parameters->count || !parameters->items[hidden].name ||
			strcmp(parameters->items[hidden].name, ".dict") != 0)) {
		VEC_PUSH(parameters, (struct parameter){0});
		memmove(parameters->items + hidden + 1, parameters->items + hidden,
			(parameters->count - 1 - hidden) * sizeof(struct parameter));
		parameters->items[hidden] = (struct parameter){.type = type_of_scalar(VALUE_UNKNOWN, sizeof(void *))};
	}
	if (abi_place(signature, convention_of(binary, function)) !=
	    align_up(go_function_of(binary, function).arguments_size, sizeof(void *))) {
		forget_places(parameters);
		forget_places(&signature->results);
	}
	if (generic)
		memmove(parameters->items + hidden, parameters->items + hidden + 1,
			(--parameters->count - hidden) * sizeof(struct parameter));
}

bool placer_describe(struct placer *placer, uint32_t index, const struct value_request *request,
		     struct signature *signature)
{
	const struct binary *binary = placer->binary;
	const struct function *function = &binary->functions.items[index];
	if (request->typed) {
		*signature = (struct signature){0};
		VEC_EACH(number, &request->arguments)
			VEC_PUSH(&signature->parameters,
				 (struct parameter){NULL, request_type(*number, function->go_record)});
		VEC_EACH(number, &request->results)
			if (function->go_record || !signature->results.count)
				VEC_PUSH(&signature->results,
					 (struct parameter){NULL, request_type(*number, function->go_record)});
		abi_place(signature, convention_of(binary, function));
		return true;
	}
	AUTO_FREE char *symbol = binary_function_symbol(binary, function);
	placer->sources = placer->sources ? placer->sources : sources_create(binary);
	if (!signature_read(placer->sources, function->address, !function->go_record && strchr(symbol, '.'),
			    placer->enumerations, signature))
		return false;
	if (function->go_record)
		place_go(binary, function, symbol, signature);
	else
		place_native(placer, function, symbol, signature);
	return true;
}
