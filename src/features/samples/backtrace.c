#include "features/samples/backtrace.h"

#include "code/binary.h"

struct stack_copy {
	const uint8_t *bytes;
	uint64_t address, size;
};

struct place {
	struct known_module *module;      // or NULL
	uint64_t address;                 // in its file, or else in the process
	const struct file_region *region; // NULL if the module is a patched one
};

static bool read_stack(void *context, uint64_t address, unsigned size, uint64_t *value)
{
	const struct stack_copy *stack = context;
	uint64_t offset = address - stack->address;
	if (offset >= stack->size || size > stack->size - offset)
		return false;
	*value = 0;
	memcpy(value, stack->bytes + offset, size);
	return true;
}

static struct place locate(const struct space *space, uint64_t pc)
{
	const struct patched_module *patched = space_find_patched(space, pc);
	if (patched)
		return (struct place){.module = patched->module, .address = pc - patched->bias};

	const struct file_region *region = space_find_region(space, pc);
	struct place place = {.address = pc, .region = region};
	if (!region || !region->file->module)
		return place;
	uint64_t file_offset = pc - region->start + region->file_offset;
	VEC_EACH(segment, &region->file->module->table->binary->segments) {
		if (segment->executable && file_offset - segment->file_offset < segment->file_size) {
			place.module = region->file->module;
			place.address = segment->address + (file_offset - segment->file_offset);
		}
	}
	return place;
}

static void add_frame(struct backtrace *backtrace, struct place place, const struct spot *spot)
{
	// A jump through the linkage table is part of its call.
	if (spot && spot->is_linkage)
		return;
	backtrace->frames[backtrace->count++] = (struct backtrace_frame){
		.module = place.module,
		.function = spot ? spot->function : NO_INDEX,
		.address = place.address,
		.is_patched = spot && !place.region,
		.is_unpatched = spot && place.region && !mapped_file_is_vdso(place.region->file),
	};
}

static bool is_traced(struct place place, const struct spot *spot)
{
	bool is_patched = spot && !place.region && spot->function != NO_INDEX;
	return is_patched && known_module_traits(place.module, spot->function) & TRAIT_TRACED;
}

// weft keeps a few instructions in the spare bytes after the vDSO.
static bool is_borrowed_room(struct place place)
{
	return !place.module && place.region && place.region->file->module && mapped_file_is_vdso(place.region->file);
}

void backtrace_take(struct backtrace *backtrace, struct spots *spots, const struct space *space,
		    const struct raw_sample *sample, bool stops_at_traced)
{
	backtrace->count = 0;
	backtrace->is_whole = backtrace->is_in_weft = false;
	backtrace->unread = NULL;
	struct unwind_frame frame = sample->frame;
	struct stack_copy stack = {.bytes = sample->stack, .size = sample->stack_size};
	uint64_t pc;
	if (!unwind_frame_get(&frame, MACHINE_DWARF_PC, &pc) ||
	    !unwind_frame_get(&frame, MACHINE_DWARF_SP, &stack.address))
		return;
	struct unwind_memory memory = {.read = read_stack, .context = &stack};

	for (size_t depth = 0; depth < MAX_BACKTRACE; depth++) {
		struct place place = locate(space, unwind_frame_address(&frame));
		if (place.region && place.region->file->state != FILE_READ)
			backtrace->unread = place.region;
		backtrace->is_in_weft = !depth && is_borrowed_room(place);
		const struct spot *spot =
			place.module ? spots_find(spots, place.module->table->binary, place.address) : NULL;
		add_frame(backtrace, place, spot);
		if (backtrace->unread || backtrace->is_in_weft || (stops_at_traced && is_traced(place, spot)))
			break;

		uint64_t sp = frame.registers[MACHINE_DWARF_SP], caller_sp;
		enum cfi_outcome outcome = spot_step(spot, &memory, &frame);
		backtrace->is_whole = outcome == CFI_OUTERMOST;
		if (outcome != CFI_STEPPED || !unwind_frame_get(&frame, MACHINE_DWARF_SP, &caller_sp) || caller_sp < sp)
			break;
	}
}
