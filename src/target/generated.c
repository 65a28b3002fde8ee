#include "target/generated.h"

#include <inttypes.h>

#include "arch/machine.h"
#include "protocol/arch.h"

enum {
	PAGE = MACHINE_PAGE_SIZE,
	BATCH_PAGES = 512
};

static struct error *check_page(const struct remote *remote, uint64_t page, bool next_is_used)
{
	uint8_t code[PAGE + GENERATED_OVERLAP];
	size_t size = next_is_used ? sizeof(code) : PAGE;
	if (error_discard(remote_read(remote, page, code, size)) || !generated_uses_thread_register(code, size))
		return NULL;
	return error_create("the code that it has generated at 0x%" PRIx64
			    " uses the register by which probes find their thread",
			    page);
}

struct error *generated_check_range(const struct remote *remote, uint64_t start, uint64_t size)
{
	for (uint64_t done = 0; done < size; done += (uint64_t)BATCH_PAGES * PAGE) {
		uint64_t batch = start + done;
		uint64_t entries[BATCH_PAGES + 1]; // an instruction may run on into the next batch
		// The kernel refuses a range that leaves the address space.
		if (!remote_read_pagemap(remote, batch, entries, ARRAY_SIZE(entries)))
			return NULL;
		for (uint64_t i = 0; i < BATCH_PAGES && done + i * PAGE < size; i++)
			if (entries[i] & PAGEMAP_USED)
				TRY(check_page(remote, batch + i * PAGE, entries[i + 1] & PAGEMAP_USED));
	}
	return NULL;
}

struct error *generated_check_all(const struct remote *remote, const struct maps *maps)
{
	VEC_EACH(mapping, &maps->mappings)
		if (mapping->executable && (!mapping->inode || mapping->shared))
			TRY(generated_check_range(remote, mapping->start, mapping->end - mapping->start));
	return NULL;
}
