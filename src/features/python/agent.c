#include "features/python/agent.h"

#include "features/agent_table.h"
#include "features/python/agent_thread.h"

enum {
	BLOCK_SIZE_OF_FRAMES = 1024,
	// Earlier ones keep frames in the heap, and never free those of a thread that is still there.
	FIRST_MINOR_TO_UNMAP = 11,
};

struct python_reader {
	uint64_t pages[16]; // that this walk has found readable
	uint32_t tid;       // 0 if nothing needs copying
	uint64_t block_start;
	uint64_t block[BLOCK_SIZE_OF_FRAMES / sizeof(uint64_t)];
};

// For what is the thread's own, or is kept alive by its frames.
static __u64 python_read(struct python_reader *reader, __u64 address)
{
	uint64_t page = address / MACHINE_PAGE_SIZE;
	uint64_t *known = &reader->pages[page % ARRAY_SIZE(reader->pages)];
	if (!page || address % sizeof(uint64_t) || (*known != page && !agent_can_read(address, sizeof(uint64_t))))
		return 0;
	*known = page;
	return *(const volatile uint64_t *)address;
}

// The kernel copies, so another thread may unmap the memory meanwhile.
static __u64 copy_word(struct python_reader *reader, __u64 address)
{
	if (!reader->tid)
		return python_read(reader, address);
	uint64_t start = align_down(address, sizeof(reader->block));
	if (start != reader->block_start) {
		const uint64_t local[] = {(uint64_t)reader->block, sizeof(reader->block)};
		const uint64_t remote[] = {start, sizeof(reader->block)};
		long size =
			machine_syscall(__NR_process_vm_readv, reader->tid, (uint64_t)local, 1, (uint64_t)remote, 1, 0);
		reader->block_start = size == sizeof(reader->block) ? start : 0;
	}
	return reader->block_start ? reader->block[(address - start) / sizeof(uint64_t)] : 0;
}

#define PYTHON_READ_LOOSE copy_word
#include "features/python/walk.h"

DEFINE_THREAD_STATE(FEATURE_PYTHON, python_thread)

// Threads that find it together all write the same.
static _Atomic uint32_t known_key;

// Or NULL.
static const struct python_layout *find_layout(const uint64_t *pcs, size_t count)
{
	uint32_t index = 0;
	for (const struct stub_area_entry *area = agent_next_area(&index); area; area = agent_next_area(&index))
		for (size_t i = 0; area->feature_tables[FEATURE_PYTHON] && i < count; i++)
			if (pcs[i] - area->code_start < area->code_size)
				return (const struct python_layout *)(area->start +
								      area->feature_tables[FEATURE_PYTHON]);
	return NULL;
}

size_t python_extend_stack(struct agent_thread *thread, uint64_t *pcs, size_t count)
{
	const struct python_layout *layout = find_layout(pcs, count);
	bool needs_copies = layout && layout->minor >= FIRST_MINOR_TO_UNMAP;
	if (!layout || (needs_copies && !atomic_load_explicit(&agent_control()->may_copy_memory, memory_order_relaxed)))
		return count;
	struct python_thread *state = state_of(thread);
	if (!state->pointer)
		state->pointer = machine_thread_pointer();
	struct python_reader reader = {.tid = needs_copies ? agent_tid(thread) : 0};
	__u32 key = atomic_load_explicit(&known_key, memory_order_relaxed), old_key = key;
	__u64 words[PYTHON_WORDS_OF_WAIT];
	size_t word_count = python_walk(&reader, layout, state->pointer, &key, words, PYTHON_FRAMES_OF_WAIT);
	if (key != old_key)
		atomic_store_explicit(&known_key, key, memory_order_relaxed);
	for (size_t i = 0; i < word_count; i++)
		pcs[count++] = words[i];
	return count;
}

void python_plug_into_agent(struct agent_hooks *hooks)
{
	(void)hooks;
}
