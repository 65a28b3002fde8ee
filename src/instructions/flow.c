#include "instructions/flow.h"

#include "code/eh_frame.h"
#include "code/hooks.h"
#include "instructions/links.h"
#include "instructions/read.h"
#include "instructions/restartable.h"
#include "instructions/stack_check.h"

// What a byte of the function has turned out to be.
enum {
	UNSEEN,
	START,
	INSIDE,
	DATA
};
enum {
	MAX_PADDING = 256
};

struct walk {
	struct decoder *decoder;
	uint8_t *seen; // for each byte
	instruction_vec found;
	index_vec pending;
	index_vec jumps; // the indirect ones in `found` whose tables have yet to be looked for
};

static void note_extras(struct decoder *decoder, const struct instruction_extras *extras, bool speculative)
{
	decoder->code->uses_thread_register |= extras->uses_thread_register && !speculative;
	if (!decoder->binary->fixed_address)
		return;
	bitmap_add(&decoder->landmarks->numbers, extras->immediate);
	bitmap_add(&decoder->landmarks->numbers, extras->displacement);
	if (extras->immediate)
		restartable_check_address(decoder, extras->immediate);
}

// Returns NULL if the bytes are no instruction, or overlap one.
static struct instruction *add_instruction(struct walk *walk, uint32_t offset, uint8_t traits)
{
	struct decoder *decoder = walk->decoder;
	struct instruction instruction;
	struct instruction_extras extras;
	if (walk->seen[offset] ||
	    !instruction_decode(decoder->bytes + offset, decoder->function->reach - offset, &instruction, &extras))
		return NULL;
	for (unsigned i = 1; i < instruction.length; i++)
		if (walk->seen[offset + i])
			return NULL;
	memset(walk->seen + offset, INSIDE, instruction.length);
	walk->seen[offset] = START;
	instruction.offset = offset;
	instruction.traits |= traits;
	note_extras(decoder, &extras, traits & TRAIT_SPECULATIVE);
	VEC_PUSH(&walk->found, instruction);
	return &VEC_LAST(&walk->found);
}

// If the branch skips a prefix, both it and the prefix stay as they are.
static bool keep_with_prefix(const struct decoder *decoder, struct instruction *branch, uint64_t target_offset)
{
	uint32_t next = instruction_end(branch);
	if (target_offset - next >= MACHINE_JUMP_SIZE || !instruction_skips_prefix(decoder, branch, target_offset))
		return false;
	branch->kind = KIND_FIXED;
	bitmap_add(&decoder->landmarks->guards, decoder->function->address + next);
	return true;
}

static void follow(struct walk *walk, uint32_t offset)
{
	struct decoder *decoder = walk->decoder;
	const struct function *function = decoder->function;
	bool after_call = false;
	while (offset < function->reach && walk->seen[offset] != START) {
		// A call at the very end does not return.
		if (after_call && function->size && offset == function->size)
			return;
		struct instruction *instruction = add_instruction(walk, offset, 0);
		if (!instruction) {
			decoder->code->irregular = true;
			if (!after_call)
				decoder->code->problem = "has bytes that do not decode as instructions";
			return;
		}
		if (instruction_branches(instruction)) {
			uint64_t target = decoder_target(decoder, instruction) - function->address;
			if (target < function->reach && !keep_with_prefix(decoder, instruction, target))
				VEC_PUSH(&walk->pending, (uint32_t)target);
		}
		if (instruction->kind == KIND_JUMP_INDIRECT && !(instruction->traits & TRAIT_RELATIVE))
			VEC_PUSH(&walk->jumps, (uint32_t)(walk->found.count - 1));
		if (!instruction_falls_through(instruction))
			return;
		bool may_not_return =
			instruction_is_call(instruction) || machine_is_breakpoint(decoder->bytes + offset);
		after_call = may_not_return || (after_call && instruction->kind == KIND_PADDING);
		offset += instruction->length;
	}
	if (offset == function->reach && !after_call)
		VEC_PUSH(&decoder->code->links,
			 (struct link){.target = function->address + offset, .offset = offset, .kind = LINK_CONTINUE});
}

// Returns false, and changes nothing, unless the bytes are the function's and no instruction has them.
static bool claim_data(struct walk *walk, uint64_t offset, uint32_t size)
{
	uint32_t limit = walk->decoder->function->size;
	if (offset >= limit || size > limit - offset)
		return false;
	for (uint32_t i = 0; i < size; i++)
		if (walk->seen[offset + i])
			return false;
	memset(walk->seen + offset, DATA, size);
	return true;
}

// Assembly may keep a jump table among its instructions. It ends at the first case after it, or where it makes no
// more sense.
static void read_inline_table(struct walk *walk, const struct instruction *jump)
{
	struct decoder *decoder = walk->decoder;
	const struct function *function = decoder->function;
	struct dispatch dispatch;
	if (!dispatch_find(decoder, walk->found.items, jump, &dispatch))
		return;
	struct cursor entries = binary_at(decoder->binary, dispatch.table);
	uint64_t start = dispatch.table - function->address, end = function->size;
	for (uint64_t at = start; at < end && dispatch.width <= end - at; at += dispatch.width) {
		uint64_t target = dispatch_next(&dispatch, &entries) - function->address;
		bool in_table = target >= start && target < at + dispatch.width;
		bool is_case = target < function->size && !in_table && walk->seen[target] <= START;
		if (!is_case || !claim_data(walk, at, dispatch.width))
			return;
		if (target > at)
			end = MIN(end, target);
		decoder->has_table = true;
		links_add_case(decoder, function->address + target);
		VEC_PUSH(&walk->pending, (uint32_t)target);
	}
}

static void follow_pending(struct walk *walk)
{
	while (walk->pending.count || walk->jumps.count) {
		if (walk->pending.count)
			follow(walk, VEC_POP(&walk->pending));
		else
			read_inline_table(walk, &walk->found.items[VEC_POP(&walk->jumps)]);
	}
}

// Appends the places other than its start at which control arrives from outside.
static void find_landing_pads(struct decoder *decoder, struct split_check split, address_vec *pads)
{
	const struct binary *binary = decoder->binary;
	const struct function *function = decoder->function;
	if (!eh_frame_landing_pads(binary, function, pads))
		decoder->code->problem = "has an unreadable exception table";
	uint32_t resumption = function->language_record ? binary->language->resumption(binary, function) : 0;
	if (resumption)
		VEC_PUSH(pads, function->address + resumption);
	if (split.lone_return)
		VEC_PUSH(pads, function->address + split.lone_return + 1);
}

static void follow_all(struct walk *walk, struct split_check split)
{
	struct decoder *decoder = walk->decoder;
	const struct function *function = decoder->function;
	AUTO_VEC address_vec pads = {0};
	find_landing_pads(decoder, split, &pads);
	size_t first_handler = pads.count;
	restartable_add_handlers(decoder, &pads);
	VEC_EACH(pad, &pads) {
		bitmap_add(&decoder->landmarks->roots, *pad);
		if (*pad - function->address < function->reach)
			VEC_PUSH(&walk->pending, (uint32_t)(*pad - function->address));
	}
	VEC_PUSH(&walk->pending, 0);
	follow_pending(walk);

	uint32_t type_offset;
	uint32_t type_size = signature_of_type(decoder, &type_offset);
	if (type_size)
		claim_data(walk, type_offset, type_size);
	for (size_t i = first_handler; i < pads.count; i++) {
		unsigned size = signature_of_abort_handler(decoder->binary, pads.items[i]);
		claim_data(walk, pads.items[i] - size - function->address, size);
	}
}

// What is left of the function may be the cases of a jump table, blocks that only its cold part reaches, or data.
// Nothing found here is patched unless a root turns out to lead to it.
static void speculate(struct walk *walk)
{
	for (uint32_t offset = 0; offset < walk->decoder->function->size;) {
		if (walk->seen[offset]) {
			offset++;
			continue;
		}
		struct instruction *instruction = add_instruction(walk, offset, TRAIT_SPECULATIVE);
		if (instruction) {
			offset += instruction->length;
			continue;
		}
		walk->decoder->code->irregular = true;
		offset++;
		// Uncharted code may go on after any data, and what it refers to must be known.
		while (!walk->decoder->function->opaque && offset < walk->decoder->function->size &&
		       !walk->seen[offset])
			offset++;
	}
}

// Bytes after the function are padding only if they are filler all the way to an aligned address.
static void add_padding(struct walk *walk)
{
	const struct decoder *decoder = walk->decoder;
	const struct function *function = decoder->function;
	uint32_t offset = function->size;
	VEC_EACH(instruction, &walk->found)
		offset = MAX(offset, instruction_end(instruction));
	size_t before = walk->found.count;
	for (uint32_t start = offset; offset < function->reach && offset - start < MAX_PADDING;) {
		uint64_t address = function->address + offset;
		struct instruction filler;
		bool decodes = instruction_decode_at(decoder->bytes, offset, function->reach, &filler);
		bool is_padding = decodes && filler.kind == KIND_PADDING;
		if (!is_padding && binary_is_between_sections(decoder->binary, address)) {
			filler = (struct instruction){
				.offset = offset, .length = MACHINE_INSTRUCTION_ALIGNMENT, .kind = KIND_PADDING};
		} else if (!is_padding) {
			if (address % MACHINE_FUNCTION_ALIGNMENT)
				walk->found.count = before;
			return;
		}
		filler.traits = TRAIT_SPECULATIVE;
		VEC_PUSH(&walk->found, filler);
		offset += filler.length;
	}
}

static int compare_instructions(const void *a, const void *b)
{
	return COMPARE(((const struct instruction *)a)->offset, ((const struct instruction *)b)->offset);
}

// Instructions arrive in stretches that are each in order, so moving stretches is enough.
static struct instruction *put_in_order(const struct walk *walk, instruction_vec *sorted)
{
	struct stretch {
		struct instruction first;
		uint32_t index, count;
	};
	size_t in_order = 1;
	while (in_order < walk->found.count &&
	       walk->found.items[in_order].offset > walk->found.items[in_order - 1].offset)
		in_order++;
	if (in_order >= walk->found.count)
		return walk->found.items;
	AUTO_VEC VEC(struct stretch) stretches = {0};
	for (uint32_t i = 0; i < walk->found.count; i++) {
		const struct instruction *instruction = &walk->found.items[i];
		if (i == 0 || instruction->offset != instruction_end(instruction - 1))
			VEC_PUSH(&stretches, (struct stretch){.first = *instruction, .index = i});
		VEC_LAST(&stretches).count++;
	}
	VEC_SORT(&stretches, compare_instructions);
	VEC_RESERVE(sorted, walk->found.count);
	struct instruction *at = sorted->items;
	VEC_EACH(stretch, &stretches)
		at = mempcpy(at, &walk->found.items[stretch->index], stretch->count * sizeof(*at));
	return sorted->items;
}

static void add_landmarks(struct decoder *decoder)
{
	struct landmarks *landmarks = decoder->landmarks;
	bool may_be_data = decoder->code->irregular || decoder->function->opaque;
	for (uint32_t i = 0; i < decoder->code->instruction_count; i++) {
		const struct instruction *instruction = &decoder->code->instructions[i];
		if (!instruction->field || instruction->kind == KIND_PADDING)
			continue;
		uint64_t target = decoder_target(decoder, instruction);
		bool own = target - decoder->function->address < decoder->function->reach;
		if (instruction->traits & TRAIT_TAKES_ADDRESS) {
			restartable_check_address(decoder, target);
			bitmap_add(&landmarks->pins, target);
		} else if (instruction->traits & TRAIT_RELATIVE) {
			bitmap_add(&landmarks->guards, target);
		} else if (instruction->kind == KIND_CALL || (instruction_branches(instruction) && !own)) {
			bool doubtful = (instruction->traits & TRAIT_SPECULATIVE) && (may_be_data || own);
			bool only_pins = doubtful || links_jump_returns(decoder, instruction);
			bitmap_add(only_pins ? &landmarks->pins : &landmarks->roots, target);
		}
	}
}

// Data can look like an indirect jump, so where the function may hold data only the certain ones count.
static bool has_indirect_jump(const struct decoder *decoder)
{
	bool doubtful_jump = false;
	bool may_hold_data = decoder->code->irregular;
	for (uint32_t i = 0; i < decoder->code->instruction_count; i++) {
		const struct instruction *instruction = &decoder->code->instructions[i];
		if (instruction->traits & TRAIT_RELATIVE) {
			may_hold_data |= decoder_is_inside(decoder, decoder_target(decoder, instruction));
		} else if (instruction->kind == KIND_JUMP_INDIRECT) {
			if (!(instruction->traits & TRAIT_SPECULATIVE))
				return true;
			doubtful_jump = true;
		} else if (instruction->kind == KIND_CALL && instruction_is_retpoline(decoder, instruction)) {
			return true;
		}
	}
	return doubtful_jump && !may_hold_data;
}

static void add_traits(struct decoder *decoder, struct split_check split)
{
	if (split.lone_return)
		split_stack_set_entry(decoder, split);
	tables_read(decoder);
	hooks_find(decoder);
	links_find(decoder);
	if (decoder->function->language_record)
		stack_check_set_entry(decoder);
}

void code_decode(struct flow_workspace *workspace, const struct binary *binary, uint32_t index,
		 struct landmarks *landmarks, struct code *code)
{
	const struct function *function = &binary->functions.items[index];
	workspace->seen.count = workspace->found.count = workspace->links.count = 0;
	VEC_EXTEND_TO(&workspace->seen, function->reach);
	*code = (struct code){.links = workspace->links};
	struct decoder decoder = {
		.binary = binary,
		.function = function,
		.bytes = binary_at(binary, function->address).at,
		.landmarks = landmarks,
		.code = code,
	};
	struct walk walk = {
		.decoder = &decoder,
		.seen = workspace->seen.items,
		.found = workspace->found,
		.pending = workspace->pending,
		.jumps = workspace->jumps,
	};
	struct split_check split = split_stack_find(&decoder);
	if (!function->opaque)
		follow_all(&walk, split);
	speculate(&walk);
	add_padding(&walk);
	code->instructions = put_in_order(&walk, &workspace->sorted);
	code->instruction_count = (uint32_t)walk.found.count;
	workspace->found = walk.found;
	workspace->pending = walk.pending;
	workspace->jumps = walk.jumps;

	code->has_indirect_jump = has_indirect_jump(&decoder);
	// Text that follows a call that never returns can look as if it did.
	code->uses_thread_register &= !code->irregular;
	add_landmarks(&decoder);
	if (function->opaque)
		code->problem = "may be data";
	else
		add_traits(&decoder, split);
	workspace->links = code->links;
}

void flow_workspace_deinit(struct flow_workspace *workspace)
{
	VEC_FREE(&workspace->seen);
	VEC_FREE(&workspace->found);
	VEC_FREE(&workspace->sorted);
	VEC_FREE(&workspace->pending);
	VEC_FREE(&workspace->jumps);
	VEC_FREE(&workspace->links);
	*workspace = (struct flow_workspace){0};
}
