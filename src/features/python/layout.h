// Where one version of CPython keeps what weft reads, and the words that a walk over its frames gives. The agent and
// an eBPF program use this too.
#pragma once

#include <linux/types.h>

// How to tell the frame with which the native loop was entered.
enum python_entries {
	PYTHON_EVERY_FRAME_ENTERS,
	PYTHON_FRAME_HAS_FLAG,
	PYTHON_SHIM_FRAME_FOLLOWS, // whose owner is PYTHON_SHIM_OWNER or above
};

#define PYTHON_SHIM_OWNER 3
// In every version. A code object's co_name also follows its co_filename.
#define PYTHON_OBJECT_LENGTH 16
#define PYTHON_STRING_HASH 24

// All but the first three are offsets.
struct python_layout {
	_Alignas(8) __u16 minor; // as in 3.12
	__u16 entries;
	__u16 index_scale; // of a frame's instruction, which is a pointer if this is 0
	__u16 glibc_keys, musl_keys;
	__u16 thread_id, thread_frame;  // in a thread's state
	__u16 has_cframe, cframe_frame; // if it has, the second of those leads to one of these
	__u16 frame_caller, frame_code, frame_instruction, frame_entry;
	__u16 code_name, code_file, code_first_line, code_lines, code_instructions;
	__u16 code_version;             // or 0
	__u16 ascii_text, compact_text; // in strings
	// The lock is in the runtime's state, or else the main interpreter points to it.
	__u16 runtime_gil, runtime_interpreter, interpreter_gil;
};

// A frame is two words, and the innermost comes first. The first word has a mark that no return address has, the
// address of the code object, and whether the native loop was entered with this frame. The second has a hash of some
// of the object, since that may be gone by the time it is read, and the offset of the instruction.
#define PYTHON_FRAME_WORDS 2
#define PYTHON_MARK (2ULL << 62)
#define PYTHON_MARK_MASK (3ULL << 62)
#define PYTHON_IS_ENTRY 1ULL
#define PYTHON_IS_OUTERMOST 2ULL
#define PYTHON_CODE_MASK ((1ULL << 62) - 8)

#define PYTHON_FRAMES_OF_WAIT 48
#define PYTHON_FRAMES_OF_SAMPLE 100
