#include "unwinder/modules.h"

#include <dlfcn.h>
#include <link.h>
#include <stdatomic.h>
#include <sys/auxv.h>

#include "unwinder/memory.h"

enum {
	MOST_PERMANENT = 256
};

struct extent {
	uint64_t start, end;
	uint64_t index; // the address of .eh_frame_hdr, or 0
};

static struct extent permanent[MOST_PERMANENT];
static atomic_size_t permanent_count;

static struct extent extent_of(const struct dl_phdr_info *info)
{
	struct extent extent = {.start = UINT64_MAX};
	for (const ElfW(Phdr) *segment = info->dlpi_phdr; segment < info->dlpi_phdr + info->dlpi_phnum; segment++) {
		uint64_t address = info->dlpi_addr + segment->p_vaddr;
		if (segment->p_type == PT_GNU_EH_FRAME)
			extent.index = address;
		if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X))
			continue;
		extent.start = MIN(extent.start, address);
		extent.end = MAX(extent.end, address + segment->p_memsz);
	}
	return extent;
}

static bool extent_has(const struct extent *extent, uint64_t address)
{
	return address >= extent->start && address < extent->end;
}

// dlopen adds to the end of the loader's list. So all from the program to the loader's own entry came at the start.
static int note_permanent(struct dl_phdr_info *info, size_t size, void *context)
{
	(void)size;
	size_t *count = context;
	// In a namespace of dlmopen's, the first is a library.
	if (!*count && (uint64_t)info->dlpi_phdr != getauxval(AT_PHDR))
		return true;
	permanent[(*count)++] = extent_of(info);
	bool is_loader = info->dlpi_addr && info->dlpi_addr == getauxval(AT_BASE);
	if (*count == 1 || is_loader)
		atomic_store_explicit(&permanent_count, *count, memory_order_release);
	return is_loader || *count == MOST_PERMANENT;
}

__attribute__((constructor(101))) static void list_permanent(void)
{
	dl_iterate_phdr(note_permanent, &(size_t){0});
}

#ifdef DLFO_EH_SEGMENT_TYPE
static bool ask_loader(uint64_t address, struct extent *extent)
{
	struct dl_find_object found;
	if (_dl_find_object((void *)address, &found))
		return false;
	*extent = (struct extent){(uint64_t)found.dlfo_map_start, (uint64_t)found.dlfo_map_end,
				  (uint64_t)found.dlfo_eh_frame};
	return true;
}
#else
struct question {
	uint64_t address;
	struct extent *extent;
};

static int try_module(struct dl_phdr_info *info, size_t size, void *context)
{
	(void)size;
	const struct question *question = context;
	*question->extent = extent_of(info);
	return extent_has(question->extent, question->address);
}

static bool ask_loader(uint64_t address, struct extent *extent)
{
	return dl_iterate_phdr(try_module, &(struct question){address, extent});
}
#endif

static void describe(const struct extent *extent, bool is_permanent, struct loaded_module *module)
{
	module->start = extent->start;
	module->size = extent->end - extent->start;
	module->is_permanent = is_permanent;
	if (!extent->index || !cfi_index_read(&module->index, memory_from(extent->index)))
		module->index = (struct cfi_index){0};
}

bool modules_find(uint64_t address, struct loaded_module *module)
{
	size_t count = atomic_load_explicit(&permanent_count, memory_order_acquire);
	for (const struct extent *extent = permanent; extent < permanent + count; extent++) {
		if (extent_has(extent, address)) {
			describe(extent, true, module);
			return true;
		}
	}
	struct extent extent;
	if (!ask_loader(address, &extent))
		return false;
	describe(&extent, false, module);
	return true;
}
