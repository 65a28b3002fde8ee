// Finds a function's instructions by following control flow, since code sections hold data too.
#include "arch/x86_64/decoder.h"
#include "arch/x86_64/dispatch.h"
#include "arch/x86_64/workspace.h"
#include "code/eh_frame.h"
#include "code/hooks.h"

enum {
	UNSEEN,
	START,
	INSIDE,
	DATA
};
enum {
	LOCK_PREFIX = 0xf0,
	INT3 = 0xcc,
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
	decoder->code->uses_thread_register |= extras->uses_gs && !speculative;
	if (!decoder->binary->fixed_address)
		return;
	bitmap_add(&decoder->landmarks->numbers, extras->constants[0]);
	bitmap_add(&decoder->landmarks->numbers, extras->constants[1]);
	if (extras->constants[0])
		restartable_check_address(decoder, extras->constants[0]);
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

// `je 1f; lock; 1: cmpxchg` branches into the middle of an instruction. Both stay as they are.
static bool skips_lock_prefix(const struct decoder *decoder, struct instruction *branch, uint64_t target_offset)
{
	uint32_t next = instruction_end(branch);
	if (branch->kind != KIND_BRANCH || target_offset != next + 1 || decoder->bytes[next] != LOCK_PREFIX)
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
			if (target < function->reach && !skips_lock_prefix(decoder, instruction, target))
				VEC_PUSH(&walk->pending, (uint32_t)target);
		}
		if (instruction->kind == KIND_JUMP_INDIRECT && !(instruction->traits & TRAIT_RELATIVE))
			VEC_PUSH(&walk->jumps, (uint32_t)(walk->found.count - 1));
		if (!instruction_falls_through(instruction))
			return;
		after_call = instruction_is_call(instruction) || decoder->bytes[offset] == INT3 ||
			     (after_call && instruction->kind == KIND_PADDING);
		offset += instruction->length;
	}
	if (offset == function->reach && !after_call)
		VEC_PUSH(&decoder->code->links,
			 (struct link){function->address + offset, offset, .kind = LINK_CONTINUE});
}

// Returns false, and marks nothing, unless the bytes are the function's and no instruction has them.
static bool mark_data(struct walk *walk, uint64_t offset, uint32_t size)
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
		if (!is_case || !mark_data(walk, at, dispatch.width))
			return;
		if (target > at)
			end = MIN(end, target);
		decoder->has_table = true;
		tables_add_case(decoder, function->address + target);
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

// With -fsanitize=function, clang begins a function with a jump over a mark and the offset of its type.
static void mark_type_signature(struct walk *walk)
{
	enum {
		SIZE = 6
	};
	static const uint8_t beginning[] = {0xeb, SIZE, 'v', '2'};
	const struct decoder *decoder = walk->decoder;
	if (decoder->function->size > sizeof(beginning) && !memcmp(decoder->bytes, beginning, sizeof(beginning)))
		mark_data(walk, 2, SIZE);
}

static void follow_all(struct walk *walk, struct split_check split)
{
	struct decoder *decoder = walk->decoder;
	AUTO_VEC address_vec pads = {0};
	if (!eh_frame_landing_pads(decoder->binary, decoder->function, &pads))
		decoder->code->problem = "has an unreadable exception table";
	uint32_t recovery = decoder->function->language_record
				    ? decoder->binary->language->resumption(decoder->binary, decoder->function)
				    : 0;
	if (recovery)
		VEC_PUSH(&pads, decoder->function->address + recovery);
	if (split.lone_return)
		VEC_PUSH(&pads, decoder->function->address + split.lone_return + 1);
	size_t first_handler = pads.count;
	restartable_add_handlers(decoder, &pads);
	VEC_EACH(pad, &pads) {
		bitmap_add(&decoder->landmarks->roots, *pad);
		if (*pad - decoder->function->address < decoder->function->reach)
			VEC_PUSH(&walk->pending, (uint32_t)(*pad - decoder->function->address));
	}
	VEC_PUSH(&walk->pending, 0);
	follow_pending(walk);
	mark_type_signature(walk);
	for (size_t i = first_handler; i < pads.count; i++) {
		unsigned size = restartable_signature_size(decoder->binary, pads.items[i]);
		mark_data(walk, pads.items[i] - size - decoder->function->address, size);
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
	const struct function *function = walk->decoder->function;
	uint32_t offset = function->size;
	VEC_EACH(instruction, &walk->found)
		offset = MAX(offset, instruction_end(instruction));
	size_t before = walk->found.count;
	for (uint32_t start = offset; offset < function->reach && offset - start < MAX_PADDING;) {
		struct instruction instruction;
		struct instruction_extras extras;
		bool is_padding = instruction_decode(walk->decoder->bytes + offset, function->reach - offset,
						     &instruction, &extras) &&
				  instruction.kind == KIND_PADDING;
		if (!is_padding && binary_is_between_sections(walk->decoder->binary, function->address + offset)) {
			instruction = (struct instruction){.length = 1, .kind = KIND_PADDING};
		} else if (!is_padding) {
			if ((function->address + offset) % 16)
				walk->found.count = before;
			return;
		}
		instruction.offset = offset;
		instruction.traits = TRAIT_SPECULATIVE;
		VEC_PUSH(&walk->found, instruction);
		offset += instruction.length;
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
			VEC_PUSH(&stretches, (struct stretch){*instruction, i, 0});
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
	for (uint32_t i = 0; i < decoder->code->instruction_count; i++) {
		const struct instruction *instruction = &decoder->code->instructions[i];
		if (!instruction->field || instruction->kind == KIND_PADDING)
			continue;
		uint64_t target = decoder_target(decoder, instruction);
		bool own = target - decoder->function->address < decoder->function->reach;
		bool may_be_data = decoder->code->irregular || decoder->function->opaque;
		bool doubtful = (instruction->traits & TRAIT_SPECULATIVE) && (may_be_data || own);
		if (instruction->traits & TRAIT_LEA)
			restartable_check_address(decoder, target);
		if (instruction->traits & TRAIT_RELATIVE)
			bitmap_add(instruction->traits & TRAIT_LEA ? &landmarks->pins : &landmarks->guards, target);
		else if (instruction->kind == KIND_CALL || (instruction_branches(instruction) && !own))
			bitmap_add(doubtful || links_jump_returns(decoder, instruction) ? &landmarks->pins
											: &landmarks->roots,
				   target);
	}
}

// An indirect jump in disguise: a call to the function's own code, with `pause` at the return address.
static bool is_retpoline(const struct decoder *decoder, const struct instruction *call)
{
	static const uint8_t pause[] = {0xf3, 0x90};
	uint32_t next = instruction_end(call);
	return call->kind == KIND_CALL &&
	       decoder_target(decoder, call) - decoder->function->address - 1 < decoder->function->size &&
	       next + sizeof(pause) <= decoder->function->reach && !memcmp(decoder->bytes + next, pause, sizeof(pause));
}

// Data can look like an indirect jump, so where the function may hold data only the certain ones count.
static bool has_indirect_jump(const struct decoder *decoder)
{
	bool doubtful_jump = false, may_hold_data = decoder->code->irregular;
	for (uint32_t i = 0; i < decoder->code->instruction_count; i++) {
		const struct instruction *instruction = &decoder->code->instructions[i];
		if (instruction->traits & TRAIT_RELATIVE)
			may_hold_data |= decoder_target(decoder, instruction) - decoder->function->address - 1 <
					 decoder->function->size;
		else if ((instruction->kind == KIND_JUMP_INDIRECT && !(instruction->traits & TRAIT_SPECULATIVE)) ||
			 is_retpoline(decoder, instruction))
			return true;
		else
			doubtful_jump |= instruction->kind == KIND_JUMP_INDIRECT;
	}
	return doubtful_jump && !may_hold_data;
}

static void mark_instructions(struct decoder *decoder, struct split_check split)
{
	if (split.lone_return)
		split_stack_mark(decoder, split);
	tables_read(decoder);
	hooks_mark(decoder);
	links_find(decoder);
	if (decoder->function->language_record)
		go_code_find_entry(decoder);
}

void code_decode(struct workspace *workspace, const struct binary *binary, uint32_t index, struct landmarks *landmarks,
		 struct code *code)
{
	const struct function *function = &binary->functions.items[index];
	workspace->seen.count = workspace->found.count = workspace->links.count = 0;
	VEC_EXTEND_TO(&workspace->seen, function->reach);
	*code = (struct code){.links = workspace->links};
	struct decoder decoder = {binary, function, binary_at(binary, function->address).at, landmarks, code};
	struct walk walk = {&decoder, workspace->seen.items, workspace->found, workspace->pending, workspace->jumps};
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
	// Text that follows a call that never returns is full of 'e', which is also the GS prefix.
	code->uses_thread_register &= !code->irregular;
	add_landmarks(&decoder);
	if (function->opaque)
		code->problem = "may be data";
	else
		mark_instructions(&decoder, split);
	workspace->links = code->links;
}

uint32_t code_extent(const struct code *code)
{
	return code->instruction_count ? instruction_end(&code->instructions[code->instruction_count - 1]) : 0;
}

bool code_covers(const struct code *code, uint64_t offset)
{
	return instruction_holding(code->instructions, code->instruction_count, offset) != NO_INDEX;
}

static void add_targets(const struct binary *binary, uint32_t index, const struct code *code,
			enum instruction_trait trait, address_vec *addresses)
{
	uint64_t address = binary->functions.items[index].address;
	const uint8_t *bytes = binary_at(binary, address).at;
	for (uint32_t i = 0; i < code->instruction_count; i++)
		if (code->instructions[i].traits & trait)
			VEC_PUSH(addresses, instruction_target(&code->instructions[i], bytes, address));
}

void code_addresses_taken(const struct binary *binary, uint32_t index, const struct code *code, address_vec *addresses)
{
	add_targets(binary, index, code, TRAIT_LEA, addresses);
}

void code_variables(const struct binary *binary, uint32_t index, const struct code *code, address_vec *addresses)
{
	add_targets(binary, index, code, TRAIT_RELATIVE, addresses);
}

void code_calls_and_constants(const struct binary *binary, uint32_t index, const struct code *code, address_vec *calls,
			      address_vec *constants)
{
	uint64_t address = binary->functions.items[index].address;
	const uint8_t *bytes = binary_at(binary, address).at;
	code_addresses_taken(binary, index, code, constants);
	for (const struct instruction *at = code->instructions; at < code->instructions + code->instruction_count;
	     at++) {
		struct instruction again;
		struct instruction_extras extras;
		if (at->kind == KIND_CALL)
			VEC_PUSH(calls, instruction_target(at, bytes, address));
		else if (instruction_decode(bytes + at->offset, at->length, &again, &extras) && extras.constants[0])
			VEC_PUSH(constants, extras.constants[0]);
	}
}
