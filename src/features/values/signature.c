#include "features/values/signature.h"

#include "base/prefix.h"
#include "code/dwarf.h"
#include "features/values/dwarf_types.h"

enum {
	MAX_PARAMETERS = 256,
	MAX_ORIGINS = 8,
	MAX_NESTING = 32,
	TELLING_PARAMETERS = 64,
};

typedef VEC(Dwarf_Die) die_vec;

struct reading {
	uint64_t address;
	struct dialect dialect;
	struct home frame_base;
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
			if (first_origin(*candidate).addr == parameter->addr)
				found = candidate;
		// Only some forms of a constructor have these.
		if (found || !name || (strcmp(name, "__in_chrg") != 0 && strcmp(name, "__vtt_parm") != 0))
			VEC_PUSH(parameters, found ? *found : *parameter);
	}
}

static struct home home_of(const struct reading *reading, const Dwarf_Op *operations, size_t count)
{
	struct home home = {HOME_NONE};
	if (count != 1)
		return home;
	if (operations->atom == DW_OP_fbreg)
		home = reading->frame_base;
	else if (operations->atom >= DW_OP_breg0 && operations->atom <= DW_OP_breg31)
		home = (struct home){.kind = HOME_BY_REGISTER, .reg = operations->atom - DW_OP_breg0};
	home.offset += (int32_t)operations->number;
	return home;
}

static struct location interpret(const struct reading *reading, const Dwarf_Op *operations, size_t count)
{
	if (count == 1 && operations->atom >= DW_OP_reg0 && operations->atom <= DW_OP_reg31)
		return (struct location){LOCATION_REGISTER, operations->atom - DW_OP_reg0};
	// Below the return address lies only what the function has yet to store.
	struct home home = home_of(reading, operations, count);
	if (home.kind == HOME_BY_CALLER && home.offset >= 0 && home.offset <= INT16_MAX)
		return (struct location){LOCATION_STACK, home.offset};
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
		if (!parameter->listed)
			parameter->home = home_of(reading, operations, count);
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
	struct parameter parameter = {.name = dwarf_diename(die),
				      .type = die_type(die, reading->dialect, reading->enumerations)};
	bool lists_results = reading->dialect.own;
	bool is_result = lists_results && die_flag(die, DW_AT_variable_parameter);
	parameter_vec *list = is_result ? &signature->results : &signature->parameters;
	read_location(reading, die, &parameter);
	// What is passed by its address may have a list in any build.
	bool is_followed = parameter.listed && parameter.type.passing == PASS_SCALARS;
	signature->optimised |= is_followed || parameter.told.kind == LOCATION_CONSTANT;
	// A result may be listed twice, if deferred code can change it.
	if (!lists_results || !has_parameter(list, parameter.name))
		VEC_PUSH(list, parameter);
}

static bool is_c(int language)
{
	return language == DW_LANG_C89 || language == DW_LANG_C || language == DW_LANG_C99 || language == DW_LANG_C11;
}

static struct home frame_base_of(Dwarf_Die *function)
{
	Dwarf_Attribute attribute;
	Dwarf_Op *operations;
	size_t count;
	if (!dwarf_attr(function, DW_AT_frame_base, &attribute) || dwarf_getlocation(&attribute, &operations, &count))
		return (struct home){HOME_NONE};
	if (count == 1 && operations->atom >= DW_OP_reg0 && operations->atom <= DW_OP_reg31)
		return (struct home){.kind = HOME_BY_REGISTER, .reg = operations->atom - DW_OP_reg0};
	bool has_offset = count == 3 && operations[1].atom == DW_OP_consts && operations[2].atom == DW_OP_plus;
	if ((count != 1 && !has_offset) || operations->atom != DW_OP_call_frame_cfa)
		return (struct home){HOME_NONE};
	return (struct home){.kind = HOME_BY_CALLER, .offset = has_offset ? (int32_t)operations[1].number : 0};
}

struct home_count {
	unsigned seen, at_home;
};

static void count_homes(Dwarf_Die *function, struct home_count *counts)
{
	struct reading reading = {.frame_base = frame_base_of(function)};
	DIE_EACH_CHILD(child, function)
	{
		Dwarf_Die type;
		if (dwarf_tag(&child) != DW_TAG_formal_parameter || !die_follow(&child, DW_AT_type, &type))
			continue;
		bool is_number = dwarf_tag(&type) == DW_TAG_base_type && die_number(&type, DW_AT_byte_size, 0);
		if (!is_number && dwarf_tag(&type) != DW_TAG_pointer_type)
			continue;
		struct parameter parameter = {0};
		read_location(&reading, &child, &parameter);
		counts->seen++;
		counts->at_home += parameter.home.kind != HOME_NONE;
	}
}

static void count_homes_within(Dwarf_Die *parent, unsigned depth, struct home_count *counts)
{
	DIE_EACH_CHILD(child, parent)
	{
		if (counts->seen >= TELLING_PARAMETERS)
			return;
		if (dwarf_tag(&child) == DW_TAG_namespace && depth < MAX_NESTING)
			count_homes_within(&child, depth + 1, counts);
		else if (dwarf_tag(&child) == DW_TAG_subprogram && dwarf_hasattr(&child, DW_AT_low_pc))
			count_homes(&child, counts);
	}
}

// rustc does not say whether it optimised. Where it did not, nearly every number and pointer has a place in the frame.
static bool rust_is_optimised(struct signature_reader *reader, Dwarf_Die *unit)
{
	uint32_t optimised = map_get(&reader->optimised_by_unit, (uintptr_t)unit->addr);
	if (optimised != NO_INDEX)
		return optimised;
	struct home_count counts = {0};
	count_homes_within(unit, 0, &counts);
	optimised = 4 * counts.at_home <= 3 * counts.seen;
	map_put(&reader->optimised_by_unit, (uintptr_t)unit->addr, optimised);
	return optimised;
}

// gcc lists its flags, unless it is told not to.
static bool gcc_is_optimised(const char *producer)
{
	const char *last = NULL;
	for (const char *at = producer; (at = strstr(at, " -O")); at++)
		last = at;
	return last ? last[strlen(" -O")] != '0' : !strstr(producer, " -");
}

static bool is_optimised(struct signature_reader *reader, Dwarf_Die *function, Dwarf_Die *unit, int language,
			 const char *gcc_producer)
{
	if (gcc_producer)
		return gcc_is_optimised(gcc_producer);
	if (language == DW_LANG_Rust)
		return rust_is_optimised(reader, unit);
	return dwarf_hasattr(function, DW_AT_call_all_calls) || dwarf_hasattr(function, DW_AT_GNU_all_call_sites);
}

static bool has_result(Dwarf_Die *function)
{
	Dwarf_Die type;
	if (!die_follow(function, DW_AT_type, &type) || dwarf_peel_type(&type, &type))
		return false;
	// A declaration's `auto` shows through if it turns out to be void.
	const char *name = dwarf_diename(&type);
	return dwarf_tag(&type) != DW_TAG_unspecified_type || (name && strstr(name, "nullptr"));
}

// After optimisation at link time, only the function's first unit knows its language.
static int language_of(Dwarf_Die *function, Dwarf_Die *unit)
{
	Dwarf_Die origin = first_origin(*function);
	Dwarf_Die first_unit;
	bool is_known_there = dwarf_diecu(&origin, &first_unit, NULL, NULL) && dwarf_srclang(&first_unit) > 0;
	return dwarf_srclang(is_known_there ? &first_unit : unit);
}

bool signature_read(struct signature_reader *reader, uint64_t address, bool is_clone, struct signature *signature)
{
	Dwarf_Die function, unit;
	Dwarf_Attribute attribute;
	*signature = (struct signature){0};
	if (!sources_find_function(reader->sources, address, &function, &unit) ||
	    dwarf_srclang(&unit) == DW_LANG_Mips_Assembler)
		return false;
	int language = language_of(&function, &unit);
	struct reading reading = {
		.address = address,
		.dialect = {language, language_in_dwarf(reader->languages, language)},
		.frame_base = frame_base_of(&function),
		.enumerations = reader->enumerations,
	};
	const char *producer = dwarf_formstring(dwarf_attr_integrate(&unit, DW_AT_producer, &attribute));
	signature->from_gcc = producer && starts_with(producer, "GNU ");
	signature->may_omit_objects =
		producer && strstr(producer, "clang") && !is_c(language) && language != DW_LANG_Rust;
	signature->external = die_flag(&function, DW_AT_external);
	signature->optimised = is_optimised(reader, &function, &unit, language, signature->from_gcc ? producer : NULL);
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
	if (!reading.dialect.own && has_result(&function))
		VEC_PUSH(&signature->results,
			 (struct parameter){.type = die_type(&function, reading.dialect, reading.enumerations)});
	return true;
}

void signature_deinit(struct signature *signature)
{
	VEC_FREE(&signature->parameters);
	VEC_FREE(&signature->results);
}

void parameters_insert_word(parameter_vec *parameters, size_t index, enum value_type shown)
{
	VEC_INSERT(parameters, index, (struct parameter){.type = type_of_scalar(shown, sizeof(void *))});
}

void parameters_remove(parameter_vec *parameters, size_t index)
{
	VEC_REMOVE(parameters, index, 1);
}

void parameters_forget_places(parameter_vec *parameters)
{
	VEC_EACH(parameter, parameters)
		memset(parameter->places, 0, sizeof(parameter->places));
}
