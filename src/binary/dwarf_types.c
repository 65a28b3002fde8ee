// Reduces a type to what decides how it is passed and shown.
#include "arch/machine.h"
#include "binary/dwarf.h"

enum {
	MAX_STEPS = 4096,
	MAX_DEPTH = 32,
	POINTER_SIZE = 8,
	ATTRIBUTE_GO_KIND = 0x2900,
	GO_KIND_SLICE = 23,
	GO_KIND_STRING = 24,
};

struct flattening {
	struct type *type;
	int language;
	unsigned steps;
	bool unknown, in_memory, by_reference;
};

static void add_scalar(struct flattening *work, uint64_t offset, uint64_t size, bool floating)
{
	struct type *type = work->type;
	type->alignment = MAX(type->alignment, (uint32_t)size);
	if (offset % size || offset > UINT16_MAX || type->scalar_count == MAX_SCALARS)
		work->in_memory = true;
	else
		type->scalars[type->scalar_count++] = (struct scalar){(uint16_t)offset, (uint8_t)size, floating};
}

static void add_number(struct flattening *work, Dwarf_Die *die, uint64_t offset)
{
	uint64_t size = die_number(die, DW_AT_byte_size, 0), encoding = die_number(die, DW_AT_encoding, 0);
	bool complex = encoding == DW_ATE_complex_float, floating = complex || encoding == DW_ATE_float;
	bool halves = complex || (size == MACHINE_REGISTER_VALUE_SIZE && !floating);
	size /= 1 + halves;
	if (!size || size > POINTER_SIZE || (size & (size - 1)) || encoding == DW_ATE_decimal_float) {
		work->unknown = true;
		return;
	}
	for (unsigned i = 0; i <= halves; i++)
		add_scalar(work, offset + i * size, size, floating);
	if (halves && !floating)
		work->type->alignment = MACHINE_REGISTER_VALUE_SIZE;
}

static bool peel(Dwarf_Die *owner, Dwarf_Die *type)
{
	return die_follow(owner, DW_AT_type, type) && !dwarf_peel_type(type, type) &&
	       (!dwarf_hasattr(type, DW_AT_signature) || die_follow(type, DW_AT_signature, type));
}

// Whether the method's one parameter, after the object, is a reference to the class.
static bool copies_class(Dwarf_Die *method, Dwarf_Die *class)
{
	unsigned count = 0;
	bool copies = false;
	DIE_EACH_CHILD(parameter, method)
	{
		Dwarf_Die reference, target;
		if (dwarf_tag(&parameter) != DW_TAG_formal_parameter || die_flag(&parameter, DW_AT_artificial))
			continue;
		copies = !count++ && peel(&parameter, &reference) && dwarf_tag(&reference) != DW_TAG_pointer_type &&
			 peel(&reference, &target) && target.addr == class->addr;
	}
	return copies;
}

// gcc does not say how a class is passed, so its special members must.
static void judge_method(struct flattening *work, Dwarf_Die *method, Dwarf_Die *class)
{
	const char *name = dwarf_diename(method), *class_name = dwarf_diename(class);
	size_t length = class_name ? strcspn(class_name, "<") : 0;
	bool constructs = name && length && !strncmp(name, class_name, length) && !name[length];
	work->by_reference |= die_number(method, DW_AT_virtuality, DW_VIRTUALITY_none) != DW_VIRTUALITY_none;
	if (!name || (*name != '~' && !(constructs && copies_class(method, class))) ||
	    die_flag(method, DW_AT_artificial) || die_number(method, DW_AT_defaulted, 0) == DW_DEFAULTED_in_class)
		return;
	*(die_flag(method, DW_AT_deleted) ? &work->unknown : &work->by_reference) = true;
}

static void flatten(struct flattening *work, Dwarf_Die *owner, uint64_t offset, unsigned depth);

static void add_members(struct flattening *work, Dwarf_Die *die, uint64_t offset, unsigned depth)
{
	uint64_t convention = die_number(die, DW_AT_calling_convention, 0);
	work->by_reference |= convention == DW_CC_pass_by_reference;
	work->unknown |= die_flag(die, DW_AT_declaration);
	DIE_EACH_CHILD(member, die)
	{
		int tag = dwarf_tag(&member);
		if (tag == DW_TAG_subprogram && !convention)
			judge_method(work, &member, die);
		work->unknown |= tag == DW_TAG_variant_part;
		if ((tag != DW_TAG_member && tag != DW_TAG_inheritance) || die_flag(&member, DW_AT_declaration))
			continue;
		work->by_reference |= dwarf_hasattr(&member, DW_AT_virtuality);
		if (dwarf_hasattr(&member, DW_AT_data_bit_offset))
			add_scalar(work, offset + die_number(&member, DW_AT_data_bit_offset, 0) / 8, 1, false);
		else
			flatten(work, &member, offset + die_number(&member, DW_AT_data_member_location, 0), depth + 1);
	}
}

static void add_elements(struct flattening *work, Dwarf_Die *die, uint64_t offset, unsigned depth)
{
	Dwarf_Die element;
	Dwarf_Word size = 0, each;
	work->unknown |= dwarf_hasattr(die, DW_AT_GNU_vector);
	if (!peel(die, &element) || dwarf_aggregate_size(&element, &each))
		each = POINTER_SIZE;
	if (dwarf_aggregate_size(die, &size))
		size = die_number(die, DW_AT_byte_size, 0);
	uint8_t before = work->type->scalar_count;
	work->in_memory |= size > (work->language == DW_LANG_Go ? each : MACHINE_REGISTER_VALUE_SIZE);
	// Even an empty array has its element's alignment.
	for (uint64_t at = 0; at == 0 || (at < size && !work->in_memory); at += MAX(each, 1))
		flatten(work, die, offset + at, depth + 1);
	work->type->scalar_count = size ? work->type->scalar_count : before;
}

static void flatten(struct flattening *work, Dwarf_Die *owner, uint64_t offset, unsigned depth)
{
	Dwarf_Die die;
	int tag = ++work->steps < MAX_STEPS && depth < MAX_DEPTH && peel(owner, &die) ? dwarf_tag(&die) : 0;
	if (tag)
		work->type->alignment = MAX(work->type->alignment, (uint32_t)die_number(&die, DW_AT_alignment, 0));
	if (tag == DW_TAG_base_type || tag == DW_TAG_enumeration_type)
		add_number(work, &die, offset);
	else if (tag == DW_TAG_pointer_type || tag == DW_TAG_reference_type || tag == DW_TAG_rvalue_reference_type ||
		 tag == DW_TAG_subroutine_type || tag == DW_TAG_unspecified_type)
		add_scalar(work, offset, POINTER_SIZE, false);
	else if (tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type)
		add_members(work, &die, offset, depth);
	else if (tag == DW_TAG_array_type)
		add_elements(work, &die, offset, depth);
	else
		work->unknown = true;
}

bool die_constant(Dwarf_Die *die, uint64_t *value)
{
	Dwarf_Attribute attribute;
	if (!dwarf_attr(die, DW_AT_const_value, &attribute))
		return false;
	bool is_signed =
		dwarf_whatform(&attribute) == DW_FORM_sdata || dwarf_whatform(&attribute) == DW_FORM_implicit_const;
	return is_signed ? !dwarf_formsdata(&attribute, (Dwarf_Sword *)value) : !dwarf_formudata(&attribute, value);
}

static uint32_t read_enumeration(Dwarf_Die *die, struct enumerations *enumerations)
{
	uint32_t index = map_get(&enumerations->by_entry, (uintptr_t)die->addr);
	if (index != NO_INDEX)
		return index + 1;
	struct enumeration *enumeration = NEW(struct enumeration);
	DIE_EACH_CHILD(child, die)
	{
		uint64_t value;
		if (dwarf_diename(&child) && die_constant(&child, &value))
			VEC_PUSH(&enumeration->enumerators,
				 (struct enumerator){must_strdup(dwarf_diename(&child)), value});
	}
	map_put(&enumerations->by_entry, (uintptr_t)die->addr, (uint32_t)enumerations->items.count);
	VEC_PUSH(&enumerations->items, enumeration);
	return (uint32_t)enumerations->items.count;
}

static bool is_named(Dwarf_Die *die, const char *name)
{
	return dwarf_diename(die) && !strcmp(dwarf_diename(die), name);
}

static enum value_type show_number(Dwarf_Die *die)
{
	Dwarf_Die underlying;
	switch (die_number(peel(die, &underlying) ? &underlying : die, DW_AT_encoding, DW_ATE_signed)) {
	case DW_ATE_signed:
	case DW_ATE_signed_char:
		return VALUE_SIGNED;
	case DW_ATE_boolean:
		return VALUE_BOOL;
	case DW_ATE_float:
		return die_number(die, DW_AT_byte_size, 0) >= sizeof(float) ? VALUE_FLOAT : VALUE_UNKNOWN;
	default:
		return VALUE_UNSIGNED;
	}
}

static enum value_type show(Dwarf_Die *die, const struct type *type, int language)
{
	Dwarf_Die target;
	int tag = dwarf_tag(die);
	if (type->aggregate) {
		uint64_t kind = language == DW_LANG_Go ? die_number(die, ATTRIBUTE_GO_KIND, 0) : 0;
		// The first word of an interface says whether it is nil.
		bool is_interface =
			language == DW_LANG_Go && (is_named(die, "runtime.iface") || is_named(die, "runtime.eface"));
		return kind == GO_KIND_STRING  ? VALUE_STRING
		       : kind == GO_KIND_SLICE ? VALUE_LENGTH
		       : is_interface          ? VALUE_POINTER
					       : VALUE_UNKNOWN;
	}
	if (type->scalar_count != 1)
		return VALUE_UNKNOWN;
	if (tag == DW_TAG_base_type || tag == DW_TAG_enumeration_type)
		return show_number(die);
	return tag == DW_TAG_pointer_type && language != DW_LANG_Go && language != DW_LANG_Rust && peel(die, &target) &&
			       is_named(&target, "char")
		       ? VALUE_STRING
		       : VALUE_POINTER;
}

struct type die_type(Dwarf_Die *owner, int language, struct enumerations *enumerations)
{
	struct type type = {.alignment = 1};
	struct flattening work = {&type, language};
	Dwarf_Die die;
	if (!peel(owner, &die))
		return type;
	if (is_named(&die, "long double"))
		return (struct type){.passing = PASS_EXTENDED,
				     .alignment = MACHINE_LONG_DOUBLE_SIZE,
				     .size = MACHINE_LONG_DOUBLE_SIZE};
	flatten(&work, owner, 0, 0);
	int tag = dwarf_tag(&die);
	type.aggregate = tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type ||
			 tag == DW_TAG_array_type;
	type.size = die_number(&die, DW_AT_byte_size, POINTER_SIZE);
	bool foreign = type.aggregate && language == DW_LANG_Rust;
	work.unknown |= foreign || (type.alignment & (type.alignment - 1)) || type.size > INT32_MAX;
	// Many members of a union may share the same few bytes.
	work.unknown |=
		language != DW_LANG_Go && type.size <= MACHINE_REGISTER_VALUE_SIZE && type.scalar_count == MAX_SCALARS;
	type.passing = work.by_reference ? PASS_REFERENCE
		       : work.unknown    ? PASS_UNKNOWN
		       : work.in_memory  ? PASS_MEMORY
					 : PASS_SCALARS;
	type.shown = type.passing == PASS_SCALARS ? show(&die, &type, language) : VALUE_UNKNOWN;
	if (type.shown && tag == DW_TAG_enumeration_type)
		type.enumeration = read_enumeration(&die, enumerations);
	return type;
}

void enumerations_deinit(struct enumerations *enumerations)
{
	VEC_EACH(enumeration, &enumerations->items) {
		VEC_EACH(enumerator, &(*enumeration)->enumerators)
			free(enumerator->name);
		VEC_FREE(&(*enumeration)->enumerators);
		free(*enumeration);
	}
	VEC_FREE(&enumerations->items);
	map_deinit(&enumerations->by_entry);
}
