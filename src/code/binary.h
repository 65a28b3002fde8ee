// An ELF file and its functions. Addresses are the file's own: add the load bias for a process's.
//
// file.h opens one, and functions.h finds its functions. After that only plan_create() and variables_name() change it,
// and any thread may read it in between.
#pragma once

#include <libelf.h>
#include <sys/types.h>

#include "base/cache.h"
#include "base/cursor.h"
#include "base/error.h"
#include "base/vec.h"

// Offsets within a function and distances to its stubs are 32 bits wide.
#define MAX_CODE_SPAN (UINT64_C(1) << 30)

// Less code is read and planned about as fast as the cache could return it.
#define WORTHWHILE_SIZE (128 << 10)

#define MAX_BUILD_ID_SIZE ((size_t)64)

struct segment {
	uint64_t address, file_offset, file_size, memory_size;
	bool executable, writable;
};

struct code_range {
	uint64_t start, end;
	bool linkage;  // a procedure linkage table, which holds no functions
	uint8_t slack; // its last bytes, which only align the next section
};

enum symbol_kind {
	SYMBOL_FUNCTION,
	SYMBOL_RESOLVER, // an ifunc: it returns the function to call
	SYMBOL_LABEL,
	SYMBOL_DATA,
};

struct symbol {
	uint64_t address;
	const char *name;
	uint32_t size;
	uint8_t kind;
	bool exported : 1, local : 1, from_language : 1;
	bool cold : 1; // its name says that it is part of another function
};

struct function {
	uint64_t address;
	uint32_t size;
	uint32_t reach;           // bytes up to the next function or the end of the section
	uint32_t symbol;          // the preferred name, with aliases after it; or NO_INDEX
	uint32_t frame;           // into `frames`, or NO_INDEX
	uint32_t language_record; // where the language's own tables describe it, or 0
	bool adapter;             // it only changes the calling convention for the function of the same name
	bool fragment;            // never called: a cold part, or code that continues another function's frame
	// Part of a block that the program may copy elsewhere and run, where a patch's jump would go astray.
	bool in_blob;
	bool uncharted : 1; // it has neither a function's symbol nor an unwind entry, and may hold many functions
	bool opaque : 1;    // it is uncharted and needs no hooks, so it is only searched for references
};

typedef VEC(struct function) function_vec;

// A cold part's unwind entry follows its parent's, though its code lies before.
static inline bool function_may_be_cold_part_of(const struct function *part, const struct function *parent)
{
	bool both_have_frames = part->frame != NO_INDEX && parent->frame != NO_INDEX;
	return both_have_frames && part->frame == parent->frame + 1 && part->address < parent->address;
}

// One entry of .eh_frame. They keep the section's order, in which a cold part follows its parent.
struct frame {
	uint64_t address;
	uint32_t size;
	uint32_t offset : 30;
	uint32_t starts_empty : 1, has_handlers : 1;
};

// A word that the loader fills with a function's address.
struct import {
	uint64_t slot;
	const char *name;  // NULL for an ifunc of this file
	uint64_t resolver; // that ifunc
};

// A word that the loader sets to an address in the same file.
struct pointer {
	uint64_t slot, target;
};

// A restartable sequence.
struct sequence {
	uint64_t start, end, abort;
};

struct code_hooks;

struct binary {
	char *path;       // for a program that was started through a symlink, the symlink's
	const char *name; // the last part of `path`
	char *real_path;  // the file's own
	char *root;       // where the file's mount namespace can be reached; "" for ours
	int fd;
	Elf *elf;
	const uint8_t *bytes;
	size_t size;
	Elf *debug_elf; // a separate debug file, or NULL
	int debug_fd;
	int dwz_fd;                // the file with the DWARF that it shares with others, or -1
	const struct cache *cache; // may be set before binary_load_functions(), which clears it if it is of no use
	struct cache_key key;      // of this file, if there is one

	// What its headers say
	char *build_id; // hex; "" without one
	const char *soname, *interpreter;
	uint64_t entry, start, end; // `start` and `end` span the segments
	uint64_t code_start, code_end;
	uint64_t dynamic_address, eh_frame_address, eh_frame_size;
	bool fixed_address, has_sections, text_relocations;

	// The reader of the tables that its language has, and what that found; or NULL.
	const struct code_hooks *language;
	void *language_tables;

	VEC(struct segment) segments;
	VEC(struct code_range) code;
	VEC(struct symbol) symbols; // those in code, by address
	string_vec owned_names;
	VEC(struct frame) frames;
	function_vec functions;         // by address, disjoint
	VEC(struct import) imports;     // by slot
	address_vec code_pointers;      // addresses in code that data refers to
	address_vec initializers;       // the functions that run at loading and unloading, in order
	VEC(struct sequence) sequences; // by start
	address_vec abort_handlers;     // theirs, in order
	VEC(struct pointer) pointers;   // by slot; empty until binary_load_pointers()
};

// Lets go of the memory behind some of the file's bytes, which are read again if they are needed.
void binary_release_pages(const struct binary *binary, const void *bytes, size_t size);

// The file's bytes from `address` to the end of its segment.
struct cursor binary_at(const struct binary *binary, uint64_t address);
// The word at `address` once the file is relocated, less the load bias; 0 outside the file.
uint64_t binary_pointer_at(const struct binary *binary, uint64_t address);
// The items that a pointer at `address` and the count after it describe.
struct cursor binary_slice_at(const struct binary *binary, uint64_t address, size_t item_size);
uint64_t binary_dynamic_value(const struct binary *binary, uint64_t tag, uint64_t absent);
const struct code_range *binary_code_range(const struct binary *binary, uint64_t address);
bool binary_is_between_sections(const struct binary *binary, uint64_t address);
// The function whose reach includes `address`, or NO_INDEX.
uint32_t binary_function_at(const struct binary *binary, uint64_t address);
// Or NULL.
const struct function *binary_cold_part(const struct binary *binary, const struct function *function);
const struct import *binary_import_at(const struct binary *binary, uint64_t slot);
// The number of names that a function has, starting at symbols.items[function->symbol].
size_t binary_alias_count(const struct binary *binary, const struct function *function);
// The raw symbol, or MODULE+0xOFFSET. The caller frees it.
char *binary_function_symbol(const struct binary *binary, const struct function *function);
// The raw contents of the named section.
struct cursor elf_section_named(Elf *elf, const char *name, uint64_t *address);
// Hex, or "". The caller frees it.
char *elf_build_id(Elf *elf);
// Hex. The caller frees it.
char *build_id_text(const uint8_t *id, size_t size);
