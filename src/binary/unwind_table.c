#include "binary/unwind_table.h"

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

void unwind_table_write(const struct binary *binary, byte_vec *out)
{
	AUTO_VEC unwind_row_vec rows = {0}, own = {0};
	uint32_t last_frame = NO_INDEX;
	VEC_PUSH(&rows, (struct unwind_row){0});
	VEC_EACH(function, &binary->functions) {
		own.count = 0;
		if (function->go_record)
			go_frame_rows(binary, function, &own);
		else if (function->frame != NO_INDEX && function->frame != last_frame)
			eh_frame_rows(binary, &binary->frames.items[last_frame = function->frame], &own);
		VEC_EACH(row, &own)
			add_row(&rows, *row);
	}
	VEC_PUSH(&rows, (struct unwind_row){UINT32_MAX});
	bytes_append(out, &(struct unwind_table){rows.count}, sizeof(struct unwind_table));
	bytes_append(out, rows.items, rows.count * sizeof(*rows.items));
	uint64_t buckets = align_up(((binary->code_end - binary->code_start) >> UNWIND_BUCKET_SHIFT) + 1, 2);
	for (uint32_t bucket = 0, row = 0; bucket < buckets; bucket++) {
		while (rows.items[row + 1].start <= bucket << UNWIND_BUCKET_SHIFT)
			row++;
		bytes_append(out, &row, sizeof(row));
	}
}
