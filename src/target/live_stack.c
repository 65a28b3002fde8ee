#include "target/live_stack.h"

#include "target/arch.h"

void live_unwinder_deinit(struct live_unwinder *unwinder)
{
	VEC_FREE(&unwinder->modules);
	spots_deinit(&unwinder->spots);
}

static bool read_memory(void *context, uint64_t address, unsigned size, uint64_t *value)
{
	struct live_unwinder *unwinder = context;
	uint64_t page = align_down(address, MACHINE_PAGE_SIZE);
	*value = 0;
	if (!page || address - page + size > MACHINE_PAGE_SIZE)
		return !error_discard(remote_read(unwinder->remote, address, value, size));
	if (page != unwinder->page_address) {
		unwinder->page_address = 0;
		if (error_discard(remote_read(unwinder->remote, page, unwinder->page, MACHINE_PAGE_SIZE)))
			return false;
		unwinder->page_address = page;
	}
	memcpy(value, unwinder->page + (address - page), size);
	return true;
}

struct stub_reader {
	struct live_unwinder *unwinder;
	const struct live_module *module;
};

static bool read_stubs(void *context, uint64_t offset, unsigned size, uint64_t *value)
{
	const struct stub_reader *reader = context;
	return offset < reader->module->stubs_size &&
	       read_memory(reader->unwinder, reader->module->stubs_start + offset, size, value);
}

// Returns false if it is in a part of weft's code that stands for no place in the program's.
static bool leave_stubs(struct live_unwinder *unwinder, struct unwind_frame *frame)
{
	uint64_t address = unwind_frame_address(frame);
	VEC_EACH(module, &unwinder->modules) {
		if (address - module->stubs_start >= module->stubs_size)
			continue;
		struct stub_reader reader = {unwinder, module};
		struct unwind_memory stubs = {.read = read_stubs, .context = &reader};
		uint64_t code_offset;
		if (stub_area_find_original(&stubs, address - module->stubs_start, &code_offset) == STUB_PLACE_UNKNOWN)
			return false;
		unwind_frame_set(frame, MACHINE_DWARF_PC, module->bias + module->binary->code_start + code_offset);
		frame->interrupted = true;
	}
	return address - unwinder->agent_start >= unwinder->agent_size;
}

static uint32_t find_module(const struct live_unwinder *unwinder, uint64_t address)
{
	for (uint32_t i = 0; i < unwinder->modules.count; i++) {
		const struct live_module *module = &unwinder->modules.items[i];
		if (address - module->bias >= module->binary->code_start &&
		    address - module->bias < module->binary->code_end)
			return i;
	}
	return NO_INDEX;
}

// NULL outside any module.
static const struct spot *describe(struct live_unwinder *unwinder, struct live_frame *found)
{
	found->module = find_module(unwinder, found->address);
	if (found->module == NO_INDEX)
		return NULL;
	const struct live_module *module = &unwinder->modules.items[found->module];
	const struct spot *spot = spots_find(&unwinder->spots, module->binary, found->address - module->bias);
	found->function = spot->function;
	return spot;
}

void live_stack_take(struct live_stack *stack, struct live_unwinder *unwinder, struct unwind_frame frame)
{
	struct unwind_memory memory = {.read = read_memory, .context = unwinder};
	stack->count = 0;
	stack->is_whole = stack->has_handler = stack->lacks_registers = false;
	unwinder->page_address = 0;
	while (stack->count < MAX_LIVE_FRAMES) {
		struct live_frame *found = &stack->frames[stack->count++];
		*found = (struct live_frame){.module = NO_INDEX, .function = NO_INDEX};
		if (!leave_stubs(unwinder, &frame))
			break;
		found->address = unwind_frame_address(&frame);
		const struct spot *spot = describe(unwinder, found);
		uint64_t sp = frame.registers[MACHINE_DWARF_SP], caller_sp;
		enum cfi_outcome outcome = spot_step(spot, &memory, &frame);
		stack->is_whole = outcome == CFI_OUTERMOST;
		stack->lacks_registers = outcome == CFI_STUCK && (!spot || spot->step != STEP_NOWHERE);
		if (outcome != CFI_STEPPED || !unwind_frame_get(&frame, MACHINE_DWARF_SP, &caller_sp))
			break;
		stack->has_handler |= frame.interrupted;
		if (caller_sp <= sp && !frame.interrupted)
			break;
		// A frame pointer that no rule vouches for may be any number.
		if (spot && spot->step != STEP_BY_FRAME_POINTER)
			found->entry_sp = caller_sp - MACHINE_CALL_FRAME_SIZE;
	}
	// An unknown caller that leads to no known one may be no caller at all.
	if (stack->count > 1 && stack->frames[stack->count - 1].module == NO_INDEX)
		stack->count--;
}
