#include "agent/mappings.h"

#include <linux/mman.h>

#include "agent/libraries.h"
#include "agent/mailbox.h"
#include "agent/orphan.h"
#include "protocol/arch.h"

enum {
	// Asking the recorder takes about as long as searching this much.
	MOST_BYTES_SEARCHED_HERE = 256 << 10,
	MADVISE_DONTNEED_LOCKED = 24 // older headers lack it
};

struct range {
	uint64_t start, size;
};

static bool overlaps(struct range range, uint64_t start, uint64_t size)
{
	return size && (range.start - start < size || start - range.start < range.size);
}

// The area whose stubs or, with `in_code`, whose module's code the range touches; or NULL.
static const struct stub_area_entry *find_touched_area(struct range range, bool in_code)
{
	uint32_t index = 0;
	for (const struct stub_area_entry *area = agent_next_area(&index); area; area = agent_next_area(&index)) {
		bool is_touched = in_code ? overlaps(range, area->code_start, area->code_size)
					  : overlaps(range, area->start, area->size);
		if (is_touched)
			return area;
	}
	return NULL;
}

// There may be thousands of threads' areas. The kernel chose their places, so only a fixed address can be meant for
// one.
static bool touches_weft(struct range range, bool is_fixed)
{
	if (overlaps(range, (uint64_t)&agent_header, agent_header.size) ||
	    overlaps(range, agent_state.pool, agent_state.pool_size) || find_touched_area(range, false))
		return true;
	for (const struct agent_thread *thread = is_fixed ? agent_first_thread() : NULL; thread;
	     thread = (const struct agent_thread *)thread->next)
		if (overlaps(range, (uint64_t)thread, PROBE_AREA_SIZE))
			return true;
	return false;
}

static bool may_use_thread_register(struct range range)
{
	if (range.size > MOST_BYTES_SEARCHED_HERE)
		return true;
	for (uint64_t offset = 0; offset < range.size; offset += MACHINE_PAGE_SIZE)
		if (!agent_can_read(range.start + offset, sizeof(uint64_t)))
			return true;
	return generated_uses_thread_register((const uint8_t *)range.start, range.size);
}

static void ask(struct agent_thread *thread, enum request request, struct range range)
{
	mailbox_ask(thread, request, range.start, range.size);
}

static void before_protecting(struct agent_thread *thread, struct range range, uint64_t protection)
{
	const struct stub_area_entry *patched = find_touched_area(range, true);
	// The loader itself writes to a module that has relocations in its code.
	if (patched && (protection & PROT_WRITE) && !patched->has_text_relocations)
		ask(thread, REQUEST_CHANGE_CODE, range);
	else if (!patched && (protection & PROT_EXEC) && may_use_thread_register(range))
		ask(thread, REQUEST_NEW_CODE, range);
}

// It may be by a copy, patches and all, which only a recorder that knows the patches can restore.
static void before_replacing_code(const struct agent_thread *thread)
{
	if (agent_state.left_alone)
		orphan_plead(thread, REQUEST_CHANGE_CODE);
	else
		agent_state.has_moved_code = true;
}

// Whole pages. It is empty if the kernel will refuse it.
static struct range pages_at(uint64_t start, uint64_t size)
{
	bool is_valid =
		start % MACHINE_PAGE_SIZE == 0 && start < MACHINE_ADDRESS_LIMIT && size <= MACHINE_ADDRESS_LIMIT;
	return (struct range){.start = start, .size = is_valid ? align_up(size, MACHINE_PAGE_SIZE) : 0};
}

void mappings_check(struct agent_thread *thread, uint32_t number, const uint64_t arguments[5])
{
	bool is_fixed = (number == __NR_mmap && (arguments[3] & (MAP_FIXED | MAP_FIXED_NOREPLACE))) ||
			(number == __NR_mremap && (arguments[3] & MREMAP_FIXED));
	bool drops_pages = number == __NR_madvise &&
			   ((int)arguments[2] == MADV_DONTNEED || (int)arguments[2] == MADVISE_DONTNEED_LOCKED);
	bool maps_code = number == __NR_mmap && (arguments[2] & PROT_EXEC) && !(arguments[3] & MAP_ANONYMOUS);
	bool is_watched = agent_has_recorder() || agent_state.left_alone;
	if (maps_code && is_watched && agent_state.settings.has_scout)
		libraries_see_code((int)arguments[4]);
	bool protects = number == __NR_mprotect || number == __NR_pkey_mprotect;
	if (!is_fixed && !drops_pages && !protects && number != __NR_munmap)
		return;
	struct range range =
		number == __NR_mremap ? pages_at(arguments[4], arguments[2]) : pages_at(arguments[0], arguments[1]);
	if (!range.size || !is_watched)
		return;
	if (number == __NR_munmap && agent_state.settings.has_scout)
		libraries_see_unmapping(thread, find_touched_area(range, true) != NULL);
	if (is_fixed && find_touched_area(range, true))
		before_replacing_code(thread);
	if (touches_weft(range, is_fixed))
		ask(thread, REQUEST_TAKE_MEMORY, range);
	else if (drops_pages && find_touched_area(range, true))
		ask(thread, REQUEST_CHANGE_CODE, range);
	else if (protects)
		before_protecting(thread, range, arguments[2]);
}
