// What decoding asks of the machine: its encodings, and the patterns that its compilers emit. The machine's folder
// implements this. Any thread may call these.
#pragma once

#include "instructions/decoder.h"
#include "instructions/forms.h"

// Single instructions

// The form is not `known` if the bytes are no instruction. The machine decides whether to remember it.
union form instruction_learn(const uint8_t *bytes, size_t size);
// Whether no program would have it, so that it must be data. `bytes` is what its offset counts from.
bool instruction_is_unlikely(const struct instruction *instruction, const uint8_t *bytes);
// Whether the branch, whose target is at this offset, only jumps over a prefix of the next instruction.
bool instruction_skips_prefix(const struct decoder *decoder, const struct instruction *branch, uint64_t target);
// Whether the call is an indirect jump in disguise.
bool instruction_is_retpoline(const struct decoder *decoder, const struct instruction *call);

// Data among the code

// The size of the description of its type that a sanitizer has put in the function, at `*offset`; or 0.
uint32_t signature_of_type(const struct decoder *decoder, uint32_t *offset);
// How many bytes before a restartable sequence's abort handler belong to its signature.
unsigned signature_of_abort_handler(const struct binary *binary, uint64_t handler);

// Jump tables

// An indirect jump's destination is `base` plus one of the table's entries.
struct dispatch {
	uint64_t table, base;
	uint8_t width; // of an entry, in bytes
	bool is_signed;
};

// The instructions from `first` up to `jump` are taken to run in that order. Returns false for any other kind of jump.
bool dispatch_find(const struct decoder *decoder, const struct instruction *first, const struct instruction *jump,
		   struct dispatch *dispatch);
// Where the table's next entry leads.
uint64_t dispatch_next(const struct dispatch *dispatch, struct cursor *entries);
// Adds the targets of jump tables to the landmarks.
void tables_read(struct decoder *decoder);
// Whether the indirect jump only leads to the function's own cases. The tables must have been read.
bool tables_keep_inside(struct decoder *decoder, const struct instruction *jump);

// System calls and changes of stack

// Gives TRAIT_HOOK to those that the agent must see.
void hooks_find(struct decoder *decoder);

struct syscall_site {
	uint32_t offset;
	int number; // -1 if it is not a constant
};

typedef VEC(struct syscall_site) syscall_site_vec;

void code_syscalls(const struct binary *binary, uint32_t function, const struct code *code, syscall_site_vec *sites);

// Offsets in a function that was built with -fsplit-stack.
struct split_check {
	uint32_t branch;      // the check's
	uint32_t lone_return; // after the call that grows the stack; 0 in any other function
	uint32_t body;
};

// It needs no instructions to have been found.
struct split_check split_stack_find(const struct decoder *decoder);
// Sets the entry, and gives TRAIT_STRONG to the ways to it.
void split_stack_set_entry(struct decoder *decoder, struct split_check check);

// Scanning

// These look at bytes without decoding, to spare decoding a whole module. They may report too much, never too little.
// Appends the addresses of what may be instructions that need hooks.
void code_scan_hooks(const struct binary *binary, address_vec *addresses);
// Adds pins for what may be references into the functions for which `wanted` is set.
void code_scan_references(const struct binary *binary, const struct bitmap *wanted, struct landmarks *landmarks);
// Appends the members of `wanted` that may be called, and those that may be jumped to or have their address taken.
void code_scan_targets(const struct binary *binary, const struct bitmap *wanted, address_vec *called,
		       address_vec *referred);
enum hook_guess {
	GUESS_NO_HOOK,
	GUESS_HOOK,
	GUESS_VITAL_HOOK
};

// What the bytes before a system call at `address`, which no known function covers, suggest.
enum hook_guess code_guess_hook(const struct binary *binary, uint64_t address);

// The direct calls of a module, by target.
struct call_site {
	uint64_t target, next;
};

typedef VEC(struct call_site) call_site_vec;

void code_scan_calls(const struct binary *binary, call_site_vec *calls);
