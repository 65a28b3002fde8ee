#include "target/text.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "arch/machine.h"

enum {
	PAGE = MACHINE_PAGE_SIZE
};

// The size of the whole pages that hold the segment's bytes.
static uint64_t pages_of(const struct segment *segment)
{
	return align_up(segment->address + segment->file_size, PAGE) - align_down(segment->address, PAGE);
}

static struct error *compare_page(const struct remote *remote, struct placement placement,
				  const struct segment *segment, uint64_t page, address_vec *changes)
{
	uint8_t memory[PAGE];
	uint64_t from = MAX(page, segment->address), to = MIN(page + PAGE, segment->address + segment->file_size);
	const uint8_t *file = binary_at(placement.binary, from).at;
	TRY(remote_read(remote, placement.bias + from, memory, to - from));
	if (memcmp(memory, file, to - from) != 0)
		for (uint64_t at = from; at < to; at++)
			if (memory[at - from] != file[at - from])
				VEC_PUSH(changes, at);
	return NULL;
}

struct error *text_find_changes(const struct remote *remote, struct placement placement, bool moved,
				address_vec *changes)
{
	VEC_EACH(segment, &placement.binary->segments) {
		if (!segment->executable || !segment->file_size)
			continue;
		uint64_t start = align_down(segment->address, PAGE), count = pages_of(segment) / PAGE;
		// Only a page that has been written to can differ, and the page map tells those without touching the
		// rest.
		AUTO_FREE uint64_t *pages = NEW_ARRAY(uint64_t, count);
		bool known = !moved && remote_read_pagemap(remote, placement.bias + start, pages, count);
		for (uint64_t i = 0; i < count; i++)
			if (!known || ((pages[i] & PAGEMAP_USED) && !(pages[i] & PAGEMAP_FILE)))
				TRY(compare_page(remote, placement, segment, start + i * PAGE, changes));
	}
	return NULL;
}

// Part of one executable segment, with its patches applied to our own copy of the pages that they touch.
struct draft {
	const struct remote *remote;
	struct placement placement;
	const struct segment *segment;
	uint64_t start, end; // whole pages, in the file's terms
	uint8_t *bytes;
	bool *touched;
};

static void draft_deinit(struct draft *draft)
{
	free(draft->bytes);
	free(draft->touched);
}

enum change {
	PATCH_PRISTINE,
	PATCH,
	UNPATCH
};

static struct error *draft_touch(struct draft *draft, uint64_t page, enum change change)
{
	const struct binary *binary = draft->placement.binary;
	uint64_t address = draft->start + page * PAGE,
		 file_offset = address - draft->segment->address + draft->segment->file_offset;
	draft->touched[page] = true;
	if (change != PATCH_PRISTINE)
		return remote_read(draft->remote, draft->placement.bias + address, draft->bytes + page * PAGE, PAGE);
	size_t size = MIN(PAGE, binary->size - file_offset);
	memset(mempcpy(draft->bytes + page * PAGE, binary->bytes + file_offset, size), 0, PAGE - size);
	return NULL;
}

static struct error *draft_apply(struct draft *draft, const patch_vec *patches, enum change change)
{
	VEC_EACH(patch, patches) {
		uint64_t from = MAX(patch->address, draft->start), to = MIN(patch->address + patch->size, draft->end);
		if (patch->address - draft->segment->address >= draft->segment->file_size || from >= to)
			continue;
		for (uint64_t page = (from - draft->start) / PAGE; page <= (to - 1 - draft->start) / PAGE; page++)
			if (!draft->touched[page])
				TRY(draft_touch(draft, page, change));
		memcpy(draft->bytes + (from - draft->start),
		       change == UNPATCH ? binary_at(draft->placement.binary, from).at
					 : patch->bytes + (from - patch->address),
		       to - from);
	}
	return NULL;
}

// `address` is where the segment's first page is mapped.
static struct error *change_pages(struct draft part, uint64_t address, const patch_vec *patches, enum change change)
{
	uint64_t first = align_down(part.segment->address, PAGE);
	AUTO(draft_deinit) struct draft draft = part;
	draft.start = MAX(part.start, first);
	draft.end = MIN(part.end, first + pages_of(part.segment));
	if (draft.start >= draft.end)
		return NULL;
	size_t size = draft.end - draft.start;
	draft.bytes = must_realloc(NULL, size, 1);
	draft.touched = NEW_ARRAY(bool, size / PAGE);
	TRY(draft_apply(&draft, patches, change));
	for (uint64_t from = 0, to; from < size; from = to + PAGE) {
		for (to = from; to < size && draft.touched[to / PAGE];)
			to += PAGE;
		TRY(remote_write(draft.remote, address + (draft.start - first) + from, draft.bytes + from, to - from));
	}
	return NULL;
}

static struct error *change_segment(const struct remote *remote, struct placement placement,
				    const struct segment *segment, uint64_t address, const patch_vec *patches,
				    enum change change)
{
	return change_pages((struct draft){remote, placement, segment, 0, UINT64_MAX}, address, patches, change);
}

static uint64_t address_of(struct placement placement, const struct segment *segment)
{
	return placement.bias + align_down(segment->address, PAGE);
}

static uint64_t *twin_of(struct placement placement, const struct twins *twins, const struct segment *segment)
{
	uint64_t *twin =
		twins->addresses.count ? &twins->addresses.items[segment - placement.binary->segments.items] : NULL;
	return twin && *twin ? twin : NULL;
}

void text_make_twins(struct caller *caller, struct placement placement, struct twins *twins)
{
	VEC_EACH(segment, &placement.binary->segments) {
		uint64_t twin = 0, size = pages_of(segment);
		// A writable segment holds data too, which is not the file's any more.
		if (segment->executable && !segment->writable)
			error_discard(REMOTE_CALL(caller, &twin, mremap, address_of(placement, segment), size, size,
						  MREMAP_MAYMOVE | MREMAP_DONTUNMAP));
		VEC_PUSH(&twins->addresses, twin);
	}
}

bool text_has_twins(struct placement placement, const struct twins *twins)
{
	VEC_EACH(segment, &placement.binary->segments)
		if (segment->executable && !twin_of(placement, twins, segment))
			return false;
	return true;
}

struct error *text_patch_twins(const struct remote *remote, struct placement placement, const struct twins *twins,
			       uint64_t from, uint64_t to, const patch_vec *patches)
{
	VEC_EACH(segment, &placement.binary->segments) {
		const uint64_t *twin = twin_of(placement, twins, segment);
		if (twin)
			TRY(change_pages((struct draft){remote, placement, segment, from, to}, *twin, patches,
					 PATCH_PRISTINE));
	}
	return NULL;
}

struct error *text_commit(const struct remote *remote, struct caller *caller, struct placement placement,
			  struct twins *twins, const patch_vec *patches)
{
	VEC_EACH(segment, &placement.binary->segments) {
		uint64_t *twin = twin_of(placement, twins, segment), address = address_of(placement, segment),
			 size = pages_of(segment);
		if (twin) {
			TRY(REMOTE_CALL(caller, NULL, mremap, *twin, size, size, MREMAP_MAYMOVE | MREMAP_FIXED,
					address));
			*twin = 0;
		} else if (segment->executable) {
			TRY(change_segment(remote, placement, segment, address, patches, PATCH));
		}
	}
	return NULL;
}

void text_drop_twins(struct caller *caller, struct placement placement, struct twins *twins)
{
	VEC_EACH(segment, &placement.binary->segments) {
		const uint64_t *twin = twin_of(placement, twins, segment);
		if (twin)
			error_discard(REMOTE_CALL(caller, NULL, munmap, *twin, pages_of(segment)));
	}
	VEC_FREE(&twins->addresses);
}

struct error *text_rewrite(const struct remote *remote, struct placement placement)
{
	// Only the code, since a segment may hold data beside it.
	VEC_EACH(range, &placement.binary->code)
		TRY(remote_write(remote, placement.bias + range->start, binary_at(placement.binary, range->start).at,
				 range->end - range->start));
	return NULL;
}

struct error *text_unpatch(const struct remote *remote, struct placement placement, const patch_vec *patches)
{
	VEC_EACH(segment, &placement.binary->segments)
		if (segment->executable)
			TRY(change_segment(remote, placement, segment, address_of(placement, segment), patches,
					   UNPATCH));
	return NULL;
}
