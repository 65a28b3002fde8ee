// What a Go binary says about itself: its function table, and the layout of its runtime's structures.
// All of it survives stripping.
#pragma once

#include "code/binary.h"
#include "code/go/layout.h"

// The releases whose runtime functions are known to take the arguments that weft's probes read.
enum {
	OLDEST_GO = 16,
	NEWEST_GO = 27
};

struct go_module {
	char version[128];   // as in "go1.22.12"; "" if it cannot be read
	unsigned release;    // the 22 of that, or 0
	const char *problem; // why nothing below is known, or NULL

	uint64_t build_info, text, types, types_end, function_data;
	uint64_t fips_start, fips_end; // the code that may be checksummed; 0 without any
	uint64_t table;                // of functions
	uint32_t function_count;
	unsigned entry_size;  // of the address that begins a function's record
	unsigned record_size; // without the arrays that follow it
	uint8_t wrapper_id;
	struct cursor names, units, files, values, records;
	uint64_t records_address;
	bool has_start_lines; // which came with a shorter form for inlined calls

	bool has_adapters;
	bool has_main; // a plugin has none: its copy of the runtime works on its host's goroutines
	struct go_layout layout;
	bool has_layout;
	uint32_t channel_lock;   // its offset in a channel, or 0
	string_vec wait_reasons; // by the runtime's own numbers
};

extern const struct code_hooks go_code_hooks;

// NULL without Go code.
static inline struct go_module *go_module(const struct binary *binary)
{
	return binary->language == &go_code_hooks ? binary->language_tables : NULL;
}

// Go 1.17 could be told to keep them on the stack.
static inline bool go_has_register_arguments(const struct go_module *go)
{
	return go->release > 17 || (go->release == 17 && go->has_adapters && !strstr(go->version, "noregabi"));
}

static inline bool go_release_is_known(const struct go_module *go)
{
	return go->release >= OLDEST_GO && go->release <= NEWEST_GO;
}
