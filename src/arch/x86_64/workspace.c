#include "arch/x86_64/workspace.h"

#include "base/map.h"

_Static_assert(sizeof(struct instruction) == INSTRUCTION_SIZE && sizeof(struct move) == MOVE_SIZE,
	       "plans store them by these sizes");

struct workspace *workspace_create(void)
{
	return NEW(struct workspace);
}

void workspace_destroy(struct workspace *workspace)
{
	if (!workspace)
		return;
	VEC_FREE(&workspace->seen);
	VEC_FREE(&workspace->free);
	VEC_FREE(&workspace->found);
	VEC_FREE(&workspace->sorted);
	VEC_FREE(&workspace->pending);
	VEC_FREE(&workspace->jumps);
	VEC_FREE(&workspace->links);
	VEC_FREE(&workspace->spots);
	VEC_FREE(&workspace->moves);
	free(workspace);
}

struct precedent *precedent_find(struct workspace *workspace, const struct survey *survey, const struct code *code,
				 const struct landmarks *landmarks, struct probe_request request,
				 struct situation *situation)
{
	const struct function *function = survey->function;
	if (function->reach > 64 || !survey->count || survey->count > PRECEDENT_INSTRUCTIONS || code->links.count ||
	    code->problem || code->has_hooks || request.points || request.loader || request.generous)
		return NULL;
	*situation = (struct situation){{0},
					function->size,
					function->reach,
					code->entry,
					code->has_indirect_jump,
					code->irregular,
					(uint8_t)(request.entry + request.quick_count * 2),
					request.cold,
					request.exits,
					request.hooks,
					(uint16_t)survey->count};
	const struct bitmap *bitmaps[] = {&landmarks->roots, &landmarks->cases, &landmarks->pins, &landmarks->numbers,
					  &landmarks->guards};
	uint64_t hash = 0;
	for (size_t i = 0; i < ARRAY_SIZE(bitmaps); i++)
		hash += situation->landmarks[i] = bitmap_bits(bitmaps[i], function->address, function->reach);
	for (uint32_t i = 0; i < survey->count; i++) {
		const struct instruction *instruction = &survey->instructions[i];
		if (instruction_is_call(instruction) || instruction->kind == KIND_JUMP_INDIRECT)
			return NULL;
		situation->instructions[i] = *instruction;
		situation->details[i] = instruction_branches(instruction)
						? (uint32_t)instruction_target(instruction, survey->bytes, 0)
					: instruction->kind == KIND_PADDING ? survey->bytes[instruction->offset]
									    : 0;
		hash = (hash + instruction->length + 16 * situation->details[i]) * 0x9e3779b1;
	}
	// Two places for each hash, so that two common functions cannot keep displacing each other.
	struct precedent *pair = &workspace->precedents[hash_u64(hash) % (PRECEDENT_COUNT / 2) * 2];
	for (size_t i = 0; i < 2; i++)
		if (!memcmp(&pair[i].situation, situation, sizeof(*situation)))
			return &pair[i];
	pair += ++workspace->turn % 2;
	pair->situation.count = 0;
	return pair;
}

bool precedent_follow(struct precedent *precedent, const struct situation *situation, uint64_t address,
		      struct spare_bytes *spare, struct layout *layout)
{
	if (!precedent->situation.count)
		return false;
	*layout = precedent->layout;
	bitmap_set_bits(&spare->free, address, situation->reach, precedent->spare);
	return true;
}

void precedent_set(struct precedent *precedent, const struct situation *situation, uint64_t address,
		   const struct spare_bytes *spare, const struct layout *layout)
{
	*precedent =
		(struct precedent){*situation, *layout, .spare = bitmap_bits(&spare->free, address, situation->reach)};
	precedent->layout.moves = precedent->moves;
	for (uint32_t i = 0; i < layout->move_count; i++)
		precedent->moves[i] = layout->moves[i];
}
