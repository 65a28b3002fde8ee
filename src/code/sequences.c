// Descriptors are found by their shape, since only convention puts them in a section of their own.
#include "code/sequences.h"

#include <sys/rseq.h>

// The kernel's struct rseq_cs.
enum {
	DESCRIPTOR_SIZE = 32, // and its alignment
	START_OFFSET = 8,
	ABORT_OFFSET = 24,
	KNOWN_FLAGS = 7,
	LONGEST_SEQUENCE = 1 << 16,
};

// The length of the sequence, or 0 if no descriptor can be at `address`.
static uint64_t described_length(const struct binary *binary, uint64_t address)
{
	struct cursor fields = binary_at(binary, address);
	uint32_t version = cursor_u32(&fields);
	uint32_t flags = cursor_u32(&fields);
	cursor_take(&fields, sizeof(uint64_t));
	uint64_t length = cursor_u64(&fields);
	return !version && flags <= KNOWN_FLAGS && length <= LONGEST_SEQUENCE ? length : 0;
}

void sequence_search_visit(struct sequence_search *search, const struct binary *binary, struct pointer pointer)
{
	uint64_t offset = pointer.slot % DESCRIPTOR_SIZE;
	if ((offset == START_OFFSET || offset == ABORT_OFFSET) && described_length(binary, pointer.slot - offset))
		VEC_PUSH(&search->pointers, pointer);
}

bool sequences_signature_precedes(const struct binary *binary, uint64_t address)
{
	struct cursor before = binary_at(binary, address - ABORT_SIGNATURE_SIZE);
	return cursor_u32(&before) == RSEQ_SIG;
}

static bool starts_function(const struct binary *binary, uint64_t address)
{
	uint32_t index = binary_function_at(binary, address);
	return index != NO_INDEX && binary->functions.items[index].address == address;
}

static bool is_in_own_section(const struct binary *binary, uint64_t descriptor)
{
	uint64_t start = 0;
	struct cursor section = elf_section_named(binary->elf, "__rseq_cs", &start);
	return descriptor - start < cursor_left(&section);
}

// A table of callbacks can have the same shape. A program that registers with the kernel itself picks any signature.
static bool is_genuine(const struct binary *binary, uint64_t descriptor, struct sequence sequence)
{
	bool aborts_inside = sequence.abort >= sequence.start && sequence.abort < sequence.end;
	if (aborts_inside || !binary_code_range(binary, sequence.abort))
		return false;
	if (sequences_signature_precedes(binary, sequence.abort) || is_in_own_section(binary, descriptor))
		return true;
	uint32_t owner = binary_function_at(binary, sequence.start);
	bool in_one_function = owner != NO_INDEX && owner == binary_function_at(binary, sequence.end);
	return in_one_function && !starts_function(binary, sequence.start) && !starts_function(binary, sequence.abort);
}

static void add_sequence(struct binary *binary, struct sequence sequence)
{
	VEC_PUSH(&binary->sequences, sequence);
	VEC_PUSH(&binary->abort_handlers, sequence.abort);
	// A handler may have a function's symbol, but nothing calls it.
	if (starts_function(binary, sequence.abort))
		binary->functions.items[binary_function_at(binary, sequence.abort)].fragment = true;
}

void sequence_search_finish(struct sequence_search *search, struct binary *binary)
{
	// Both pointers and sequences begin with the address that orders them.
	VEC_SORT(&search->pointers, compare_u64);
	for (size_t i = 1; i < search->pointers.count; i++) {
		struct pointer start = search->pointers.items[i - 1], abort = search->pointers.items[i];
		uint64_t descriptor = start.slot - START_OFFSET;
		if (descriptor % DESCRIPTOR_SIZE || abort.slot != descriptor + ABORT_OFFSET)
			continue;
		uint64_t end = start.target + described_length(binary, descriptor);
		struct sequence sequence = {.start = start.target, .end = end, .abort = abort.target};
		if (is_genuine(binary, descriptor, sequence))
			add_sequence(binary, sequence);
	}
	VEC_SORT(&binary->sequences, compare_u64);
	VEC_SORT(&binary->abort_handlers, compare_u64);
	VEC_FREE(&search->pointers);
}

size_t sequences_from(const struct binary *binary, uint64_t address)
{
	return address ? COUNT_UP_TO(binary->sequences.items, binary->sequences.count, start, address - 1) : 0;
}

bool sequences_abort_to(const struct binary *binary, uint64_t address)
{
	return addresses_have(&binary->abort_handlers, address);
}
