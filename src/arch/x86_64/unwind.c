#include "unwind/rows.h"

// Offsets in the kernel's struct ucontext.
enum {
	CONTEXT_FP = 120,
	CONTEXT_SP = 160,
	CONTEXT_PC = 168
};

static inline const struct unwind_row *row_at(const struct unwind_table *table, uint32_t offset)
{
	const struct unwind_row *usual = (const struct unwind_row *)(table + 1) + (offset >> UNWIND_BUCKET_SHIFT);
	if (LIKELY(offset % (1 << UNWIND_BUCKET_SHIFT) - usual->skip < usual->span))
		return usual;
	const struct unwind_row *rows = (const struct unwind_row *)(table + 1) + table->bucket_count;
	const struct unwind_row *row =
		rows + ((const uint32_t *)(rows + table->row_count))[offset >> UNWIND_BUCKET_SHIFT];
	while (row[1].start <= offset)
		row++;
	return row;
}

static inline bool load(struct unwind_walk *walk, uint64_t address, uint64_t *word)
{
	if (UNLIKELY(address < walk->stack_start || address >= walk->stack_end || address % 8)) {
		walk->wanted = address % 8 ? 0 : address;
		return false;
	}
	*word = *(const uint64_t *)address;
	return true;
}

static inline bool step(struct unwind_walk *walk, const struct unwind_row *row)
{
	uint64_t pc, sp = (row->kind == UNWIND_FP ? walk->fp : walk->sp) + row->offset, fp = walk->fp;
	if (UNLIKELY(row->kind == UNWIND_SIGNAL)) {
		if (!load(walk, walk->sp + CONTEXT_PC, &pc) || !load(walk, walk->sp + CONTEXT_FP, &fp) ||
		    !load(walk, walk->sp + CONTEXT_SP, &sp))
			return false;
	} else if (row->kind == UNWIND_END ||
		   (row->kind == UNWIND_SAVED &&
		    (!load(walk, walk->fp - row->offset, &sp) || !load(walk, walk->fp, &fp))) ||
		   sp <= walk->sp || !load(walk, sp - 8, &pc)) {
		return false;
	}
	// After its pop the slot is below the stack pointer, and the register is right again.
	uint64_t slot = sp - 8 * (uint64_t)row->fp_slot;
	if (row->fp_slot && slot >= walk->sp && !load(walk, slot, &fp))
		return false;
	walk->pc = pc;
	walk->sp = sp;
	walk->fp = fp;
	walk->exact = row->kind == UNWIND_SIGNAL;
	return pc != 0;
}

// Steps for as long as frames are of the commonest sort: in one module, and sized by the stack pointer.
static size_t step_plainly(struct unwind_walk *walk, uint64_t *pcs, size_t capacity)
{
	const struct unwind_table *table = walk->module.table;
	const uint64_t origin = walk->module.code_start + 1, size = walk->module.code_size, end = walk->stack_end;
	uint64_t pc = walk->pc, sp = walk->sp, fp = walk->fp;
	size_t count = 0;
	if (walk->exact || sp < walk->stack_start || sp % 8)
		return 0;
	for (; count < capacity && pc - origin < size; pcs[count++] = pc) {
		const struct unwind_row *row = row_at(table, (uint32_t)(pc - origin));
		uint64_t offset = row->offset, slot = row->fp_slot, *top = (uint64_t *)(sp + offset);
		if (row->kind != UNWIND_SP || offset % 8 || offset <= 8 * slot || (uint64_t)top > end || !top[-1])
			break;
		pc = top[-1];
		sp = (uint64_t)top;
		if (slot)
			fp = *(top - slot);
	}
	walk->pc = pc;
	walk->sp = sp;
	walk->fp = fp;
	return count;
}

size_t unwind_callers(struct unwind_walk *walk, uint64_t *pcs, size_t capacity)
{
	size_t count = 0;
	walk->wanted = 0;
	for (; (count += step_plainly(walk, pcs + count, capacity - count)) < capacity; pcs[count++] = walk->pc) {
		// A return address may lie just past the end of its function.
		uint64_t pc = walk->pc - !walk->exact;
		if (pc - walk->module.code_start >= walk->module.code_size && !walk->find_module(pc, &walk->module))
			break;
		if (!step(walk, row_at(walk->module.table, (uint32_t)(pc - walk->module.code_start))))
			break;
	}
	return count;
}
