#include "agent/stack.h"

#include "agent/arch.h"
#include "agent/events.h"
#include "unwind/rows.h"

// A stack is taken to be unbroken for this far beyond what is known of it.
enum {
	MAX_STACK_GAP = 1 << 20
};

static bool find_module(uint64_t pc, struct unwind_module *module)
{
	const struct stub_area_entry *area = agent_find_area(pc, true);
	if (!area || !area->unwind_table)
		return false;
	*module = (struct unwind_module){
		.code_start = area->code_start,
		.code_size = area->code_size,
		.table = (const struct unwind_table *)(area->start + area->unwind_table),
	};
	return true;
}

bool stack_can_unwind(uint64_t pc)
{
	return find_module(pc, &(struct unwind_module){0});
}

// Only a page that the thread has not walked lately costs a system call.
static bool admit(struct agent_thread *thread, uint64_t address)
{
	uint64_t page = align_down(address, MACHINE_PAGE_SIZE);
	if (page - thread->stack_end > MAX_STACK_GAP && thread->stack_start - page > MAX_STACK_GAP)
		thread->stack_start = thread->stack_end = page;
	while (page < thread->stack_start && agent_can_read(thread->stack_start - MACHINE_PAGE_SIZE, 8))
		thread->stack_start -= MACHINE_PAGE_SIZE;
	if (page < thread->stack_start)
		thread->stack_start = thread->stack_end = page;
	while (page >= thread->stack_end && agent_can_read(thread->stack_end, 8))
		thread->stack_end += MACHINE_PAGE_SIZE;
	if (page >= thread->stack_end && agent_can_read(page, 8)) {
		thread->stack_start = page;
		thread->stack_end = page + MACHINE_PAGE_SIZE;
	}
	return page < thread->stack_end;
}

size_t stack_capture_at(struct agent_thread *thread, uint64_t pc, uint64_t sp, uint64_t fp, uint64_t *pcs)
{
	struct unwind_walk walk = {
		.pc = pc,
		.sp = sp,
		.fp = fp,
		.exact = true,
		.find_module = find_module,
	};
	size_t count = 1;
	pcs[0] = pc + 1;
	for (unsigned tries = 0; tries < 2 * MAX_STACK_FRAMES; tries++) {
		walk.stack_start = thread->stack_start;
		walk.stack_end = thread->stack_end;
		count += unwind_callers(&walk, pcs + count, MAX_STACK_FRAMES - count);
		if (!walk.wanted || !admit(thread, walk.wanted))
			break;
	}
	return count;
}

size_t stack_capture(struct agent_thread *thread, uint64_t *pcs)
{
	return stack_capture_at(thread, gate_original_pc(&thread->probe), thread->probe.sp, thread->probe.fp, pcs);
}

void stack_write_point(struct agent_thread *thread, uint32_t word, size_t count)
{
	uint64_t start = agent_now();
	uint32_t sp = (uint32_t)thread->probe.sp;
	uint64_t values[POINT_MAX_VALUES + MAX_STACK_FRAMES];
	for (size_t i = 0; i < count; i++)
		values[i] = thread->probe.values[i];
	count += stack_capture(thread, values + count);
	events_reserve(thread, sp, count + STALL_SLOTS);
	events_note_stall(thread, MAX(start, thread->stalled_until), sp);
	events_write_values(thread, word, sp, values, count);
}
