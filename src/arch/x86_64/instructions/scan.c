// Searches code by its bytes, which is some fifty times as fast as decoding it.
#include <emmintrin.h>

#include "base/sort.h"
#include "instructions/arch.h"

static __m128i load(const uint8_t *bytes)
{
	return _mm_loadu_si128((const __m128i *)bytes);
}

static __m128i matches(__m128i bytes, uint8_t mask, uint8_t value)
{
	return _mm_cmpeq_epi8(_mm_and_si128(bytes, _mm_set1_epi8((char)mask)), _mm_set1_epi8((char)value));
}

// Bit n is set if the bytes from n on may be a system call, a load of rsp, rdgsbase or wrgsbase.
static unsigned hook_candidates(const uint8_t *bytes)
{
	__m128i first = load(bytes), second = load(bytes + 1), third = load(bytes + 2);
	__m128i escape = matches(first, 0xff, 0x0f);
	__m128i syscall = escape & matches(second, 0xff, 0x05);
	__m128i gs_base = escape & matches(second, 0xff, 0xae) & matches(third, 0xe8, 0xc8);
	__m128i store_form = matches(first, 0xf9, 0x48) & (matches(second, 0xff, 0x89) | matches(second, 0xff, 0x87)) &
			     matches(third, 0xc7, 0xc4);
	__m128i from_rbp = matches(first, 0xff, 0x48) & matches(third, 0xff, 0xec);
	__m128i load_form = matches(first, 0xfc, 0x48) & (matches(second, 0xff, 0x8b) | matches(second, 0xff, 0x87)) &
			    matches(third, 0x38, 0x20);
	return (unsigned)_mm_movemask_epi8(syscall | gs_base | (store_form & ~from_rbp) | load_form);
}

// Bit n is set if byte n may come just before a 32-bit distance: call, jmp, a conditional jump, or rip-relative.
static unsigned reference_candidates(const uint8_t *bytes)
{
	__m128i first = load(bytes), top = load(bytes + 4);
	__m128i opcode = matches(first, 0xfe, 0xe8) | matches(first, 0xf0, 0x80) | matches(first, 0xc7, 0x05);
	return (unsigned)_mm_movemask_epi8(opcode & (matches(top, 0xc0, 0x00) | matches(top, 0xc0, 0xc0)));
}

enum {
	STEP = 16,
	LOOK_AHEAD = 8
};

// Points at STEP + LOOK_AHEAD readable bytes from `offset` on, in `spare` if the range ends sooner.
static const uint8_t *window_at(const uint8_t *bytes, uint64_t offset, uint64_t size, uint8_t spare[STEP + LOOK_AHEAD])
{
	if (size - offset >= STEP + LOOK_AHEAD)
		return bytes + offset;
	memset(spare, 0, STEP + LOOK_AHEAD);
	return memcpy(spare, bytes + offset, size - offset);
}

void code_scan_hooks(const struct binary *binary, address_vec *addresses)
{
	uint8_t spare[STEP + LOOK_AHEAD];
	VEC_EACH(range, &binary->code) {
		const uint8_t *bytes = binary_at(binary, range->start).at;
		for (uint64_t offset = 0, size = range->end - range->start; offset < size && !range->linkage;
		     offset += STEP)
			for (unsigned found = hook_candidates(window_at(bytes, offset, size, spare)); found;
			     found &= found - 1)
				VEC_PUSH(addresses, range->start + offset + (unsigned)__builtin_ctz(found));
	}
}

// `address` is that of the byte before the distance, and `opcode` is that byte.
typedef void reference_callback(void *context, uint64_t address, uint8_t opcode, uint64_t target);

ALWAYS_INLINE void scan_references(const struct binary *binary, const struct bitmap *wanted, reference_callback *visit,
				   void *context)
{
	uint8_t spare[STEP + LOOK_AHEAD];
	VEC_EACH(range, &binary->code) {
		const uint8_t *bytes = binary_at(binary, range->start).at;
		for (uint64_t offset = 0, size = range->end - range->start; offset < size; offset += STEP) {
			const uint8_t *window = window_at(bytes, offset, size, spare);
			for (unsigned found = reference_candidates(window); found; found &= found - 1) {
				unsigned at = (unsigned)__builtin_ctz(found);
				bool conditional = (window[at] & 0xf0) == 0x80;
				if (conditional && (offset + at == 0 || bytes[offset + at - 1] != 0x0f))
					continue;
				int32_t distance;
				memcpy(&distance, window + at + 1, sizeof(distance));
				uint64_t address = range->start + offset + at;
				uint64_t target = address + 5 + (uint64_t)(int64_t)distance;
				if (bitmap_has(wanted, target))
					visit(context, address, window[at], target);
			}
		}
	}
}

struct pinning {
	const struct bitmap *decoded;
	struct bitmap *pins;
};

static void pin_reference(void *context, uint64_t address, uint8_t opcode, uint64_t target)
{
	(void)opcode;
	struct pinning *pinning = context;
	// Code that was decoded has given its references already, and exactly.
	if (!bitmap_has(pinning->decoded, address))
		bitmap_add(pinning->pins, target);
}

void code_scan_references(const struct binary *binary, const struct bitmap *wanted, struct landmarks *landmarks)
{
	scan_references(binary, wanted, pin_reference, &(struct pinning){.decoded = wanted, .pins = &landmarks->pins});
}

struct listing {
	address_vec *called, *referred;
};

static void list_reference(void *context, uint64_t address, uint8_t opcode, uint64_t target)
{
	enum {
		CALL_OPCODE = 0xe8
	};
	struct listing *listing = context;
	// A call of the next instruction only finds out its address.
	bool calls = opcode == CALL_OPCODE && target != address + 5;
	address_vec *list = calls ? listing->called : listing->referred;
	VEC_PUSH(list, target);
}

void code_scan_targets(const struct binary *binary, const struct bitmap *wanted, address_vec *called,
		       address_vec *referred)
{
	scan_references(binary, wanted, list_reference, &(struct listing){.called = called, .referred = referred});
}

static int compare_calls(const void *a, const void *b)
{
	return COMPARE(((const struct call_site *)a)->target, ((const struct call_site *)b)->target);
}

void code_scan_calls(const struct binary *binary, call_site_vec *calls)
{
	enum {
		CALL_OPCODE = 0xe8,
		CALL_SIZE = 5
	};
	VEC_EACH(range, &binary->code) {
		const uint8_t *bytes = binary_at(binary, range->start).at;
		for (uint64_t at = 0; at + CALL_SIZE < range->end - range->start; at++) {
			int32_t distance;
			memcpy(&distance, bytes + at + 1, sizeof(distance));
			uint64_t next = range->start + at + CALL_SIZE, target = next + (uint64_t)(int64_t)distance;
			if (bytes[at] == CALL_OPCODE &&
			    target - binary->code_start < binary->code_end - binary->code_start)
				VEC_PUSH(calls, (struct call_site){target, next});
		}
	}
	VEC_SORT_BY_KEY(calls, compare_calls);
}
