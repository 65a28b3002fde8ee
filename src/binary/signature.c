#include "binary/dwarf.h"

enum {
	MAX_PARAMETERS = 256,
	MAX_ORIGINS = 8,
};

typedef VEC(Dwarf_Die) die_vec;

struct reading {
	uint64_t address;
	int language;
	bool frame_base_is_caller;
	struct enumerations *enumerations;
};

static Dwarf_Die first_origin(Dwarf_Die die)
{
	Dwarf_Attribute attribute;
	for (unsigned i = 0;
	     i < MAX_ORIGINS && dwarf_formref_die(dwarf_attr(&die, DW_AT_abstract_origin, &attribute), &die); i++)
		continue;
	return die;
}

static void list_parameters(Dwarf_Die *parent, die_vec *parameters)
{
	DIE_EACH_CHILD(child, parent)
	{
		if (dwarf_tag(&child) == DW_TAG_formal_parameter && parameters->count < MAX_PARAMETERS)
			VEC_PUSH(parameters, child);
		else if (dwarf_tag(&child) == DW_TAG_GNU_formal_parameter_pack &&
			 dwarf_tag(parent) == DW_TAG_subprogram)
			list_parameters(&child, parameters);
	}
}

// In the source's order, with the clone's own entries for those that it has.
static void list_as_in_source(Dwarf_Die *function, const die_vec *own, die_vec *parameters)
{
	AUTO_VEC die_vec declared = {0};
	Dwarf_Die origin = first_origin(*function);
	list_parameters(&origin, &declared);
	VEC_EACH(parameter, &declared) {
		const char *name = dwarf_diename(parameter);
		Dwarf_Die *found = NULL;
		VEC_EACH(candidate, own)
			found = first_origin(*candidate).addr == parameter->addr ? candidate : found;
		// Only some forms of a constructor have these.
		if (found || !name || (strcmp(name, "__in_chrg") != 0 && strcmp(name, "__vtt_parm") != 0))
			VEC_PUSH(parameters, found ? *found : *parameter);
	}
}

static struct location interpret(const struct reading *reading, const Dwarf_Op *operations, size_t count)
{
	if (count == 1 && operations->atom >= DW_OP_reg0 && operations->atom <= DW_OP_reg31)
		return (struct location){LOCATION_REGISTER, operations->atom - DW_OP_reg0};
	// Below the return address lies only what the function has yet to store.
	if (count == 1 && operations->atom == DW_OP_fbreg && reading->frame_base_is_caller &&
	    operations->number <= INT16_MAX)
		return (struct location){LOCATION_STACK, (int64_t)operations->number};
	return (struct location){LOCATION_NONE};
}

static void read_location(const struct reading *reading, Dwarf_Die *die, struct parameter *parameter)
{
	Dwarf_Attribute attribute;
	uint64_t constant;
	if (die_constant(die, &constant)) {
		parameter->told = (struct location){LOCATION_CONSTANT, (int64_t)constant};
		parameter->described = true;
	}
	if (!dwarf_attr(die, DW_AT_location, &attribute))
		return;
	Dwarf_Addr base, start, end;
	Dwarf_Op *operations;
	size_t count;
	parameter->described = true;
	// A range that is empty comes before whatever the source does without an instruction.
	for (ptrdiff_t at = 0;
	     (at = dwarf_getlocations(&attribute, at, &base, &start, &end, &operations, &count)) > 0;) {
		parameter->listed = start != 0;
		if (start == reading->address || !start) {
			parameter->told = interpret(reading, operations, count);
			return;
		}
	}
}

static bool has_parameter(const parameter_vec *parameters, const char *name)
{
	VEC_EACH(parameter, parameters)
		if (name && parameter->name && strcmp(name, "_") != 0 && !strcmp(parameter->name, name))
			return true;
	return false;
}

static void add_parameter(const struct reading *reading, Dwarf_Die *die, struct signature *signature)
{
	struct parameter parameter = {dwarf_diename(die), die_type(die, reading->language, reading->enumerations)};
	bool is_go = reading->language == DW_LANG_Go;
	parameter_vec *list =
		is_go && die_flag(die, DW_AT_variable_parameter) ? &signature->results : &signature->parameters;
	read_location(reading, die, &parameter);
	signature->optimised |= parameter.listed || parameter.told.kind == LOCATION_CONSTANT;
	// Go repeats the results of a function that defers.
	if (!is_go || !has_parameter(list, parameter.name))
		VEC_PUSH(list, parameter);
}

static bool is_c(int language)
{
	return language == DW_LANG_C89 || language == DW_LANG_C || language == DW_LANG_C99 || language == DW_LANG_C11;
}

static bool frame_base_is_caller(Dwarf_Die *function)
{
	Dwarf_Attribute attribute;
	Dwarf_Op *operations;
	size_t count;
	return dwarf_attr(function, DW_AT_frame_base, &attribute) &&
	       !dwarf_getlocation(&attribute, &operations, &count) && count == 1 &&
	       operations->atom == DW_OP_call_frame_cfa;
}

bool signature_read(struct sources *sources, uint64_t address, bool is_clone, struct enumerations *enumerations,
		    struct signature *signature)
{
	Dwarf_Die function, unit, result;
	Dwarf_Attribute attribute;
	*signature = (struct signature){0};
	if (!sources_find_function(sources, address, &function, &unit) ||
	    dwarf_srclang(&unit) == DW_LANG_Mips_Assembler)
		return false;
	Dwarf_Die origin = first_origin(function), home;
	// After optimisation at link time, only the function's first unit knows its language.
	int language = dwarf_diecu(&origin, &home, NULL, NULL) && dwarf_srclang(&home) > 0 ? dwarf_srclang(&home)
											   : dwarf_srclang(&unit);
	struct reading reading = {address, language, frame_base_is_caller(&function), enumerations};
	const char *producer = dwarf_formstring(dwarf_attr_integrate(&unit, DW_AT_producer, &attribute));
	signature->from_gcc = producer && !strncmp(producer, "GNU ", strlen("GNU "));
	signature->external = die_flag(&function, DW_AT_external);
	signature->optimised = dwarf_hasattr(&function, DW_AT_call_all_calls) ||
			       dwarf_hasattr(&function, DW_AT_GNU_all_call_sites) || language == DW_LANG_Rust;
	signature->unusual = die_number(&function, DW_AT_calling_convention, DW_CC_normal) != DW_CC_normal;
	AUTO_VEC die_vec own = {0};
	AUTO_VEC die_vec declared = {0};
	list_parameters(&function, &own);
	if (is_clone)
		list_as_in_source(&function, &own, &declared);
	const die_vec *chosen = is_clone ? &declared : &own;
	VEC_EACH(die, chosen)
		add_parameter(&reading, die, signature);
	// Without a prototype, a float arrives as a double.
	VEC_EACH(parameter, &signature->parameters)
		if (parameter->type.shown == VALUE_FLOAT && is_c(language) && !die_flag(&function, DW_AT_prototyped))
			parameter->type = type_of_scalar(VALUE_FLOAT, sizeof(double));
	if (language != DW_LANG_Go && die_follow(&function, DW_AT_type, &result) && !dwarf_peel_type(&result, &result))
		VEC_PUSH(&signature->results, (struct parameter){NULL, die_type(&function, language, enumerations)});
	return true;
}

void signature_deinit(struct signature *signature)
{
	VEC_FREE(&signature->parameters);
	VEC_FREE(&signature->results);
}
