#include "probes/image.h"

#include "probes/store.h"

enum {
	SLICE_SIZE = 64 * MACHINE_PAGE_SIZE,
	LEAST_SHARED_SIZE = 32 << 10, // fewer stubs do not repay the start of a thread
};

// The unwind table follows the runs, and the features' tables follow that. Returns where the last one ends.
static uint64_t place_tables(const struct plan *plan, enum probe_style style, uint32_t *unwind_table,
			     uint32_t feature_tables[MAX_FEATURES])
{
	uint64_t offset = stub_area_measure(style, plan->stub_size, plan->run_count).end;
	*unwind_table = plan->unwind_table.count ? (uint32_t)offset : 0;
	offset += plan->unwind_table.count;
	for (size_t i = 0; i < MAX_FEATURES; i++) {
		feature_tables[i] = plan->feature_tables[i].count ? (uint32_t)offset : 0;
		offset += plan->feature_tables[i].count;
	}
	return offset;
}

uint64_t image_size(const struct plan *plan, enum probe_style style)
{
	uint32_t unwind_table, feature_tables[MAX_FEATURES];
	if (!plan->stub_size && !plan->unwind_table.count)
		return 0;
	return place_tables(plan, style, &unwind_table, feature_tables);
}

void image_find_tables(const struct plan *plan, enum probe_style style, uint32_t *unwind_table,
		       uint32_t feature_tables[MAX_FEATURES])
{
	place_tables(plan, style, unwind_table, feature_tables);
}

static bool lie_in_one_page(const struct patch *first, const struct patch *end)
{
	for (const struct patch *patch = first; patch < end; patch++)
		if (patch->address / MACHINE_PAGE_SIZE != first->address / MACHINE_PAGE_SIZE ||
		    (patch->address + patch->size - 1) / MACHINE_PAGE_SIZE != first->address / MACHINE_PAGE_SIZE)
			return false;
	return true;
}

static enum page_order page_order_of(const struct plan *plan, uint32_t index, uint32_t number,
				     const struct patch *first, const struct patch *end)
{
	const struct function_plan *function = &plan->functions[index];
	if (function->has_hooks || function->near_loan)
		return PAGES_IN_NO_ORDER;
	if (lie_in_one_page(first, end))
		return PAGES_IN_ANY_ORDER;
	struct layout layout = plan_layout(plan, index, number);
	return layout_page_order(&layout, plan->binary, index);
}

static void write_function(const struct image_spec *spec, uint32_t index, uint32_t number, uint32_t state,
			   struct stub_writer *writer)
{
	const struct plan *plan = spec->plan;
	struct probe_role role = {
		.id = spec->first_id + index,
		.mode = plan->purpose == PLAN_TO_COUNT ? PROBE_COUNTS : state & STATE_MODE_MASK,
		.silent_exits = state & STATE_SILENT_EXITS,
		.root = plan->functions[index].root,
	};
	struct code code = plan_outline(plan, index);
	struct layout layout = plan_layout(plan, index, number);
	link_vec own_links = {0};
	if (UNLIKELY(state >> STATE_FIRST_LINK)) {
		probe_state_links(state, plan, index, &own_links);
		code.links = own_links;
	}
	stub_writer_add(writer, index, role, &code, &layout);
	VEC_FREE(&own_links);
}

// If its patches are to be left out, returns how they can be.
static enum page_order add_function(const struct image_spec *spec, uint32_t index, uint32_t number,
				    struct stub_writer *writer)
{
	uint32_t state = probe_set_state(spec->set, index);
	size_t before = writer->patches.count;
	write_function(spec, index, number, state, writer);
	const struct patch *patches = writer->patches.items;
	if (state != PROBE_OFF)
		return PAGES_IN_NO_ORDER;
	return page_order_of(spec->plan, index, number, patches + before, patches + writer->patches.count);
}

// A place in the order of functions.
struct position {
	uint32_t function, stub_offset, run_index;
};

struct slicing {
	struct image_spec spec;
	struct image_sink *sink;
	struct stub_area_shape shape;
	uint64_t start;                 // of the first slice
	VEC(struct position) positions; // for each slice, the first function that starts in it or later; and the end
	struct stub_writer writers[MAX_WORKERS];
	struct error *errors[MAX_WORKERS];
};

static void find_positions(struct slicing *slicing)
{
	const struct plan *plan = slicing->spec.plan;
	const struct binary *binary = plan->binary;
	struct position position = {.stub_offset = (uint32_t)slicing->shape.stubs};
	for (uint64_t address = slicing->start; address < binary->code_end + SLICE_SIZE; address += SLICE_SIZE) {
		for (; position.function < binary->functions.count &&
		       binary->functions.items[position.function].address < address;
		     position.function++) {
			struct stored_layout sizes = plan_layout_sizes(plan, position.function);
			position.stub_offset += sizes.stub_size;
			position.run_index += sizes.run_count;
		}
		VEC_PUSH(&slicing->positions, position);
	}
}

// A function that starts in another slice may have patches in this one.
static struct error *write_slice(struct slicing *slicing, size_t slice, struct stub_writer *writer)
{
	const struct plan *plan = slicing->spec.plan;
	const struct function *functions = plan->binary->functions.items;
	const struct position own = slicing->positions.items[slice], next = slicing->positions.items[slice + 1];
	uint64_t from = slicing->start + slice * SLICE_SIZE, to = from + SLICE_SIZE;
	struct position first = own;
	while (first.function &&
	       functions[first.function - 1].address + functions[first.function - 1].reach + SHORT_BRANCH_REACH >
		       from) {
		struct stored_layout sizes = plan_layout_sizes(plan, --first.function);
		first.stub_offset -= sizes.stub_size;
		first.run_index -= sizes.run_count;
	}
	stub_writer_begin(writer, plan->binary, slicing->spec.style, slicing->spec.address, first.stub_offset);
	for (uint32_t i = first.function;
	     i < plan->binary->functions.count && functions[i].address < to + SHORT_BRANCH_REACH; i++) {
		size_t before = writer->patches.count;
		if (plan->functions[i].layout && add_function(&slicing->spec, i, plan->functions[i].layout, writer))
			writer->patches.count = before;
	}
	if (!writer->stubs.count)
		return NULL;
	struct image_sink *sink = slicing->sink;
	TRY(sink->write_stubs(sink, own.stub_offset, writer->stubs.items + (own.stub_offset - first.stub_offset),
			      next.stub_offset - own.stub_offset));
	TRY(sink->write_stubs(sink, slicing->shape.runs + (uint64_t)own.run_index * RUN_SIZE,
			      writer->runs.items + (size_t)(own.run_index - first.run_index) * RUN_SIZE,
			      (size_t)(next.run_index - own.run_index) * RUN_SIZE));
	return sink->write_patches(sink, from, to, &writer->patches);
}

static void write_slices(void *context, size_t begin, size_t end)
{
	struct slicing *slicing = context;
	struct error **error = &slicing->errors[parallel_worker()];
	// A copy, since neighbours in the array would share lines of the cache.
	struct stub_writer writer = slicing->writers[parallel_worker()];
	for (size_t slice = begin; slice < end && !*error; slice++)
		*error = write_slice(slicing, slice, &writer);
	slicing->writers[parallel_worker()] = writer;
	plan_report_progress(slicing->spec.plan, "patching", begin, slicing->positions.count);
}

static struct error *write_ends(const struct slicing *slicing)
{
	const struct plan *plan = slicing->spec.plan;
	AUTO_VEC byte_vec head = {0};
	AUTO_VEC byte_vec tail = {0};
	stub_area_write_ends(slicing->spec.style, plan->stub_size, plan->run_count, &head, &tail);
	uint64_t tail_offset = slicing->shape.end - tail.count;
	bytes_append(&tail, plan->unwind_table.items, plan->unwind_table.count);
	for (size_t i = 0; i < MAX_FEATURES; i++)
		bytes_append(&tail, plan->feature_tables[i].items, plan->feature_tables[i].count);
	TRY(slicing->sink->write_stubs(slicing->sink, 0, head.items, head.count));
	return slicing->sink->write_stubs(slicing->sink, tail_offset, tail.items, tail.count);
}

struct error *image_write(struct image_spec spec, struct image_sink *sink)
{
	struct slicing slicing = {
		.spec = spec,
		.sink = sink,
		.shape = stub_area_measure(spec.style, spec.plan->stub_size, spec.plan->run_count),
		.start = align_down(spec.plan->binary->code_start, MACHINE_PAGE_SIZE),
	};
	find_positions(&slicing);
	size_t slices = slicing.positions.count - 1;
	parallel_for(slices, spec.plan->stub_size < LEAST_SHARED_SIZE ? slices : 2, write_slices, &slicing);
	plan_report_progress(spec.plan, "patching", 1, 1);
	struct error *error = write_ends(&slicing);
	for (size_t i = 0; i < MAX_WORKERS; i++) {
		stub_writer_deinit(&slicing.writers[i]);
		error = error_first(error, slicing.errors[i]);
	}
	VEC_FREE(&slicing.positions);
	return error;
}

struct collector {
	struct image_sink sink;
	struct image *image;
	pthread_mutex_t lock;
};

static struct error *collect_stubs(struct image_sink *sink, uint64_t offset, const void *bytes, size_t size)
{
	memcpy(((struct collector *)sink)->image->stubs + offset, bytes, size);
	return NULL;
}

static struct error *collect_patches(struct image_sink *sink, uint64_t from, uint64_t to, const patch_vec *patches)
{
	struct collector *collector = (struct collector *)sink;
	LOCK_SCOPE(&collector->lock);
	VEC_EACH(patch, patches)
		if (patch->address >= from && patch->address < to)
			VEC_PUSH(&collector->image->patches, *patch);
	return NULL;
}

void image_init(struct image *image, struct image_spec spec)
{
	uint64_t size = image_size(spec.plan, spec.style);
	*image = (struct image){.stubs = must_calloc(size, 1), .size = size};
	struct collector collector = {
		.sink = {.write_stubs = collect_stubs, .write_patches = collect_patches},
		.image = image,
		.lock = PTHREAD_MUTEX_INITIALIZER,
	};
	if (size)
		error_destroy(image_write(spec, &collector.sink));
}

void image_deinit(struct image *image)
{
	free(image->stubs);
	VEC_FREE(&image->patches);
	*image = (struct image){0};
}

struct copying {
	const struct image *image;
	struct image_sink *sink;
	uint64_t start; // of the first slice of code
	size_t stub_slices;
	struct error *errors[MAX_WORKERS];
};

static struct error *copy_slice(const struct copying *copying, size_t slice)
{
	const struct image *image = copying->image;
	if (slice < copying->stub_slices) {
		uint64_t offset = slice * SLICE_SIZE;
		return copying->sink->write_stubs(copying->sink, offset, image->stubs + offset,
						  MIN(SLICE_SIZE, image->size - offset));
	}
	uint64_t from = copying->start + (slice - copying->stub_slices) * SLICE_SIZE, to = from + SLICE_SIZE;
	struct patch *patches = image->patches.items;
	size_t first =
		from > MAX_PATCH_SIZE ? COUNT_UP_TO(patches, image->patches.count, address, from - MAX_PATCH_SIZE) : 0;
	patch_vec own = {.items = patches + first,
			 .count = COUNT_UP_TO(patches, image->patches.count, address, to - 1) - first};
	return own.count ? copying->sink->write_patches(copying->sink, from, to, &own) : NULL;
}

static void copy_slices(void *context, size_t begin, size_t end)
{
	struct copying *copying = context;
	struct error **error = &copying->errors[parallel_worker()];
	for (size_t slice = begin; slice < end && !*error; slice++)
		*error = copy_slice(copying, slice);
}

struct error *image_copy(const struct image *image, struct image_sink *sink)
{
	struct copying copying = {
		.image = image, .sink = sink, .stub_slices = align_up(image->size, SLICE_SIZE) / SLICE_SIZE};
	size_t slices = copying.stub_slices;
	if (image->patches.count) {
		copying.start = align_down(image->patches.items->address, MACHINE_PAGE_SIZE);
		slices += (VEC_LAST(&image->patches).address + MAX_PATCH_SIZE - copying.start) / SLICE_SIZE + 1;
	}
	parallel_for(slices, 2, copy_slices, &copying);
	struct error *error = NULL;
	for (size_t i = 0; i < MAX_WORKERS; i++)
		error = error_first(error, copying.errors[i]);
	return error;
}

struct image_place *image_places(const struct plan *plan, enum probe_style style)
{
	struct image_place *places = must_realloc(NULL, plan->binary->functions.count, sizeof(*places));
	uint32_t offset = (uint32_t)stub_area_measure(style, 0, 0).stubs;
	for (uint32_t i = 0; i < plan->binary->functions.count; offset += plan_layout_sizes(plan, i++).stub_size)
		places[i] = (struct image_place){plan->functions[i].layout, offset};
	return places;
}

enum page_order image_revise(struct image_spec spec, uint32_t function, struct image_place place,
			     struct stub_writer *writer)
{
	stub_writer_begin(writer, spec.plan->binary, spec.style, spec.address, place.stub_offset);
	return place.layout ? add_function(&spec, function, place.layout, writer) : PAGES_IN_NO_ORDER;
}
