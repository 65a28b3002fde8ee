// What code lies where in a sampled process, at one time. A space never changes while it is shared, so a fork costs
// nothing, and a sample can wait with the space that it was taken in.
#pragma once

#include "capture/code_views.h"
#include "features/samples/registry.h"
#include "features/samples/source.h"

enum file_state {
	FILE_UNREAD,
	FILE_ASKED_FOR,
	FILE_READ,
};

// It lasts only while it is mapped, since after that its name and inode may come to mean another file.
struct mapped_file {
	uint32_t references;
	struct registry *registry;
	uint64_t key;
	char *path;
	uint64_t inode;
	uint64_t seen_ns; // on CLOCK_MONOTONIC, when it was known to be mapped
	enum file_state state;
	struct known_module *module; // NULL if it cannot be read, or holds no program or library
};

struct file_region {
	uint64_t start, end, file_offset;
	struct mapped_file *file;
};

// A module that weft has been into.
struct patched_module {
	struct known_module *module;
	uint64_t bias;
	uint64_t stubs_start, stubs_size;
};

struct space {
	uint32_t references;
	VEC(struct file_region) regions; // by address
	VEC(struct patched_module) patched;
	uint64_t agent_start, agent_size;
};

static inline bool mapped_file_is_vdso(const struct mapped_file *file)
{
	return !file->inode;
}

void mapped_file_release(struct mapped_file *file);

struct space *space_create(void);
struct space *space_share(struct space *space);
void space_release(struct space *space);

// These may replace the space by a copy.

// `files` has every file that is mapped in some space.
void space_map(struct space **space, struct registry *files, const struct raw_mapping *mapping, uint64_t time_ns);
// Takes the regions from /proc, if the thread is still there.
void space_read(struct space **space, struct registry *files, pid_t tid);
void space_set_patched(struct space **space, const struct code_views *code);
// Forgets the patched modules that a new mapping has replaced.
void space_drop_patched(struct space **space, const struct raw_mapping *mapping);

// Each returns NULL if there is none at the address.
const struct file_region *space_find_region(const struct space *space, uint64_t address);
const struct patched_module *space_find_patched(const struct space *space, uint64_t address);
const struct patched_module *space_find_stubs(const struct space *space, uint64_t address);
