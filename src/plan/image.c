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

static size_t tables_size(const struct plan *plan)
{
	return plan->go ? plan->go->tables.count : 0;
}

uint64_t image_size(const struct plan *plan, enum probe_style style)
{
	struct totals totals = totals_of(plan);
	return totals.stub_size ? stub_area_size(style, totals.stub_size, totals.run_count) + tables_size(plan) : 0;
}

void image_init(struct image *image, const struct plan *plan, enum probe_style style, uint64_t address,
		uint32_t first_id)
{
	struct totals totals = totals_of(plan);
	uint64_t size = stub_area_size(style, totals.stub_size, totals.run_count) + tables_size(plan);
	struct stub_writer writer = {.binary = plan->binary, .bytes = must_calloc(size, 1), .address = address};
	stub_writer_begin(&writer, style, (uint32_t)totals.stub_size, (uint32_t)totals.run_count);
	for (uint32_t i = 0; i < plan->binary->functions.count; i++) {
		const struct function_plan *function = &plan->functions[i];
		if (function->layout.move_count)
			stub_writer_add(&writer, i, first_id + i, &function->code, &function->layout);
	}
	*image = (struct image){writer.bytes, size, tables_size(plan) ? size - tables_size(plan) : 0, writer.patches};
	if (image->go_tables)
		memcpy(image->stubs + image->go_tables, plan->go->tables.items, tables_size(plan));
}

void image_deinit(struct image *image)
{
	free(image->stubs);
	VEC_FREE(&image->patches);
	*image = (struct image){0};
}
