#include "target/text.h"

#include <assert.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "arch/machine.h"

enum {
	PAGE = MACHINE_PAGE_SIZE
};

// The size of the whole pages that hold the segment's bytes.
static uint64_t mapped_size(const struct segment *segment)
{
	return align_up(segment->address + segment->file_size, PAGE) - align_down(segment->address, PAGE);
}

static struct error *compare_page(const struct remote *remote, struct placement placement,
				  const struct segment *segment, uint64_t page, address_vec *changes)
{
	uint64_t from = MAX(page, segment->address);
	uint64_t size = MIN(page + PAGE, segment->address + segment->file_size) - from;
	const uint8_t *file = binary_at(placement.binary, from).at;
	uint8_t memory[PAGE];
	TRY(remote_read(remote, placement.bias + from, memory, size));
	if (!memcmp(memory, file, size))
		return NULL;
	for (uint64_t i = 0; i < size; i++)
		if (memory[i] != file[i])
			VEC_PUSH(changes, from + i);
	return NULL;
}

struct error *text_find_changes(const struct remote *remote, struct placement placement, bool moved,
				address_vec *changes)
{
	VEC_EACH(segment, &placement.binary->segments) {
		if (!segment->executable || !segment->file_size)
			continue;
		uint64_t start = align_down(segment->address, PAGE);
		uint64_t count = mapped_size(segment) / PAGE;
		// Only a page that has been written to can differ, and the page map tells those without touching the
		// rest.
		AUTO_FREE uint64_t *pages = NEW_ARRAY(uint64_t, count);
		bool has_page_map = !moved && remote_read_pagemap(remote, placement.bias + start, pages, count);
		for (uint64_t i = 0; i < count; i++) {
			bool is_written = (pages[i] & PAGEMAP_USED) && !(pages[i] & PAGEMAP_FILE);
			if (!has_page_map || is_written)
				TRY(compare_page(remote, placement, segment, start + i * PAGE, changes));
		}
	}
	return NULL;
}

enum change {
	PATCH_PRISTINE, // the process's pages are known to be the file's, so they need not be read
	PATCH,
	UNPATCH
};

// A change to part of one executable segment.
struct edit {
	const struct remote *remote;
	struct placement placement;
	const struct segment *segment;
	uint64_t destination; // where the segment's first page is mapped, for writing
	uint64_t from, to;    // whole pages, in the file's terms
	const patch_vec *patches;
	enum change change;
};

// Our own copy of the pages that an edit's patches touch, so that a run of them takes one write.
struct draft {
	uint64_t start, end;
	uint8_t *bytes;
	bool *touched; // by page
};

static void draft_deinit(struct draft *draft)
{
	free(draft->bytes);
	free(draft->touched);
}

static struct error *draft_touch(struct draft *draft, const struct edit *edit, uint64_t page)
{
	uint64_t address = draft->start + page * PAGE;
	uint8_t *bytes = draft->bytes + page * PAGE;
	draft->touched[page] = true;
	if (edit->change != PATCH_PRISTINE)
		return remote_read(edit->remote, edit->placement.bias + address, bytes, PAGE);
	const struct binary *binary = edit->placement.binary;
	uint64_t file_offset = address - edit->segment->address + edit->segment->file_offset;
	size_t size = MIN(PAGE, binary->size - file_offset);
	memcpy(bytes, binary->bytes + file_offset, size);
	memset(bytes + size, 0, PAGE - size);
	return NULL;
}

static struct error *draft_apply(struct draft *draft, const struct edit *edit)
{
	VEC_EACH(patch, edit->patches) {
		bool is_in_segment = patch->address - edit->segment->address < edit->segment->file_size;
		uint64_t from = MAX(patch->address, draft->start);
		uint64_t to = MIN(patch->address + patch->size, draft->end);
		if (!is_in_segment || from >= to)
			continue;
		uint64_t last_page = (to - 1 - draft->start) / PAGE;
		for (uint64_t page = (from - draft->start) / PAGE; page <= last_page; page++)
			if (!draft->touched[page])
				TRY(draft_touch(draft, edit, page));
		const uint8_t *bytes = edit->change == UNPATCH ? binary_at(edit->placement.binary, from).at
							       : patch->bytes + (from - patch->address);
		memcpy(draft->bytes + (from - draft->start), bytes, to - from);
	}
	return NULL;
}

static struct error *draft_write(const struct draft *draft, const struct remote *remote, uint64_t address)
{
	uint64_t size = draft->end - draft->start;
	for (uint64_t from = 0; from < size;) {
		uint64_t to = from;
		while (to < size && draft->touched[to / PAGE])
			to += PAGE;
		TRY(remote_write(remote, address + from, draft->bytes + from, to - from));
		from = to + PAGE;
	}
	return NULL;
}

static struct error *edit_run(const struct edit *edit)
{
	uint64_t first_page = align_down(edit->segment->address, PAGE);
	AUTO(draft_deinit) struct draft draft = {0};
	draft.start = MAX(edit->from, first_page);
	draft.end = MIN(edit->to, first_page + mapped_size(edit->segment));
	if (draft.start >= draft.end)
		return NULL;
	assert(draft.start % PAGE == 0 && draft.end % PAGE == 0);
	size_t size = draft.end - draft.start;
	draft.bytes = must_realloc(NULL, size, 1);
	draft.touched = NEW_ARRAY(bool, size / PAGE);
	TRY(draft_apply(&draft, edit));
	return draft_write(&draft, edit->remote, edit->destination + (draft.start - first_page));
}

static uint64_t address_of(struct placement placement, const struct segment *segment)
{
	return placement.bias + align_down(segment->address, PAGE);
}

static struct error *edit_in_place(const struct remote *remote, struct placement placement,
				   const struct segment *segment, const patch_vec *patches, enum change change)
{
	return edit_run(&(struct edit){
		.remote = remote,
		.placement = placement,
		.segment = segment,
		.destination = address_of(placement, segment),
		.to = UINT64_MAX,
		.patches = patches,
		.change = change,
	});
}

// Where the address of the segment's staging copy is kept, or NULL if it has none.
static uint64_t *copy_of(struct placement placement, const struct staging *staging, const struct segment *segment)
{
	if (!staging->addresses.count)
		return NULL;
	uint64_t *copy = &staging->addresses.items[segment - placement.binary->segments.items];
	return *copy ? copy : NULL;
}

void text_begin_staging(struct caller *caller, struct placement placement, struct staging *staging)
{
	VEC_EACH(segment, &placement.binary->segments) {
		uint64_t copy = 0;
		uint64_t size = mapped_size(segment);
		uint64_t address = address_of(placement, segment);
		// The kernel refuses a hint that overlaps the original, even one of 0.
		uint64_t hint = address < size ? address + size : 0;
		// A writable segment holds data too, which is not the file's any more.
		if (segment->executable && !segment->writable)
			error_discard(REMOTE_CALL(caller, &copy, mremap, address, size, size,
						  MREMAP_MAYMOVE | MREMAP_DONTUNMAP, hint));
		VEC_PUSH(&staging->addresses, copy);
	}
}

bool text_is_staged(struct placement placement, const struct staging *staging)
{
	VEC_EACH(segment, &placement.binary->segments)
		if (segment->executable && !copy_of(placement, staging, segment))
			return false;
	return true;
}

struct error *text_patch_staged(const struct remote *remote, struct placement placement, const struct staging *staging,
				uint64_t from, uint64_t to, const patch_vec *patches)
{
	VEC_EACH(segment, &placement.binary->segments) {
		const uint64_t *copy = copy_of(placement, staging, segment);
		if (!copy)
			continue;
		struct edit edit = {
			.remote = remote,
			.placement = placement,
			.segment = segment,
			.destination = *copy,
			.from = from,
			.to = to,
			.patches = patches,
			.change = PATCH_PRISTINE,
		};
		TRY(edit_run(&edit));
	}
	return NULL;
}

struct error *text_commit(const struct remote *remote, struct caller *caller, struct placement placement,
			  struct staging *staging, const patch_vec *patches)
{
	VEC_EACH(segment, &placement.binary->segments) {
		uint64_t *copy = copy_of(placement, staging, segment);
		if (copy) {
			uint64_t size = mapped_size(segment);
			uint64_t address = address_of(placement, segment);
			TRY(REMOTE_CALL(caller, NULL, mremap, *copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED,
					address));
			*copy = 0;
		} else if (segment->executable) {
			TRY(edit_in_place(remote, placement, segment, patches, PATCH));
		}
	}
	return NULL;
}

void text_end_staging(struct caller *caller, struct placement placement, struct staging *staging)
{
	VEC_EACH(segment, &placement.binary->segments) {
		const uint64_t *copy = copy_of(placement, staging, segment);
		if (copy)
			error_discard(REMOTE_CALL(caller, NULL, munmap, *copy, mapped_size(segment)));
	}
	VEC_FREE(&staging->addresses);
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
			TRY(edit_in_place(remote, placement, segment, patches, UNPATCH));
	return NULL;
}
