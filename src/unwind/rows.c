#include "unwind/rows.h"

#include "arch/machine.h"
#include "unwind/arch.h"

enum {
	WORD_SIZE = sizeof(uint64_t),
	BUCKET_SIZE = 1 << UNWIND_BUCKET_SHIFT,
	// Where no table vouches for the frame pointer, it may be any number.
	LARGEST_GUESSED_FRAME = 16 << 10,
};

// Compilers that work at run time keep one.
static const struct unwind_row BY_FRAME_POINTER = UNWIND_ROW_BY_FRAME_POINTER;

struct caller {
	uint64_t pc, sp, fp;
};

static inline const struct unwind_row *row_at(const struct unwind_table *table, uint32_t offset)
{
	const struct unwind_row *usual_rows = (const struct unwind_row *)(table + 1);
	uint32_t bucket = offset >> UNWIND_BUCKET_SHIFT;
	const struct unwind_row *usual = &usual_rows[bucket];
	if (LIKELY(offset % BUCKET_SIZE - usual->skip < usual->span))
		return usual;
	const struct unwind_row *rows = usual_rows + table->bucket_count;
	const uint32_t *first_rows = (const uint32_t *)(rows + table->row_count);
	const struct unwind_row *row = &rows[first_rows[bucket]];
	while (row[1].start <= offset)
		row++;
	return row;
}

static inline bool load(struct unwind_walk *walk, uint64_t address, uint64_t *word)
{
	bool is_aligned = address % WORD_SIZE == 0;
	if (UNLIKELY(address < walk->stack_start || address >= walk->stack_end || !is_aligned)) {
		walk->wanted = is_aligned ? address : 0;
		return false;
	}
	*word = *(const uint64_t *)address;
	return true;
}

static bool find_interrupted(struct unwind_walk *walk, struct caller *caller)
{
	return load(walk, walk->sp + unwind_context_offset(MACHINE_DWARF_PC), &caller->pc) &&
	       load(walk, walk->sp + unwind_context_offset(MACHINE_DWARF_FP), &caller->fp) &&
	       load(walk, walk->sp + unwind_context_offset(MACHINE_DWARF_SP), &caller->sp);
}

static inline bool find_caller(struct unwind_walk *walk, const struct unwind_row *row, struct caller *caller)
{
	if (row->kind == UNWIND_END)
		return false;
	caller->fp = walk->fp;
	caller->sp = (row->kind == UNWIND_FP ? walk->fp : walk->sp) + row->offset;
	if (row->kind == UNWIND_SAVED) {
		if (!load(walk, walk->fp - row->offset, &caller->sp) || !load(walk, walk->fp, &caller->fp))
			return false;
	}
	if (caller->sp <= walk->sp || !load(walk, caller->sp - WORD_SIZE, &caller->pc))
		return false;
	// After its pop the slot is below the stack pointer, and the register is right again.
	uint64_t slot = caller->sp - WORD_SIZE * (uint64_t)row->fp_slot;
	bool is_fp_saved = row->fp_slot && slot >= walk->sp;
	return !is_fp_saved || load(walk, slot, &caller->fp);
}

static inline bool step(struct unwind_walk *walk, const struct unwind_row *row)
{
	struct caller caller = {0};
	bool is_signal = row->kind == UNWIND_SIGNAL;
	bool found = UNLIKELY(is_signal) ? find_interrupted(walk, &caller) : find_caller(walk, row, &caller);
	if (!found)
		return false;
	walk->pc = caller.pc;
	walk->sp = caller.sp;
	walk->fp = caller.fp;
	walk->exact = is_signal;
	return caller.pc != 0;
}

// Steps for as long as frames are of the commonest sort: in one module, and sized by the stack pointer.
static size_t step_plainly(struct unwind_walk *walk, uint64_t *pcs, size_t capacity)
{
	const struct unwind_table *table = walk->module.table;
	const uint64_t origin = walk->module.code_start + 1; // so that a return address gives the offset of its call
	const uint64_t code_size = walk->module.code_size;
	const uint64_t stack_end = walk->stack_end;
	uint64_t pc = walk->pc, sp = walk->sp, fp = walk->fp;
	if (walk->exact || sp < walk->stack_start || sp % WORD_SIZE)
		return 0;
	size_t count = 0;
	while (count < capacity && pc - origin < code_size) {
		const struct unwind_row *row = row_at(table, (uint32_t)(pc - origin));
		uint64_t frame_size = row->offset, slot = row->fp_slot;
		const uint64_t *top = (const uint64_t *)(sp + frame_size);
		if (row->kind != UNWIND_SP || frame_size % WORD_SIZE || frame_size <= WORD_SIZE * slot)
			break;
		if ((uint64_t)top > stack_end || !top[-1])
			break;
		pc = top[-1];
		sp = (uint64_t)top;
		if (slot)
			fp = *(top - slot);
		pcs[count++] = pc;
	}
	walk->pc = pc;
	walk->sp = sp;
	walk->fp = fp;
	return count;
}

size_t unwind_callers(struct unwind_walk *walk, uint64_t *pcs, size_t capacity)
{
	struct unwind_module *module = &walk->module;
	size_t count = 0;
	walk->wanted = 0;
	for (;;) {
		count += step_plainly(walk, pcs + count, capacity - count);
		if (count == capacity)
			return count;
		// A return address may lie just past the end of its function.
		uint64_t pc = walk->pc - !walk->exact;
		bool is_in_module = pc - module->code_start < module->code_size;
		bool has_table = is_in_module || walk->find_module(pc, module);
		const struct unwind_row *row =
			has_table ? row_at(module->table, (uint32_t)(pc - module->code_start)) : &BY_FRAME_POINTER;
		if (!has_table && walk->fp - walk->sp > LARGEST_GUESSED_FRAME)
			return count;
		if (!step(walk, row))
			return count;
		pcs[count++] = walk->pc;
	}
}
