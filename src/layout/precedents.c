#include "layout/precedents.h"

#include <string.h>

#include "base/map.h"

static bool is_simple(const struct survey *survey, const struct code *code, struct probe_request request)
{
	bool is_small = survey->function->reach <= 64 && survey->count && survey->count <= PRECEDENT_INSTRUCTIONS;
	bool is_plain = !code->links.count && !code->problem && !code->has_hooks;
	return is_small && is_plain && !request.points && !request.loader && !request.generous;
}

static uint32_t detail_of(const struct instruction *instruction, const uint8_t *bytes)
{
	if (instruction_branches(instruction))
		return (uint32_t)instruction_target(instruction, bytes, 0);
	return instruction->kind == KIND_PADDING ? bytes[instruction->offset] : 0;
}

struct precedent *precedent_find(struct precedents *precedents, const struct survey *survey, const struct code *code,
				 const struct landmarks *landmarks, struct probe_request request,
				 struct situation *situation)
{
	if (!is_simple(survey, code, request))
		return NULL;
	const struct function *function = survey->function;
	*situation = (struct situation){
		.size = function->size,
		.reach = function->reach,
		.entry = code->entry,
		.has_indirect_jump = code->has_indirect_jump,
		.irregular = code->irregular,
		.wants_entry = (uint8_t)(request.entry + request.quick_count * 2),
		.cold = request.cold,
		.exits = request.exits,
		.hooks = request.hooks,
		.count = (uint16_t)survey->count,
	};
	const struct bitmap *bitmaps[] = {&landmarks->roots, &landmarks->cases, &landmarks->pins, &landmarks->numbers,
					  &landmarks->guards};
	uint64_t hash = 0;
	for (size_t i = 0; i < ARRAY_SIZE(bitmaps); i++) {
		situation->landmarks[i] = bitmap_bits(bitmaps[i], function->address, function->reach);
		hash += situation->landmarks[i];
	}
	for (uint32_t i = 0; i < survey->count; i++) {
		const struct instruction *instruction = &survey->instructions[i];
		if (instruction_is_call(instruction) || instruction->kind == KIND_JUMP_INDIRECT)
			return NULL;
		situation->instructions[i] = *instruction;
		situation->details[i] = detail_of(instruction, survey->bytes);
		hash = (hash + instruction->length + 16 * situation->details[i]) * 0x9e3779b1;
	}
	// Two places for each hash, so that two common functions cannot keep displacing each other.
	struct precedent *pair = &precedents->items[hash_u64(hash) % (PRECEDENT_COUNT / 2) * 2];
	for (size_t i = 0; i < 2; i++)
		if (!memcmp(&pair[i].situation, situation, sizeof(*situation)))
			return &pair[i];
	precedents->turn ^= 1;
	struct precedent *replaced = &pair[precedents->turn];
	replaced->situation.count = 0;
	return replaced;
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
	*precedent = (struct precedent){.situation = *situation,
					.layout = *layout,
					.spare = bitmap_bits(&spare->free, address, situation->reach)};
	precedent->layout.moves = precedent->moves;
	for (uint32_t i = 0; i < layout->move_count; i++)
		precedent->moves[i] = layout->moves[i];
}
