#include "layout/pages.h"

struct paging {
	const struct layout *layout;
	const uint8_t *bytes;
	uint64_t address; // the function's
	unsigned order;
};

// The page with the first offset must be restored no later than that with the second.
static void require(struct paging *paging, int64_t first, int64_t second)
{
	uint64_t first_page = (paging->address + (uint64_t)first) / MACHINE_PAGE_SIZE;
	uint64_t second_page = (paging->address + (uint64_t)second) / MACHINE_PAGE_SIZE;
	if (first_page != second_page)
		paging->order &= first_page < second_page ? PAGES_UPWARDS : PAGES_DOWNWARDS;
}

static void require_one_page(struct paging *paging, int64_t offset, int64_t size)
{
	require(paging, offset, offset + size - 1);
	require(paging, offset + size - 1, offset);
}

// An original instruction at `from` leads to `to`, which may be in the middle of a window.
static void add_arrival(struct paging *paging, int64_t from, uint64_t to)
{
	const struct layout *layout = paging->layout;
	size_t before = COUNT_UP_TO(layout->moves, layout->move_count, instruction.offset, to);
	const struct move *move = before ? &layout->moves[before - 1] : NULL;
	if (move && move->instruction.offset == to && move->detour == DETOUR_NONE)
		require(paging, (int64_t)to, from);
}

static void add_patches(struct paging *paging, const struct move *move)
{
	const struct instruction *instruction = &move->instruction;
	int64_t size = instruction->length;
	if (move->detour == DETOUR_NEAR || move->detour == DETOUR_SHORT)
		size = move->detour == DETOUR_NEAR ? MACHINE_JUMP_SIZE : MACHINE_SHORT_JUMP_SIZE;
	require_one_page(paging, instruction->offset, size);
	bool is_short_branch = move->detour == DETOUR_BRANCH && instruction_is_short_branch(instruction);
	if (move->detour != DETOUR_SHORT && !is_short_branch)
		return;
	int64_t landing = instruction->offset + size + move->hop;
	require_one_page(paging, landing, MACHINE_JUMP_SIZE);
	require(paging, instruction->offset, landing);
}

static void add_dispatch(struct paging *paging, const struct move *jump)
{
	const struct layout *layout = paging->layout;
	for (const struct move *move = layout->moves; move < layout->moves + layout->move_count; move++)
		if (move->dispatched)
			require(paging, move->instruction.offset, jump->instruction.offset);
}

static void add_move(struct paging *paging, const struct move *move)
{
	const struct instruction *instruction = &move->instruction;
	require_one_page(paging, instruction->offset, instruction->length);
	if (move->detour != DETOUR_NONE)
		add_patches(paging, move);
	if (instruction_falls_through(instruction) || instruction->kind == KIND_BRANCH)
		add_arrival(paging, instruction->offset, instruction_end(instruction));
	if (instruction->kind == KIND_BRANCH || instruction->kind == KIND_JUMP)
		add_arrival(paging, instruction->offset, instruction_target(instruction, paging->bytes, 0));
	if (instruction->kind == KIND_JUMP_INDIRECT)
		add_dispatch(paging, move);
}

enum page_order layout_page_order(const struct layout *layout, const struct binary *binary, uint32_t function)
{
	uint64_t address = binary->functions.items[function].address;
	struct paging paging = {
		.layout = layout,
		.bytes = binary_at(binary, address).at,
		.address = address,
		.order = PAGES_IN_ANY_ORDER,
	};
	for (uint32_t i = 0; i < layout->move_count; i++)
		add_move(&paging, &layout->moves[i]);
	return paging.order;
}
