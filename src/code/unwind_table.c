#include "code/unwind_table.h"

#include "arch/machine.h"
#include "code/eh_frame.h"
#include "code/hooks.h"

static bool same_rule(struct unwind_row a, struct unwind_row b)
{
	return a.kind == b.kind && a.fp_slot == b.fp_slot && a.offset == b.offset;
}

// Rows that would break the order, as a damaged file's might, are dropped.
static void add_row(unwind_row_vec *rows, struct unwind_row row)
{
	if (row.start == VEC_LAST(rows).start)
		VEC_LAST(rows) = row;
	else if (row.start > VEC_LAST(rows).start && row.start < MAX_CODE_SPAN && !same_rule(row, VEC_LAST(rows)))
		VEC_PUSH(rows, row);
}

// The row that covers most of the bucket at `start`. Code with nothing on the stack makes no calls, so it comes last.
static struct unwind_row usual_row(const struct unwind_row *row, uint32_t start)
{
	struct unwind_row best = {0};
	uint32_t best_score = 0;
	uint32_t end = start + (1 << UNWIND_BUCKET_SHIFT);
	for (; row->start < end; row++) {
		uint32_t from = MAX(row->start, start);
		uint32_t span = MIN(row[1].start, end) - from;
		bool is_stack_empty = row->kind == UNWIND_SP && row->offset == MACHINE_CALL_FRAME_SIZE;
		uint32_t score = is_stack_empty ? 1 : 1 + span;
		if (score <= best_score)
			continue;
		best_score = score;
		best = *row;
		best.skip = (uint16_t)(from - start);
		best.span = (uint16_t)span;
	}
	return best;
}

// Lays the rows out as unwind/rows.h describes.
static void write_table(const unwind_row_vec *rows, uint64_t code_size, byte_vec *out)
{
	struct unwind_table table = {
		// An even number of them keeps the table's size a multiple of 8.
		.bucket_count = (uint32_t)align_up((code_size >> UNWIND_BUCKET_SHIFT) + 1, 2),
		.row_count = (uint32_t)rows->count,
	};
	bytes_append(out, &table, sizeof(table));
	AUTO_FREE uint32_t *first_rows = NEW_ARRAY(uint32_t, table.bucket_count);
	uint32_t row = 0;
	for (uint32_t bucket = 0; bucket < table.bucket_count; bucket++) {
		uint32_t start = bucket << UNWIND_BUCKET_SHIFT;
		while (rows->items[row + 1].start <= start)
			row++;
		first_rows[bucket] = row;
		struct unwind_row usual = usual_row(&rows->items[row], start);
		bytes_append(out, &usual, sizeof(usual));
	}
	bytes_append(out, rows->items, VEC_BYTES(rows));
	bytes_append(out, first_rows, table.bucket_count * sizeof(*first_rows));
}

// A JIT's built-in code has no unwind entries, and keeps frame pointers as the code that it generates does.
static void add_generated_rows(const struct binary *binary, const struct function *function, unwind_row_vec *rows)
{
	struct unwind_row row = UNWIND_ROW_BY_FRAME_POINTER;
	row.start = (uint32_t)(function->address - binary->code_start);
	VEC_PUSH(rows, row);
	VEC_PUSH(rows, (struct unwind_row){.start = row.start + (uint32_t)function->size});
}

void unwind_table_write(const struct binary *binary, const unwind_row_vec *inferred, byte_vec *out)
{
	AUTO_VEC unwind_row_vec rows = {0}, own = {0};
	uint32_t last_frame = NO_INDEX;
	size_t next = 0;
	VEC_PUSH(&rows, (struct unwind_row){0});
	VEC_EACH(function, &binary->functions) {
		own.count = 0;
		if (function->language_record)
			binary->language->frame_rows(binary, function, &own);
		else if (function->frame != NO_INDEX && function->frame != last_frame)
			eh_frame_rows(binary, &binary->frames.items[last_frame = function->frame], &own);
		else if (function->in_blob && function->frame == NO_INDEX)
			add_generated_rows(binary, function, &own);
		VEC_EACH(row, &own)
			add_row(&rows, *row);
		uint64_t end = function->address + function->reach - binary->code_start;
		while (next < inferred->count && inferred->items[next].start <= end)
			add_row(&rows, inferred->items[next++]);
	}
	VEC_PUSH(&rows, (struct unwind_row){.start = UINT32_MAX});
	write_table(&rows, binary->code_end - binary->code_start, out);
}
