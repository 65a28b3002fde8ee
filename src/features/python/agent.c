#include "features/python/agent.h"

#include "features/agent_table.h"
#include "features/python/agent_thread.h"

// The pages that this walk has found readable. All that it reads is the thread's own, or is kept alive by its frames.
struct python_reader {
	uint64_t pages[16];
};

static __u64 python_read(struct python_reader *reader, __u64 address)
{
	uint64_t page = address / MACHINE_PAGE_SIZE;
	uint64_t *known = &reader->pages[page % ARRAY_SIZE(reader->pages)];
	if (!page || address % sizeof(uint64_t) || (*known != page && !agent_can_read(address, sizeof(uint64_t))))
		return 0;
	*known = page;
	return *(const volatile uint64_t *)address;
}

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
	if (!layout)
		return count;
	struct python_thread *state = state_of(thread);
	if (!state->pointer)
		state->pointer = machine_thread_pointer();
	struct python_reader reader = {0};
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
