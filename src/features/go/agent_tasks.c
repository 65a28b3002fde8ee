#include "features/go/agent_tasks.h"

#include "features/table.h"

// Programs keep other things than labels behind that pointer, so nothing is taken on trust.
static bool read_own(struct go_memory *memory, uint64_t address, void *bytes, size_t size)
{
	struct own_memory *own = (struct own_memory *)memory;
	if (address >= MACHINE_ADDRESS_LIMIT)
		return false;
	for (uint64_t page = align_down(address, MACHINE_PAGE_SIZE); page < address + size; page += MACHINE_PAGE_SIZE) {
		if (page != own->readable_page && !agent_can_read(page, 8))
			return false;
		own->readable_page = page;
	}
	__builtin_memcpy(bytes, (const void *)address, size);
	return true;
}

struct own_memory own_memory(void)
{
	return (struct own_memory){.memory = {.read = read_own}, .readable_page = UINT64_MAX};
}

uint64_t word_at(struct own_memory *own, uint64_t address)
{
	uint64_t word = 0;
	read_own(&own->memory, address, &word, sizeof(word));
	return word;
}

static const struct go_tables *tables_of(const struct stub_area_entry *area)
{
	uint32_t offset = area ? area->feature_tables[FEATURE_GO] : 0;
	return offset ? (const struct go_tables *)(area->start + offset) : NULL;
}

const struct go_tables *tables_at(uint64_t pc)
{
	return tables_of(agent_find_area(pc, true));
}

// Begin with an index of 0. Returns NULL after the last.
static const struct go_tables *next_runtime(uint32_t *index)
{
	for (const struct stub_area_entry *area = agent_next_area(index); area; area = agent_next_area(index)) {
		const struct go_tables *tables = tables_of(area);
		if (tables && tables->runtime)
			return tables;
	}
	return NULL;
}

#define EACH_RUNTIME(runtime, index)                                                                                   \
	for (const struct go_tables *runtime = next_runtime(index); runtime; runtime = next_runtime(index))

const struct go_tables *first_runtime(void)
{
	// Go cannot be unloaded.
	static _Atomic(const struct go_tables *) first;
	if (first)
		return first;
	uint32_t index = 0;
	EACH_RUNTIME(runtime, &index)
		if (runtime->runtime == 1)
			first = runtime;
	return first;
}

// A plugin has no tag, and works on its host's runtime.
const struct go_tables *runtime_tagged(uint32_t tag)
{
	const struct go_tables *first = first_runtime();
	if (!first || first->tag == tag)
		return first;
	uint32_t index = 0;
	EACH_RUNTIME(runtime, &index)
		if (runtime->tag == tag)
			return runtime;
	return first;
}

struct go_task current_task_in(const struct go_tables *runtime)
{
	struct own_memory memory = own_memory();
	const struct go_layout *layout = &runtime->layout;
	uint64_t offset = (uint64_t)runtime->thread_offset;
	if (runtime->offset_slot)
		offset += word_at(&memory, runtime->bias + runtime->offset_slot);
	uint64_t any_g = word_at(&memory, machine_thread_pointer() + offset);
	uint64_t m = any_g ? word_at(&memory, any_g + layout->thread) : 0;
	uint64_t g = m ? word_at(&memory, m + layout->current) : 0;
	bool has_id = g && word_at(&memory, g + layout->id);
	return (struct go_task){.runtime = runtime, .address = has_id ? g : 0};
}

// A thread may have a goroutine in each runtime, but all that it has left for C are as if in a system call.
struct go_task current_task(void)
{
	struct go_task found = {.runtime = first_runtime()};
	if (!found.runtime)
		return found;
	struct own_memory memory = own_memory();
	uint32_t index = 0;
	EACH_RUNTIME(runtime, &index) {
		struct go_task task = current_task_in(runtime);
		if (!task.address)
			continue;
		uint64_t status = word_at(&memory, task.address + runtime->layout.status) & GO_STATUS_MASK;
		// A thread of C's is given its goroutine a little before its callback begins.
		if (status == GO_STATUS_DEAD || status == GO_STATUS_SPARE)
			continue;
		if (status != GO_STATUS_SYSCALL)
			return task;
		if (!found.address)
			found = task;
	}
	return found;
}

struct go_task outer_task(const struct go_tables *inner)
{
	struct own_memory memory = own_memory();
	uint32_t index = 0;
	EACH_RUNTIME(runtime, &index) {
		if (runtime == inner)
			continue;
		struct go_task task = current_task_in(runtime);
		if (task.address && (uint8_t)word_at(&memory, FIELD_OF(task, thread) + runtime->layout.in_c))
			return task;
	}
	return (struct go_task){.runtime = inner};
}

uint64_t short_id_of(struct go_task task)
{
	enum {
		RUNTIME_SHIFT = 34
	};
	return FIELD_OF(task, id) + ((uint64_t)(task.runtime->runtime - 1) << RUNTIME_SHIFT);
}
