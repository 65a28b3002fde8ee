#include "features/samples/stub_copy.h"

#include <sys/uio.h>

#include "target/arch.h"

enum {
	MOST_PAGES = 1024
};

struct area {
	struct stub_copy *copy;
	const struct patched_module *patched;
	pid_t tid;
	bool is_gone;
};

void stub_copy_clear(struct stub_copy *copy)
{
	VEC_EACH(page, &copy->pages.entries)
		free(page->item);
	registry_deinit(&copy->pages);
	*copy = (struct stub_copy){0};
}

// Or NULL.
static const uint8_t *obtain_page(const struct area *area, uint64_t address)
{
	uint8_t *page = registry_find(&area->copy->pages, address);
	if (page)
		return page;
	page = must_realloc(NULL, MACHINE_PAGE_SIZE, 1);
	struct iovec here = {.iov_base = page, .iov_len = MACHINE_PAGE_SIZE};
	struct iovec there = {.iov_base = (void *)address, .iov_len = MACHINE_PAGE_SIZE};
	if (process_vm_readv(area->tid, &here, 1, &there, 1, 0) != MACHINE_PAGE_SIZE) {
		free(page);
		return NULL;
	}
	if (area->copy->pages.entries.count == MOST_PAGES)
		stub_copy_clear(area->copy);
	registry_put(&area->copy->pages, address, page);
	return page;
}

static bool read_area(void *context, uint64_t offset, unsigned size, uint64_t *value)
{
	struct area *area = context;
	if (offset >= area->patched->stubs_size || offset % size)
		return false;
	const uint8_t *page = obtain_page(area, area->patched->stubs_start + align_down(offset, MACHINE_PAGE_SIZE));
	area->is_gone |= !page;
	*value = 0;
	if (page)
		memcpy(value, page + offset % MACHINE_PAGE_SIZE, size);
	return page != NULL;
}

bool stub_copy_move_back(struct stub_copy *copy, pid_t tid, const struct patched_module *patched,
			 struct raw_sample *sample)
{
	struct area area = {.copy = copy, .patched = patched, .tid = tid};
	struct unwind_memory memory = {.read = read_area, .context = &area};
	uint64_t *pc = &sample->frame.registers[MACHINE_DWARF_PC];
	uint64_t offset = *pc - patched->stubs_start, code_offset;
	bool is_own = stub_area_find_original(&memory, offset, &code_offset) == STUB_PLACE_MOVED;
	// In a system call, the program counter is past the instruction, where a probe may begin.
	if (!is_own && sample->in_kernel)
		is_own = stub_area_find_original(&memory, offset - 1, &code_offset) == STUB_PLACE_MOVED;
	// A process that has just gone was most likely in the system call that ended it.
	if (area.is_gone)
		return sample->in_kernel;
	if (is_own)
		*pc = patched->bias + patched->module->table->code_start + code_offset;
	return is_own;
}
