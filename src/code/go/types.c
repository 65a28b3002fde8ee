#include "code/go/types.h"

// Offsets in a type's descriptor.
enum {
	TYPE_KIND = 23,
	TYPE_NAME = 40,
	TYPE_ELEMENT = 48, // of a pointer
	TYPE_FIELDS = 56,  // of a structure
	FIELD_SIZE = 24,
};

enum {
	KIND_MASK = 31,
	KIND_STRUCTURE = 25,
	MAX_FIELDS = 256,
	MAX_WAIT_REASONS = 128,
	MAX_REASON_LENGTH = 64,
	STRING_SIZE = 16, // an address and a length
};

struct types {
	const struct binary *binary;
	unsigned offset_shift; // older releases keep a flag in an offset's lowest bit
	bool missing;
};

struct field {
	uint32_t offset;
	uint64_t type;
};

// After a byte of flags comes the length: one byte, or two in Go 1.16.
static bool name_is(const struct binary *binary, uint64_t address, const char *wanted)
{
	struct cursor name = binary_at(binary, address + 1);
	size_t length = cursor_u8(&name);
	if (!length)
		length = cursor_u8(&name);
	const uint8_t *text = cursor_take(&name, length);
	return text && length == strlen(wanted) && !memcmp(text, wanted, length);
}

static uint64_t find_structure(const struct binary *binary, uint64_t start, uint64_t end, const char *name)
{
	struct cursor types = binary_at(binary, start);
	uint64_t size = MIN(end - start, cursor_left(&types));
	for (uint64_t at = 0; at + TYPE_FIELDS <= size; at += 8) {
		uint32_t name_offset;
		memcpy(&name_offset, types.at + at + TYPE_NAME, sizeof(name_offset));
		if ((types.at[at + TYPE_KIND] & KIND_MASK) == KIND_STRUCTURE && name_offset < size &&
		    name_is(binary, start + name_offset, name))
			return start + at;
	}
	return 0;
}

bool go_types_lie_at(const struct binary *binary, uint64_t start, uint64_t end)
{
	return find_structure(binary, start, end, "*runtime.g") != 0;
}

static struct field field_named(struct types *types, uint64_t structure, const char *name)
{
	const struct binary *binary = types->binary;
	uint64_t field = binary_pointer_at(binary, structure + TYPE_FIELDS);
	uint64_t count = binary_pointer_at(binary, structure + TYPE_FIELDS + 8);
	for (count = MIN(count, MAX_FIELDS); count--; field += FIELD_SIZE) {
		uint64_t offset = binary_pointer_at(binary, field + 16) >> types->offset_shift;
		if (name_is(binary, binary_pointer_at(binary, field), name) && offset + 8 <= GO_MAX_FIELD_END)
			return (struct field){(uint32_t)offset, binary_pointer_at(binary, field + 8)};
	}
	types->missing = true;
	return (struct field){0};
}

static uint32_t inner_offset(struct types *types, uint64_t structure, const char *outer, const char *inner)
{
	struct field field = field_named(types, structure, outer);
	return field.offset + field_named(types, field.type, inner).offset;
}

static void read_layout(const struct binary *binary, struct go_module *go)
{
	struct types types = {binary};
	uint64_t g = find_structure(binary, go->types, go->types_end, "*runtime.g");
	// Every function's stack check reads this field, so its place is fixed.
	enum {
		STACK_GUARD = 16
	};
	uint32_t guard = field_named(&types, g, "stackguard0").offset;
	types.offset_shift = guard == 2 * STACK_GUARD;
	struct field thread = field_named(&types, g, "m");
	uint64_t m = binary_pointer_at(binary, thread.type + TYPE_ELEMENT);
	go->layout = (struct go_layout){
		.stack_top = inner_offset(&types, g, "stack", "hi"),
		.closure = inner_offset(&types, g, "sched", "ctxt"),
		.saved_sp = inner_offset(&types, g, "sched", "sp"),
		.thread = thread.offset,
		.status = field_named(&types, g, "atomicstatus").offset,
		.id = field_named(&types, g, "goid").offset,
		.wait_reason = field_named(&types, g, "waitreason").offset,
		.creator_pc = field_named(&types, g, "gopc").offset,
		.start_pc = field_named(&types, g, "startpc").offset,
		.labels = field_named(&types, g, "labels").offset,
		.current = field_named(&types, m, "curg").offset,
		.in_c = field_named(&types, m, "incgo").offset,
	};
	struct types channels = {binary, types.offset_shift};
	uint64_t channel = find_structure(binary, go->types, go->types_end, "*runtime.hchan");
	go->channel_lock = field_named(&channels, channel, "lock").offset;
	const struct go_layout *layout = &go->layout;
	uint32_t furthest = MAX(MAX(layout->stack_top, layout->closure), layout->saved_sp);
	go->has_layout =
		g && !types.missing && guard >> types.offset_shift == STACK_GUARD && furthest + 8 <= GO_MAX_FIELD_END;
}

// Returns false if what is at `address` does not look like a wait reason.
static bool add_reason(const struct binary *binary, uint64_t address, string_vec *reasons)
{
	struct cursor text = binary_slice_at(binary, address, 1);
	size_t length = cursor_left(&text);
	if (binary_pointer_at(binary, address + 8) != length || length > MAX_REASON_LENGTH)
		return false;
	VEC_PUSH(reasons, must_strndup(length ? (const char *)text.at : "", length));
	return true;
}

// The array has no name in a stripped file, but its second string has never changed. Returns 0 if it is not there.
static uint64_t find_wait_reasons(const struct binary *binary, const struct segment *segment)
{
	static const char second[] = "GC assist marking";
	// `at` is where the second string's length would be.
	uint64_t first = align_up(segment->address, 8) - segment->address + STRING_SIZE + 8;
	for (uint64_t at = first; at + 8 <= segment->file_size; at += 8) {
		uint64_t length;
		memcpy(&length, binary->bytes + segment->file_offset + at, sizeof(length));
		if (length != strlen(second))
			continue;
		uint64_t address = segment->address + at - 8;
		struct cursor text = binary_slice_at(binary, address, 1);
		if (cursor_left(&text) && !memcmp(text.at, second, strlen(second)))
			return address - STRING_SIZE;
	}
	return 0;
}

static void read_wait_reasons(const struct binary *binary, struct go_module *go)
{
	VEC_EACH(segment, &binary->segments) {
		uint64_t address = segment->writable ? find_wait_reasons(binary, segment) : 0;
		if (!address)
			continue;
		while (go->wait_reasons.count < MAX_WAIT_REASONS && add_reason(binary, address, &go->wait_reasons))
			address += STRING_SIZE;
		return;
	}
}

void go_types_load(const struct binary *binary, struct go_module *go)
{
	read_layout(binary, go);
	read_wait_reasons(binary, go);
}
