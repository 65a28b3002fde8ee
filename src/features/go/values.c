#include "features/go/values.h"

#include "code/dwarf.h"
#include "code/go/functions.h"
#include "code/go/names.h"
#include "features/go/convention.h"
#include "features/go/plan.h"
#include "features/values/capturing.h"
#include "instructions/references.h"
#include "probes/store.h"

// Go's own attribute in DWARF, and two of its values.
enum {
	ATTRIBUTE_KIND = 0x2900,
	KIND_SLICE = 23,
	KIND_STRING = 24,
};

static bool owns(const struct binary *binary, const struct function *function)
{
	return go_module(binary) && function->language_record;
}

static enum value_type show_aggregate(Dwarf_Die *type)
{
	uint64_t kind = die_number(type, ATTRIBUTE_KIND, 0);
	if (kind == KIND_STRING)
		return VALUE_STRING;
	if (kind == KIND_SLICE)
		return VALUE_LENGTH;
	// The first word of an interface says whether it is nil.
	const char *name = dwarf_diename(type);
	bool is_interface = name && (!strcmp(name, "runtime.iface") || !strcmp(name, "runtime.eface"));
	return is_interface ? VALUE_POINTER : VALUE_UNKNOWN;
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
	parameters_insert_word(parameters, index, VALUE_UNKNOWN);
	return index;
}

static bool lacks_receiver(const char *symbol, const parameter_vec *parameters)
{
	const struct type *first = parameters->count ? &parameters->items[0].type : NULL;
	bool begins_with_pointer = first && first->shown == VALUE_POINTER && !first->aggregate;
	return go_name_takes_pointer(symbol) && !begins_with_pointer;
}

// Returns the size of what the caller sets aside on the stack.
static uint64_t place_with_dictionary(const struct binary *binary, const char *symbol, struct signature *signature)
{
	enum go_instance instance = go_name_instance(symbol);
	if (instance == GO_INSTANCE_NONE)
		return go_place_signature(binary, signature);
	size_t hidden = add_dictionary(go_module(binary), instance, &signature->parameters);
	uint64_t size = go_place_signature(binary, signature);
	parameters_remove(&signature->parameters, hidden);
	return size;
}

// The compiler makes up names for those that have none.
static void drop_invented_names(parameter_vec *parameters)
{
	VEC_EACH(parameter, parameters)
		if (parameter->name && *parameter->name == '~')
			parameter->name = NULL;
}

static void place(const struct binary *binary, const struct function *function, struct signature *signature,
		  bool from_dwarf)
{
	AUTO_FREE char *symbol = binary_function_symbol(binary, function);
	uint64_t size = place_with_dictionary(binary, symbol, signature);
	if (!from_dwarf)
		return;
	drop_invented_names(&signature->parameters);
	drop_invented_names(&signature->results);
	// Some releases leave a parameter without a name out of DWARF, which the size in Go's own table shows.
	uint64_t expected = align_up(go_function_of(binary, function).arguments_size, sizeof(void *));
	if (size != expected && lacks_receiver(symbol, &signature->parameters)) {
		parameters_insert_word(&signature->parameters, 0, VALUE_POINTER);
		size = place_with_dictionary(binary, symbol, signature);
	}
	if (size != expected) {
		parameters_forget_places(&signature->parameters);
		parameters_forget_places(&signature->results);
	}
}

static bool makes_calls(const struct binary *binary, uint32_t function, const struct code *code)
{
	AUTO_VEC address_vec calls = {0};
	AUTO_VEC address_vec constants = {0};
	code_calls_and_constants(binary, function, code, &calls, &constants);
	return calls.count > 0;
}

// Only a function with a stack check is sure to have a g. Another's frame stays where it is unless it makes calls.
static bool find_frame_key(struct plan *plan, uint32_t function, struct frame_key *key)
{
	struct code code = plan_code(plan, function);
	if (!code.entry)
		return !makes_calls(plan->binary, function, &code);
	const struct go_tables *tables = &go_plan(plan)->header;
	*key = (struct frame_key){
		.by_task = true,
		.stack_top = tables->layout.stack_top,
		.thread_offset = tables->thread_offset,
		.offset_slot = tables->offset_slot,
	};
	return true;
}

const struct value_language go_value_language = {
	.owns = owns,
	.dwarf_number = DW_LANG_Go,
	.show_aggregate = show_aggregate,
	.int_size = 8,
	.string_words = 2,
	.slice_words = 3,
	.place = place,
	.find_frame_key = find_frame_key,
};
