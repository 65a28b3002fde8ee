// What a Go binary says about itself: its function table, and the layout of its runtime's structures.
// All of it survives stripping.
#pragma once

#include "features/go/runtime.h"

#include "code/binary.h"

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

	bool has_adapters;
	bool has_main; // a plugin has none: its copy of the runtime works on its host's goroutines
	struct go_layout layout;
	bool has_layout;
	uint32_t channel_lock;   // its offset in a channel, or 0
	string_vec wait_reasons; // by the runtime's own numbers
};

struct go_function {
	const char *name;
	uint32_t recovery;       // the offset at which a recovered panic resumes, or 0
	bool wrapper;            // the compiler wrote it
	uint64_t wrapped;        // the function that such a wrapper calls, if the table says; else 0
	uint32_t arguments_size; // what its caller sets aside on the stack
};

// Steps of binary_load_functions(). The first adds symbols, and the second corrects the functions made from them.
void go_load(struct binary *binary);
void go_mark_functions(struct binary *binary);
void go_module_destroy(struct go_module *go);
// Whether the descriptors of the runtime's types lie in this range, with their names counted from its start.
bool go_types_lie_at(const struct binary *binary, uint64_t start, uint64_t end);
// Fills in the layout and the wait reasons, as far as they can be found.
void go_types_load(const struct binary *binary, struct go_module *go);

// An older plugin does not say its release, but Go loads it only into a host of the same.
void go_adopt_release(struct go_module *plugin, const struct go_module *host);

// Go 1.17 could be told to keep them on the stack.
static inline bool go_has_register_arguments(const struct go_module *go)
{
	return go->release > 17 || (go->release == 17 && go->has_adapters && !strstr(go->version, "noregabi"));
}

// Looks for the text in the build's flags and default settings, which Go 1.18 and later keep.
bool go_was_built_with(const struct binary *binary, const char *setting);

// The rest take a function whose `go_record` is set.
struct go_function go_function_of(const struct binary *binary, const struct function *function);
// The bytes that the function has put on the stack when it is at `address`, or -1.
int go_frame_size(const struct binary *binary, const struct function *function, uint64_t address);
// The file where it begins, or NULL.
const char *go_source(const struct binary *binary, const struct function *function, uint32_t *line);

typedef VEC(const char *) name_vec;

// These two need Go 1.20. Appends the functions that are inlined in it, with repeats.
void go_inlined_names(const struct binary *binary, const struct function *function, name_vec *names);
// The innermost function that is inlined at `*offset`, or NULL. Moves `*offset` to where that was called.
const char *go_inlined_at(const struct binary *binary, const struct function *function, uint32_t *offset);

static inline bool go_release_is_known(const struct go_module *go)
{
	return go->release >= OLDEST_GO && go->release <= NEWEST_GO;
}
