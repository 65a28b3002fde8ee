#include "probes/store.h"

#include <assert.h>

#include "base/bitmap_runs.h"

// Its links follow.
struct stored_code {
	uint32_t link_count, instruction_count, entry;
	uint8_t problem;
	uint8_t irregular : 1, has_indirect_jump : 1, has_computed_jump : 1, unused : 5;
	uint16_t padding;
};

void plan_store_init(struct plan *plan)
{
	plan->store.reasons[REASON_NEEDS_SPARE_BYTES] = must_strdup(LAYOUT_NEEDS_SPARE_BYTES);
}

static void destroy_extras(struct function_extras *extras)
{
	VEC_EACH(point, &extras->points)
		if (point->custom)
			point->custom_ops->destroy(point->custom);
	VEC_FREE(&extras->points);
	free(extras->shown_name);
	free(extras);
}

void plan_store_deinit(struct plan *plan)
{
	struct plan_store *store = &plan->store;
	plan_trim(plan);
	arena_deinit(&store->kept);
	VEC_FREE(&store->packed_bitmaps);
	VEC_EACH(extras, &store->extras)
		destroy_extras(*extras);
	VEC_FREE(&store->extras);
	map_deinit(&store->extras_by_function);
	for (size_t i = 0; i < MAX_REASONS; i++)
		free(store->reasons[i]);
}

uint8_t plan_number_reason(struct plan *plan, const char *reason)
{
	if (!reason)
		return 0;
	LOCK_SCOPE(&plan->store.lock);
	unsigned number = 1;
	// Reasons are fixed texts, and far fewer than the table holds.
	while (number + 1 < MAX_REASONS && plan->store.reasons[number] &&
	       strcmp(plan->store.reasons[number], reason) != 0)
		number++;
	if (!plan->store.reasons[number])
		plan->store.reasons[number] = must_strdup(reason);
	return (uint8_t)number;
}

const struct function_extras *plan_extras(const struct plan *plan, uint32_t index)
{
	LOCK_SCOPE((pthread_mutex_t *)&plan->store.lock);
	uint32_t at = map_get(&plan->store.extras_by_function, index);
	return at == NO_INDEX ? NULL : plan->store.extras.items[at];
}

struct function_extras *plan_obtain_extras(struct plan *plan, uint32_t index)
{
	LOCK_SCOPE(&plan->store.lock);
	if (map_get(&plan->store.extras_by_function, index) == NO_INDEX) {
		map_put(&plan->store.extras_by_function, index, (uint32_t)plan->store.extras.count);
		VEC_PUSH(&plan->store.extras, NEW(struct function_extras));
	}
	return plan->store.extras.items[map_get(&plan->store.extras_by_function, index)];
}

static struct flow_workspace *flow_workspace_of(struct plan *plan)
{
	struct flow_workspace **workspace = &plan->store.flow_workspaces[parallel_worker()];
	if (!*workspace)
		*workspace = NEW(struct flow_workspace);
	return *workspace;
}

struct layout_workspace *plan_workspace(struct plan *plan)
{
	struct layout_workspace **workspace = &plan->store.layout_workspaces[parallel_worker()];
	if (!*workspace)
		*workspace = layout_workspace_create();
	return *workspace;
}

// A few instructions, with no loop, call or system call.
static bool is_tiny(const struct code *code, const uint8_t *bytes)
{
	const uint32_t most_instructions = 32;
	if (!code->instruction_count || code->instruction_count > most_instructions || code->links.count)
		return false;
	for (uint32_t i = 0; i < code->instruction_count; i++) {
		const struct instruction *instruction = &code->instructions[i];
		bool is_plain = instruction->kind <= KIND_PADDING || instruction->kind == KIND_RETURN;
		bool goes_forward = instruction_branches(instruction) &&
				    instruction_target(instruction, bytes, 0) > instruction->offset;
		if (!is_plain && !goes_forward)
			return false;
	}
	return true;
}

void plan_store_code(struct plan *plan, uint32_t index)
{
	struct function_plan *function = &plan->functions[index];
	struct code code;
	code_decode(flow_workspace_of(plan), plan->binary, index, &plan->landmarks, &code);
	struct stored_code stored = {
		.link_count = (uint32_t)code.links.count,
		.instruction_count = code.instruction_count,
		.entry = code.entry,
		.problem = plan_number_reason(plan, code.problem),
		.irregular = code.irregular,
		.has_indirect_jump = code.has_indirect_jump,
		.has_computed_jump = code.has_computed_jump,
	};
	// Equal records can be shared, unless they have links, which change.
	function->code = arena_put(&plan->store.kept, &stored, sizeof(stored), code.links.items,
				   code.links.count * sizeof(struct link), !code.links.count);
	if (code.instruction_count)
		function->instructions =
			arena_put(&plan->store.transient, code.instructions,
				  (size_t)code.instruction_count * sizeof(struct instruction), NULL, 0, true);
	function->is_tiny = is_tiny(&code, binary_at(plan->binary, plan->binary->functions.items[index].address).at);
	for (uint32_t i = 0; i < code.instruction_count; i++)
		function->has_syscall |= code.instructions[i].kind == KIND_SYSCALL;
	function->has_links = code.links.count > 0;
	function->uses_thread_register = code.uses_thread_register;
	function->has_indirect_tail = code.has_indirect_tail;
	function->has_hooks |= code.has_hooks;
	function->has_vital_hooks |= code.has_vital_hooks;
}

link_vec plan_links(const struct plan *plan, uint32_t index)
{
	if (!plan->functions[index].has_links)
		return (link_vec){0};
	struct stored_code *stored = arena_get(&plan->store.kept, plan->functions[index].code);
	return (link_vec){(struct link *)(stored + 1), stored->link_count};
}

struct code plan_outline(const struct plan *plan, uint32_t index)
{
	const struct function_plan *function = &plan->functions[index];
	if (!function->code)
		return (struct code){0};
	const struct stored_code *stored = arena_get(&plan->store.kept, function->code);
	return (struct code){
		.instruction_count = stored->instruction_count,
		.links = plan_links(plan, index),
		.problem = plan->store.reasons[function->excluded ? function->problem : stored->problem],
		.has_hooks = function->has_hooks,
		.has_vital_hooks = function->has_vital_hooks,
		.irregular = stored->irregular,
		.entry = stored->entry,
		.has_indirect_jump = stored->has_indirect_jump,
		.has_indirect_tail = function->has_indirect_tail,
		.has_computed_jump = stored->has_computed_jump,
		.uses_thread_register = function->uses_thread_register,
	};
}

struct code plan_code(struct plan *plan, uint32_t index)
{
	struct code code = plan_outline(plan, index);
	if (plan->functions[index].instructions) {
		code.instructions = arena_get(&plan->store.transient, plan->functions[index].instructions);
	} else if (code.instruction_count) {
		struct code again;
		plan_unpack_bitmaps(plan);
		code_decode(flow_workspace_of(plan), plan->binary, index, &plan->landmarks, &again);
		code.instructions = again.instructions;
		code.instruction_count = again.instruction_count;
	}
	return code;
}

void plan_store_layout(struct plan *plan, uint32_t index, const struct layout *layout)
{
	struct function_plan *function = &plan->functions[index];
	if (!layout->move_count) {
		function->layout = 0;
		return;
	}
	struct stored_layout stored = {
		.stub_size = layout->stub_size,
		.run_count = layout->run_count,
		.entry_size = layout->entry_size,
		.move_count = layout->move_count & INT32_MAX,
		.has_points = layout->points != NULL,
	};
	size_t moves_size = layout->move_count * sizeof(struct move);
	function->layout = arena_put(&plan->store.kept, &stored, sizeof(stored), layout->moves, moves_size, true);
}

struct layout plan_layout(const struct plan *plan, uint32_t index, uint32_t number)
{
	assert(number);
	struct stored_layout *stored = arena_get(&plan->store.kept, number);
	return (struct layout){
		.moves = (struct move *)(stored + 1),
		.points = stored->has_points ? plan_points(plan, index) : NULL,
		.move_count = stored->move_count,
		.stub_size = stored->stub_size,
		.run_count = stored->run_count,
		.entry_size = stored->entry_size,
	};
}

void plan_unpack_bitmaps(struct plan *plan)
{
	struct plan_store *store = &plan->store;
	if (!atomic_load(&store->is_packed))
		return;
	LOCK_SCOPE(&store->lock);
	if (!atomic_load(&store->is_packed))
		return;
	struct cursor runs = cursor_over(store->packed_bitmaps.items, store->packed_bitmaps.count);
	for (size_t i = 0; i < PLAN_BITMAP_COUNT; i++) {
		struct bitmap *bitmap = plan_bitmap(plan, i);
		bitmap_init(bitmap, plan->binary->code_start, plan->binary->code_end - plan->binary->code_start);
		bitmap_read_runs(bitmap, &runs);
	}
	VEC_FREE(&store->packed_bitmaps);
	atomic_store(&store->is_packed, false);
}

void plan_pack_bitmaps(struct plan *plan, byte_vec *bytes)
{
	if (atomic_load(&plan->store.is_packed)) {
		bytes_append(bytes, plan->store.packed_bitmaps.items, plan->store.packed_bitmaps.count);
		return;
	}
	for (size_t i = 0; i < PLAN_BITMAP_COUNT; i++)
		bitmap_write_runs(plan_bitmap(plan, i), bytes);
}

void plan_adopt_bitmaps(struct plan *plan, uint8_t *bytes, size_t size)
{
	for (size_t i = 0; i < PLAN_BITMAP_COUNT; i++) {
		bitmap_deinit(plan_bitmap(plan, i));
		// A use that has not unpacked it then faults, where an empty one would give a wrong plan.
		*plan_bitmap(plan, i) = (struct bitmap){.size = UINT64_MAX};
	}
	VEC_ADOPT(&plan->store.packed_bitmaps, bytes, size);
	atomic_store(&plan->store.is_packed, true);
}

void plan_trim(struct plan *plan)
{
	struct plan_store *store = &plan->store;
	for (size_t i = 0; store->transient.blocks.count && i < plan->binary->functions.count; i++)
		plan->functions[i].instructions = 0;
	arena_deinit(&store->transient);
	for (size_t i = 0; i < MAX_WORKERS; i++) {
		if (store->flow_workspaces[i])
			flow_workspace_deinit(store->flow_workspaces[i]);
		free(store->flow_workspaces[i]);
		store->flow_workspaces[i] = NULL;
		layout_workspace_destroy(store->layout_workspaces[i]);
		store->layout_workspaces[i] = NULL;
	}
}

void plan_report_progress(const struct plan *plan, const char *step, uint64_t done, uint64_t total)
{
	if (plan->progress && !parallel_worker())
		plan->progress(step, plan->binary->name, done, total);
}
