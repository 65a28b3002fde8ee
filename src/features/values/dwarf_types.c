#include "features/values/dwarf_types.h"

#include "arch/machine.h"
#include "base/prefix.h"
#include "code/dwarf.h"

enum {
	MAX_STEPS = 4096,
	MAX_DEPTH = 32,
	POINTER_SIZE = 8,
	ENCODING_COMPLEX_INTEGER = DW_ATE_lo_user,
};

struct flattening {
	struct type *type;
	struct dialect dialect;
	unsigned steps;
	bool unknown, in_memory, by_reference;
	bool packed;          // a member is not aligned
	bool has_long_double; // which is no scalar
	uint64_t wide_size;   // of a vector too large for the registers that every processor has, or 0
};

// In C's convention only the kinds of scalar in each word matter, and a union may have any number of them.
static bool adds_nothing(const struct flattening *work, uint64_t offset, uint64_t size, bool floating)
{
	if (!work->type->aggregate || work->dialect.own)
		return false;
	for (size_t i = 0; i < work->type->scalar_count; i++) {
		const struct scalar *known = &work->type->scalars[i];
		bool shares_word = known->offset / POINTER_SIZE == offset / POINTER_SIZE;
		if (shares_word && known->floating == floating && size <= MAX(known->size, POINTER_SIZE))
			return true;
	}
	return false;
}

static void align_to(struct flattening *work, uint64_t offset, uint64_t alignment)
{
	work->type->alignment = MAX(work->type->alignment, (uint32_t)alignment);
	work->packed |= offset % alignment != 0;
}

static void add_scalar(struct flattening *work, uint64_t offset, uint64_t size, bool floating)
{
	struct type *type = work->type;
	align_to(work, offset, size);
	if (adds_nothing(work, offset, size, floating))
		return;
	if (offset > UINT16_MAX || type->scalar_count == MAX_SCALARS)
		work->in_memory = true;
	else
		type->scalars[type->scalar_count++] = (struct scalar){(uint16_t)offset, (uint8_t)size, floating};
}

static bool name_has(Dwarf_Die *die, const char *part)
{
	return dwarf_diename(die) && strstr(dwarf_diename(die), part);
}

static bool is_power_of_two(uint64_t number)
{
	return number && !(number & (number - 1));
}

static void add_number(struct flattening *work, Dwarf_Die *die, uint64_t offset)
{
	uint64_t encoding = die_number(die, DW_AT_encoding, 0);
	bool floating =
		encoding == DW_ATE_float || encoding == DW_ATE_complex_float || encoding == DW_ATE_decimal_float;
	unsigned parts = encoding == DW_ATE_complex_float || encoding == ENCODING_COMPLEX_INTEGER ? 2 : 1;
	uint64_t size = die_number(die, DW_AT_byte_size, 0) / parts;
	if (!is_power_of_two(size) || size > MACHINE_REGISTER_VALUE_SIZE) {
		work->unknown = true;
		return;
	}
	align_to(work, offset, size);
	// Only the name tells it from a float with 128 bits of its own.
	if (floating && size == MACHINE_LONG_DOUBLE_SIZE && !name_has(die, "128")) {
		work->has_long_double = true;
		return;
	}
	uint64_t step = floating ? size : MIN(size, POINTER_SIZE);
	for (uint64_t at = 0; at < size * parts; at += step)
		add_scalar(work, offset + at, step, floating);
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

// The constructors that copy or move a class.
struct copiers {
	bool any_deleted, any_trivial;
};

// gcc does not say how a class is passed, so its special members must.
static void judge_method(struct flattening *work, Dwarf_Die *method, Dwarf_Die *class, struct copiers *copiers)
{
	const char *name = dwarf_diename(method), *class_name = dwarf_diename(class);
	size_t length = class_name ? strcspn(class_name, "<") : 0;
	bool constructs = name && length && !strncmp(name, class_name, length) && !name[length];
	bool copies = constructs && copies_class(method, class);
	bool destroys = name && *name == '~';
	work->by_reference |= die_number(method, DW_AT_virtuality, DW_VIRTUALITY_none) != DW_VIRTUALITY_none;
	if (!copies && !destroys)
		return;
	bool is_deleted = die_flag(method, DW_AT_deleted);
	bool is_default =
		die_flag(method, DW_AT_artificial) || die_number(method, DW_AT_defaulted, 0) == DW_DEFAULTED_in_class;
	copiers->any_deleted |= copies && is_deleted;
	copiers->any_trivial |= copies && is_default && !is_deleted;
	work->by_reference |= !is_default && !is_deleted;
}

static void flatten(struct flattening *work, Dwarf_Die *owner, uint64_t offset, unsigned depth);

// It needs no alignment, and so may reach into a second word.
static void add_bit_field(struct flattening *work, Dwarf_Die *member, uint64_t offset)
{
	uint64_t bits = die_number(member, DW_AT_bit_size, 0);
	uint64_t first = die_number(member, DW_AT_data_bit_offset, 0);
	// Before DWARF 5, bits were counted down from the top of the unit that holds them.
	if (dwarf_hasattr(member, DW_AT_bit_offset)) {
		uint64_t top =
			die_number(member, DW_AT_data_member_location, 0) + die_number(member, DW_AT_byte_size, 0);
		first = 8 * top - die_number(member, DW_AT_bit_offset, 0) - bits;
	}
	if (!bits)
		return;
	add_scalar(work, offset + first / 8, 1, false);
	add_scalar(work, offset + (first + bits - 1) / 8, 1, false);
}

static void add_members(struct flattening *work, Dwarf_Die *die, uint64_t offset, unsigned depth)
{
	uint64_t convention = die_number(die, DW_AT_calling_convention, 0);
	struct copiers copiers = {0};
	work->unknown |= die_flag(die, DW_AT_declaration);
	DIE_EACH_CHILD(member, die)
	{
		int tag = dwarf_tag(&member);
		if (tag == DW_TAG_subprogram && !convention)
			judge_method(work, &member, die, &copiers);
		work->unknown |= tag == DW_TAG_variant_part;
		if ((tag != DW_TAG_member && tag != DW_TAG_inheritance) || die_flag(&member, DW_AT_declaration))
			continue;
		work->by_reference |= dwarf_hasattr(&member, DW_AT_virtuality);
		work->type->alignment = MAX(work->type->alignment, (uint32_t)die_number(&member, DW_AT_alignment, 0));
		if (dwarf_hasattr(&member, DW_AT_bit_size))
			add_bit_field(work, &member, offset);
		else
			flatten(work, &member, offset + die_number(&member, DW_AT_data_member_location, 0), depth + 1);
	}
	work->by_reference |= copiers.any_deleted && !copiers.any_trivial;
	// clang's word on the whole overrules what its members suggest.
	if (convention == DW_CC_pass_by_reference || (convention && !depth))
		work->by_reference = convention == DW_CC_pass_by_reference;
}

static uint64_t size_of(Dwarf_Die *die)
{
	Dwarf_Word size;
	Dwarf_Die member;
	if (dwarf_tag(die) == DW_TAG_array_type && !dwarf_aggregate_size(die, &size))
		return size;
	// A pointer to a method comes with an adjustment for the object's address.
	if (dwarf_tag(die) == DW_TAG_ptr_to_member_type && peel(die, &member) &&
	    dwarf_tag(&member) == DW_TAG_subroutine_type)
		return 2 * POINTER_SIZE;
	return die_number(die, DW_AT_byte_size, POINTER_SIZE);
}

static void add_vector(struct flattening *work, Dwarf_Die *die, uint64_t offset)
{
	Dwarf_Die element;
	uint64_t size = size_of(die);
	// Compilers disagree on a vector of one element.
	if (!is_power_of_two(size) || !peel(die, &element) || size_of(&element) == size) {
		work->unknown = true;
	} else if (size > MACHINE_REGISTER_VALUE_SIZE) {
		align_to(work, offset, size);
		work->wide_size = size;
	} else {
		add_scalar(work, offset, size, size >= POINTER_SIZE);
	}
}

static void add_elements(struct flattening *work, Dwarf_Die *die, uint64_t offset, unsigned depth)
{
	Dwarf_Die element;
	Dwarf_Word size = 0, each;
	if (!peel(die, &element) || dwarf_aggregate_size(&element, &each))
		each = POINTER_SIZE;
	if (dwarf_aggregate_size(die, &size))
		size = die_number(die, DW_AT_byte_size, 0);
	bool by_field = work->dialect.own;
	// Compilers disagree on a structure that ends in an array of no length.
	work->unknown |= !size && !by_field;
	uint8_t before = work->type->scalar_count;
	work->in_memory |= size > (by_field ? each : MAX(each, MACHINE_REGISTER_VALUE_SIZE));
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
	else if (tag == DW_TAG_ptr_to_member_type)
		for (uint64_t at = 0; at < size_of(&die); at += POINTER_SIZE)
			add_scalar(work, offset + at, POINTER_SIZE, false);
	else if (tag == DW_TAG_array_type && dwarf_hasattr(&die, DW_AT_GNU_vector))
		add_vector(work, &die, offset);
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
	// The bits beyond such an integer's width may be anything.
	if (size_of(die) > POINTER_SIZE || (dwarf_tag(die) == DW_TAG_base_type && name_has(die, "_BitInt")))
		return VALUE_UNKNOWN;
	switch (die_number(peel(die, &underlying) ? &underlying : die, DW_AT_encoding, DW_ATE_signed)) {
	case DW_ATE_signed:
	case DW_ATE_signed_char:
		return VALUE_SIGNED;
	case DW_ATE_boolean:
		return VALUE_BOOL;
	case DW_ATE_float:
		return die_number(die, DW_AT_byte_size, 0) >= sizeof(float) ? VALUE_FLOAT : VALUE_UNKNOWN;
	case DW_ATE_decimal_float:
		return VALUE_UNKNOWN;
	default:
		return VALUE_UNSIGNED;
	}
}

static bool is_c_string(Dwarf_Die *die, struct dialect dialect)
{
	Dwarf_Die target;
	if (dwarf_tag(die) != DW_TAG_pointer_type || dialect.own || dialect.number == DW_LANG_Rust)
		return false;
	return peel(die, &target) && is_named(&target, "char");
}

static enum value_type show(Dwarf_Die *die, const struct type *type, struct dialect dialect)
{
	int tag = dwarf_tag(die);
	if (type->aggregate)
		return dialect.own ? dialect.own->show_aggregate(die) : VALUE_UNKNOWN;
	if (type->scalar_count != 1)
		return VALUE_UNKNOWN;
	if (tag == DW_TAG_base_type || tag == DW_TAG_enumeration_type)
		return show_number(die);
	// It is the member's offset, or -1.
	if (tag == DW_TAG_ptr_to_member_type)
		return VALUE_SIGNED;
	return is_c_string(die, dialect) ? VALUE_STRING : VALUE_POINTER;
}

// How Rust passes one is not settled, but its two words are.
static enum value_type show_rust_slice(Dwarf_Die *die, const struct type *type)
{
	const char *name = dwarf_diename(die);
	if (!name || type->scalar_count != 2 || type->size != 2 * POINTER_SIZE)
		return VALUE_UNKNOWN;
	if (!strcmp(name, "&str") || !strcmp(name, "&mut str"))
		return VALUE_STRING;
	bool is_slice = starts_with(name, "&[") || starts_with(name, "&mut [");
	return is_slice ? VALUE_LENGTH : VALUE_UNKNOWN;
}

static enum passing passing_of(const struct flattening *work)
{
	const struct type *type = work->type;
	if (work->by_reference)
		return PASS_REFERENCE;
	if (work->unknown || !is_power_of_two(type->alignment) || type->size > INT32_MAX)
		return PASS_UNKNOWN;
	if (type->aggregate && work->dialect.number == DW_LANG_Rust)
		return PASS_UNKNOWN;
	if (work->in_memory || work->packed)
		return PASS_MEMORY;
	if (work->wide_size)
		return work->wide_size == type->size ? PASS_WIDE : PASS_MEMORY;
	if (!work->has_long_double)
		return PASS_SCALARS;
	bool is_alone = !type->scalar_count && type->size == MACHINE_LONG_DOUBLE_SIZE;
	return is_alone || !type->aggregate ? PASS_EXTENDED : PASS_MEMORY;
}

struct type die_type(Dwarf_Die *owner, struct dialect dialect, struct enumerations *enumerations)
{
	struct type type = {.alignment = 1};
	struct flattening work = {.type = &type, .dialect = dialect};
	Dwarf_Die die;
	if (!peel(owner, &die))
		return type;
	int tag = dwarf_tag(&die);
	type.size = size_of(&die);
	type.aggregate = tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type ||
			 tag == DW_TAG_array_type || (tag == DW_TAG_ptr_to_member_type && type.size > POINTER_SIZE);
	flatten(&work, owner, 0, 0);
	if (work.packed || type.size % MAX(type.alignment, 1))
		type.alignment = (uint32_t)die_number(&die, DW_AT_alignment, 1);
	type.passing = passing_of(&work);
	if (type.passing == PASS_SCALARS)
		type.shown = show(&die, &type, dialect);
	else if (dialect.number == DW_LANG_Rust)
		type.shown = show_rust_slice(&die, &type);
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
