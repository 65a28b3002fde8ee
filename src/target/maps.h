// A process's memory map, as /proc/PID/maps gives it.
#pragma once

#include "base/bytes.h"

struct mapping {
	uint64_t start, end, file_offset, inode;
	const char *path; // "" for anonymous memory
	bool executable, writable, shared;
};

struct maps {
	VEC(struct mapping) mappings; // by address
	byte_vec text;
};

// `fd` is /proc/PID/maps.
struct error *maps_read(struct maps *maps, int fd);
void maps_deinit(struct maps *maps);
// Notes memory that has been mapped since the reading.
void maps_add(struct maps *maps, uint64_t start, uint64_t end);
const struct mapping *maps_find(const struct maps *maps, uint64_t address);
// Whether any of [start, end), which was the code of the file with this inode, is now a copy in other memory.
bool maps_has_moved_code(const struct maps *maps, uint64_t start, uint64_t end, uint64_t inode);
bool maps_has_writable_code(const struct maps *maps, uint64_t start, uint64_t end);
// Finds `size` free bytes from which a jump reaches all of [start, end), and back. Returns 0 if there are none.
uint64_t maps_find_room(const struct maps *maps, uint64_t start, uint64_t end, uint64_t size);
