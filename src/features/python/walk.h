// Walks the frames of one thread of CPython, which must stand still. It is compiled for the agent, for eBPF and for the
// recorder, so whoever includes it first defines `struct python_reader` and this, which gives 0 for what cannot be
// read:
//
//	static __u64 python_read(struct python_reader *reader, __u64 address);
//
// A thread's state and frames are read with PYTHON_READ_LOOSE, which it may define as another such function: as the
// interpreter ends, it frees those of the threads that are still there.
#pragma once

#include "features/python/layout.h"

#ifndef PYTHON_READ_LOOSE
#define PYTHON_READ_LOOSE python_read
#endif

#define PYTHON_INLINE static inline __attribute__((always_inline))

// Keys are given out from the lowest, and the interpreter's comes early.
#define PYTHON_KEYS 32

// The first PYTHON_KEYS count in glibc's place for them, and the rest in musl's. Returns 0 unless that is a state of
// this very thread's.
PYTHON_INLINE __u64 python_state_by_key(struct python_reader *reader, const struct python_layout *layout,
					__u64 thread_pointer, __u32 key)
{
	__u64 place = thread_pointer + layout->glibc_keys + 2 * sizeof(__u64) * key;
	if (key >= PYTHON_KEYS) {
		place = python_read(reader, thread_pointer + layout->musl_keys);
		place = place ? place + sizeof(__u64) * (key - PYTHON_KEYS) : 0;
	}
	__u64 state = place ? python_read(reader, place) : 0;
	return state && PYTHON_READ_LOOSE(reader, state + layout->thread_id) == thread_pointer ? state : 0;
}

// The interpreter keeps each thread's state under a key of the C library's. Going by that touches nothing that another
// thread could be freeing. `*known_key` is one more than that key, or 0 until it has been found.
PYTHON_INLINE __u64 python_find_state(struct python_reader *reader, const struct python_layout *layout,
				      __u64 thread_pointer, __u32 *known_key)
{
	if (*known_key)
		return python_state_by_key(reader, layout, thread_pointer, *known_key - 1);
	for (__u32 key = 0; key < 2 * PYTHON_KEYS; key++) {
		__u64 state = python_state_by_key(reader, layout, thread_pointer, key);
		if (state) {
			*known_key = key + 1;
			return state;
		}
	}
	return 0;
}

// The innermost, or 0.
PYTHON_INLINE __u64 python_first_frame(struct python_reader *reader, const struct python_layout *layout, __u64 state)
{
	__u64 frame = state ? PYTHON_READ_LOOSE(reader, state + layout->thread_frame) : 0;
	return frame && layout->has_cframe ? python_read(reader, frame + layout->cframe_frame) : frame;
}

// A field of up to four bytes. Whole words are read, so that none reaches past the object.
PYTHON_INLINE __u32 python_read_field(struct python_reader *reader, __u64 address)
{
	return (__u32)(python_read(reader, address & ~7ULL) >> 8 * (address & 7));
}

PYTHON_INLINE __u8 python_entry_byte(struct python_reader *reader, const struct python_layout *layout, __u64 frame)
{
	__u64 address = frame + layout->frame_entry;
	return (__u8)(PYTHON_READ_LOOSE(reader, address & ~7ULL) >> 8 * (address & 7));
}

PYTHON_INLINE __u64 python_stir(__u64 digest, __u64 word)
{
	digest = (digest ^ word) * 0x9e3779b97f4a7c15ULL;
	return digest ^ digest >> 29;
}

// Its length, and the two words that the end of an ASCII string lies in.
PYTHON_INLINE __u64 python_stir_string(struct python_reader *reader, const struct python_layout *layout, __u64 digest,
				       __u64 string)
{
	__u64 length = python_read(reader, string + PYTHON_OBJECT_LENGTH);
	__u64 last = (string + layout->ascii_text + length) & ~7ULL;
	digest = python_stir(python_stir(digest, length), python_read(reader, last));
	return length >= sizeof(__u64) ? python_stir(digest, python_read(reader, last - sizeof(__u64))) : digest;
}

// It tells a code object from a later one at the same address, whose strings often have the same addresses too.
PYTHON_INLINE __u32 python_code_hash(struct python_reader *reader, const struct python_layout *layout, __u64 code)
{
	__u64 name = python_read(reader, code + layout->code_name);
	__u64 file = python_read(reader, code + layout->code_file);
	__u64 digest = python_stir(python_stir(name, file), python_read_field(reader, code + layout->code_first_line));
	if (layout->code_version)
		return (__u32)python_stir(digest, python_read_field(reader, code + layout->code_version));
	__u64 own_name = python_read(reader, code + layout->code_file + sizeof(__u64));
	digest = python_stir(digest, python_read(reader, own_name + PYTHON_STRING_HASH));
	return (__u32)python_stir_string(reader, layout, python_stir_string(reader, layout, digest, own_name), file);
}

PYTHON_INLINE int python_is_shim(struct python_reader *reader, const struct python_layout *layout, __u64 frame)
{
	return layout->entries == PYTHON_SHIM_FRAME_FOLLOWS && frame &&
	       python_entry_byte(reader, layout, frame) >= PYTHON_SHIM_OWNER;
}

// Stores the words of a frame that is no shim. Returns the next such, or 0.
PYTHON_INLINE __u64 python_step(struct python_reader *reader, const struct python_layout *layout, __u64 frame,
				__u64 words[PYTHON_FRAME_WORDS])
{
	__u64 code = PYTHON_READ_LOOSE(reader, frame + layout->frame_code) & PYTHON_CODE_MASK;
	__u64 instruction = PYTHON_READ_LOOSE(reader, frame + layout->frame_instruction);
	__u32 offset = layout->index_scale ? (__u32)instruction * layout->index_scale
					   : (__u32)(instruction - code - layout->code_instructions);
	__u32 hash = python_code_hash(reader, layout, code);

	__u64 caller = PYTHON_READ_LOOSE(reader, frame + layout->frame_caller);
	__u64 flags = layout->entries == PYTHON_EVERY_FRAME_ENTERS ? PYTHON_IS_ENTRY : 0;
	if (layout->entries == PYTHON_FRAME_HAS_FLAG)
		flags = python_entry_byte(reader, layout, frame) & PYTHON_IS_ENTRY;
	if (python_is_shim(reader, layout, caller)) {
		flags = PYTHON_IS_ENTRY;
		caller = PYTHON_READ_LOOSE(reader, caller + layout->frame_caller);
	}
	words[0] = PYTHON_MARK | code | flags | (caller ? 0 : PYTHON_IS_OUTERMOST);
	words[1] = (__u64)hash << 32 | offset;
	return caller;
}

// The innermost frame that is no shim, or 0.
PYTHON_INLINE __u64 python_begin(struct python_reader *reader, const struct python_layout *layout, __u64 thread_pointer,
				 __u32 *known_key)
{
	__u64 frame = python_first_frame(reader, layout, python_find_state(reader, layout, thread_pointer, known_key));
	return python_is_shim(reader, layout, frame) ? PYTHON_READ_LOOSE(reader, frame + layout->frame_caller) : frame;
}

// Returns how many words it has stored.
PYTHON_INLINE __u32 python_walk(struct python_reader *reader, const struct python_layout *layout, __u64 thread_pointer,
				__u32 *known_key, __u64 *words, __u32 most_frames)
{
	__u32 count = 0;
	for (__u64 frame = python_begin(reader, layout, thread_pointer, known_key); frame && count < most_frames;
	     count++)
		frame = python_step(reader, layout, frame, &words[PYTHON_FRAME_WORDS * count]);
	return PYTHON_FRAME_WORDS * count;
}
