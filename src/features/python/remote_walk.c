#include "features/python/remote_walk.h"

#include <assert.h>

enum {
	BLOCK = 512,
	BLOCK_COUNT = 8,
};

// A frame's fields lie together, and often next to its caller's.
struct python_reader {
	const struct remote *remote;
	unsigned next;
	uint64_t addresses[BLOCK_COUNT];
	uint64_t blocks[BLOCK_COUNT][BLOCK / sizeof(uint64_t)];
};

static __u64 python_read(struct python_reader *reader, __u64 address)
{
	uint64_t start = align_down(address, BLOCK);
	if (!start || address % sizeof(uint64_t))
		return 0;
	unsigned at = 0;
	while (at < BLOCK_COUNT && reader->addresses[at] != start)
		at++;
	if (at == BLOCK_COUNT) {
		at = reader->next++ % BLOCK_COUNT;
		bool is_read = pread(reader->remote->memory_fd, reader->blocks[at], BLOCK, (off_t)start) == BLOCK;
		reader->addresses[at] = is_read ? start : 0;
	}
	return reader->addresses[at] ? reader->blocks[at][address % BLOCK / sizeof(uint64_t)] : 0;
}

#include "features/python/walk.h"

size_t python_walk_remote(struct python_walker *walker, const struct remote *remote, uint64_t thread_pointer,
			  uint64_t *words, size_t most_frames)
{
	assert(most_frames <= PYTHON_FRAMES_OF_SAMPLE);
	if (!walker->layout || !thread_pointer)
		return 0;
	struct python_reader reader = {.remote = remote};
	__u64 found[PYTHON_FRAMES_OF_SAMPLE * PYTHON_FRAME_WORDS];
	size_t count =
		python_walk(&reader, walker->layout, thread_pointer, &walker->known_key, found, (__u32)most_frames);
	for (size_t i = 0; i < count; i++)
		words[i] = found[i];
	return count;
}

uint32_t python_hash_remote(const struct python_layout *layout, const struct remote *remote, uint64_t code)
{
	return python_code_hash(&(struct python_reader){.remote = remote}, layout, code);
}
