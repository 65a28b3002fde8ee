// Reads the files in which compilers that work at run time name their code: perf maps, and jitdumps. Both grow, and a
// map may be written anew.
#pragma once

#include "base/bytes.h"
#include "base/map.h"

struct jit_symbol {
	uint64_t start, size;
	uint64_t time_ns; // on CLOCK_MONOTONIC, when the code came; or 0
	size_t name;      // an offset in `names`
};

struct jit_link {
	uint32_t symbol, earlier; // the second is the page's link before this one, or NO_INDEX
};

// It starts zeroed, but for the first two, and owns the descriptor.
struct jit_file {
	int fd;
	bool is_dump;
	bool has_times, is_damaged;
	bool has_forgotten; // the older symbols, for want of room
	uint64_t offset;    // up to which it has been read
	uint64_t ending;    // a digest of the last bytes of that
	uint64_t latest_ns; // of a dump's records

	VEC(struct jit_symbol) symbols;
	byte_vec names;
	VEC(struct jit_link) links;
	struct map link_by_page;
};

void jit_file_deinit(struct jit_file *file);
// Reads what has been added. Returns whether there was any.
bool jit_file_catch_up(struct jit_file *file);
// The name of the code that was at the address then, as far as the file tells; or NULL. It lasts until the next
// catching up.
const char *jit_file_find(const struct jit_file *file, uint64_t address, uint64_t time_ns);
