#include "plan/go.h"

struct totals {
	uint64_t stub_size, run_count;
};

static struct totals totals_of(const struct plan *plan)
{
	struct totals totals = {0};
	for (size_t i = 0; i < plan->binary->functions.count; i++) {
		totals.stub_size += plan->functions[i].layout.stub_size;
		totals.run_count += plan->functions[i].layout.run_count;
	}
	return totals;
}

uint64_t image_size(const struct plan *plan, enum probe_style style)
{
	struct totals totals = totals_of(plan);
	uint64_t tables = plan->unwind_table.count + (plan->go ? plan->go->tables.count : 0);
	return totals.stub_size || plan->unwind_table.count
		       ? stub_area_size(style, totals.stub_size, totals.run_count) + tables
		       : 0;
}

void image_find_tables(const struct plan *plan, enum probe_style style, uint32_t *unwind_table, uint32_t *go_tables)
{
	struct totals totals = totals_of(plan);
	uint32_t end = (uint32_t)stub_area_size(style, totals.stub_size, totals.run_count);
	*unwind_table = plan->unwind_table.count ? end : 0;
	*go_tables = plan->go && plan->go->tables.count ? end + (uint32_t)plan->unwind_table.count : 0;
}

void image_init(struct image *image, const struct plan *plan, enum probe_style style, uint64_t address,
		uint32_t first_id)
{
	struct totals totals = totals_of(plan);
	byte_vec bytes = {0};
	VEC_EXTEND_TO(&bytes, stub_area_size(style, totals.stub_size, totals.run_count));
	bytes_append(&bytes, plan->unwind_table.items, plan->unwind_table.count);
	if (plan->go)
		bytes_append(&bytes, plan->go->tables.items, plan->go->tables.count);
	struct stub_writer writer = {.binary = plan->binary, .bytes = bytes.items, .address = address};
	stub_writer_begin(&writer, style, (uint32_t)totals.stub_size, (uint32_t)totals.run_count);
	for (uint32_t i = 0; i < plan->binary->functions.count; i++) {
		const struct function_plan *function = &plan->functions[i];
		if (function->layout.move_count)
			stub_writer_add(&writer, i, first_id + i, &function->code, &function->layout);
	}
	*image = (struct image){bytes.items, bytes.count, writer.patches};
}

void image_deinit(struct image *image)
{
	free(image->stubs);
	VEC_FREE(&image->patches);
	*image = (struct image){0};
}
