// Writes a layout's stubs, runs and patches. Measuring is the same work with nowhere to write.
#include "arch/x86_64/layout/emitter.h"
#include "arch/x86_64/layout/templates.h"
#include "arch/x86_64/probe_state.h"

_Static_assert(JUMP_SIZE == MACHINE_JUMP_SIZE && SHORT_JUMP_SIZE == MACHINE_SHORT_JUMP_SIZE,
	       "layouts leave this much room");

static const struct stub_area_header *template_for(enum probe_style style)
{
	if (style & PROBES_GATED)
		return style & PROBES_FENCED ? &gated_fenced_template : &gated_template;
	return style & PROBES_FENCED ? &fenced_template : &plain_template;
}

static void emit_entry_thunk(struct emitter *emitter, enum body body, uint8_t sp_adjust)
{
	struct probe_role role = emitter->role;
	if (role.mode == PROBE_TIMES)
		emit_thunk(emitter, role.root ? BODY_ROOT : body, WORD(WORD_ENTER, role.id), sp_adjust);
	else
		emit_thunk(emitter, role.mode == PROBE_COUNTS ? BODY_TALLY : BODY_NONE, count_word(role.id), sp_adjust);
}

static bool is_moved(const struct move *move)
{
	return move->detour < DETOUR_BRANCH;
}

static bool returns(const struct move *move)
{
	return move->site == SITE_RETURN || move->site == SITE_SILENT_RETURN;
}

static bool is_plain_return(const struct move *move)
{
	bool is_return = move->instruction.kind == KIND_RETURN && !instruction_pops_arguments(&move->instruction);
	return returns(move) && is_return && !move->entry && !move->pointed;
}

static uint64_t return_address(const struct emitter *emitter, const struct move *move)
{
	if (emitter->role.silent_exits)
		return emitter_body_address(emitter, BODY_SILENT_RETURN);
	if (emitter->role.mode != PROBE_TIMES)
		return emitter->writer->address + emitter->header->bare_return;
	return emitter_body_address(emitter, move->site == SITE_RETURN ? BODY_RETURN : BODY_SILENT_RETURN);
}

// A return's stub is one jump and a count's begins with one, so whatever leads there goes straight to its target.
static uint64_t stub_address(const struct emitter *emitter, const struct move *move)
{
	if (is_plain_return(move))
		return return_address(emitter, move);
	bool only_counts = move->entry == ENTRY_COUNT && emitter->layout->entry_size == COUNT_SIZE;
	return emitter->out.address + move->stub_offset + (only_counts ? COUNT_USUAL : 0);
}

// Where one of the function's own branches should go. It skips the entry probe: a loop is not a call.
static uint64_t branch_destination(const struct emitter *emitter, const struct instruction *branch)
{
	uint64_t offset = instruction_target(branch, emitter->bytes, 0);
	const struct layout *layout = emitter->layout;
	size_t before = COUNT_UP_TO(layout->moves, layout->move_count, instruction.offset, offset);
	const struct move *move = &layout->moves[before ? before - 1 : 0];
	// The entry probe may come after an endbr64.
	bool to_endbr = offset == 0 && move->entry && move->instruction.offset > emitter->code->entry;
	if (!is_moved(move) || (move->instruction.offset != offset && !to_endbr))
		return emitter->function_address + offset;
	return move->entry ? emitter->out.address + move->stub_offset + layout->entry_size
			   : stub_address(emitter, move);
}

static void emit_copy(struct emitter *emitter, const struct instruction *instruction)
{
	uint32_t start = emitter->out.size;
	assemble_bytes(&emitter->out, emitter->bytes + instruction->offset, instruction->length);
	if (instruction->traits & TRAIT_RELATIVE)
		assemble_retarget(&emitter->out, start + instruction->field,
				  instruction_target(instruction, emitter->bytes, emitter->function_address));
}

// The custom point that stands in for the function's own probe with this kind of word, or NULL.
static const struct point *find_replacement(const struct emitter *emitter, uint32_t kind)
{
	if (emitter->layout->points)
		VEC_EACH(point, emitter->layout->points)
			if (point->custom_ops && WORD_KIND(point->word) == kind)
				return point;
	return NULL;
}

// Comes before a tail call's probe. Returns a jump that is to land after that, or 0.
static uint32_t emit_tail_guard(struct emitter *emitter, uint32_t offset)
{
	const struct point *custom = find_replacement(emitter, WORD_EXIT);
	return custom ? custom->custom_ops->emit_exit_guard(emitter, custom, offset, false, false) : 0;
}

// Comes before a return, and says whether it has recorded that.
static bool emit_custom_return(struct emitter *emitter, const struct move *move)
{
	const struct point *custom = move->pointed ? find_replacement(emitter, WORD_EXIT) : NULL;
	if (!custom)
		return false;
	uint32_t offset = move->instruction.offset;
	custom->custom_ops->emit_exit_guard(emitter, custom, offset, move->site == SITE_SILENT_RETURN, true);
	return custom->custom_ops->emit_exit(emitter, custom, offset);
}

// Records a return that pops arguments, which cannot end in a body's own.
static void emit_popping_exit(struct emitter *emitter, const struct move *move)
{
	const struct point *custom = move->pointed ? find_replacement(emitter, WORD_EXIT) : NULL;
	uint32_t offset = move->instruction.offset;
	bool is_silent = move->site == SITE_SILENT_RETURN;
	uint32_t rejected = custom ? custom->custom_ops->emit_exit_guard(emitter, custom, offset, is_silent, false) : 0;
	if (!custom || !custom->custom_ops->emit_exit(emitter, custom, offset)) {
		// A silent exit writes its event regardless, and readers pass over one that ends no call.
		emit_run(emitter, RUN_PROBED, offset);
		bool writes = emitter->role.mode == PROBE_TIMES || emitter->role.silent_exits;
		emit_thunk(emitter, writes ? BODY_EVENT : BODY_NONE, WORD_EXIT, 0);
	}
	assemble_land(&emitter->out, rejected);
}

static void emit_tail_thunk(struct emitter *emitter, const struct instruction *jump)
{
	bool followed = false;
	VEC_EACH(link, &emitter->code->links)
		followed |= link->offset == jump->offset && link->probe == LINK_FOLLOWED;
	enum body body = followed ? BODY_TAIL : BODY_EVENT;
	if (emitter->role.mode != PROBE_TIMES)
		body = BODY_NONE;
	uint32_t rejected = emit_tail_guard(emitter, jump->offset);
	emit_run(emitter, RUN_PROBED, jump->offset);
	emit_thunk(emitter, body, followed ? WORD_TAIL : WORD_TAIL_BLIND, 0);
	assemble_land(&emitter->out, rejected);
}

static void emit_conditional_tail(struct emitter *emitter, const struct instruction *branch)
{
	emit_run(emitter, RUN_COPY, branch->offset);
	uint32_t untaken = assemble_branch_ahead(&emitter->out,
						 branch_condition(emitter->bytes + branch->offset, branch->field) ^ 1);
	emit_tail_thunk(emitter, branch);
	assemble_jump(&emitter->out, branch_destination(emitter, branch));
	assemble_land(&emitter->out, untaken);
	emitter->run_end = NO_INDEX;
}

static void emit_switch_thunk(struct emitter *emitter, const struct instruction *instruction)
{
	bool is_return = instruction->kind == KIND_RETURN;
	// A return that lands an exception is recorded as a jump, with the stack pointer that it leaves.
	bool lands = is_return && (instruction->traits & TRAIT_MAY_LEAVE);
	bool saves = instruction->traits & TRAIT_STRONG;
	unsigned details = (is_return && !lands ? SWITCH_RETURNS : 0) | (saves ? SWITCH_SAVES : 0);
	if (instruction->traits & TRAIT_SP_LOAD)
		details = SWITCH_BEGINS;
	if (lands)
		assemble_load_stack_address(&emitter->out, MACHINE_CALL_FRAME_SIZE);
	else
		assemble_load_register(&emitter->out, MACHINE_DWARF_SP);
	emit_thunk(emitter, saves ? BODY_SUSPEND : BODY_SWITCH, WORD(WORD_SWITCH, details), 0);
}

// For a change of stacks, or an indirect tail call: the event holds where it leads.
static void emit_capture(struct emitter *emitter, const struct move *move)
{
	const struct instruction *instruction = &move->instruction;
	uint32_t rejected = move->site == SITE_SWITCH ? 0 : emit_tail_guard(emitter, instruction->offset);
	emit_run(emitter, RUN_CAPTURE, instruction->offset);
	assemble_spill(&emitter->out, REGISTER_RAX, PROBE_RAX);
	if (move->site == SITE_SWITCH) {
		emit_switch_thunk(emitter, instruction);
	} else {
		enum body body = emitter->role.mode == PROBE_TIMES ? BODY_VALUE : BODY_RELOAD;
		assemble_load_destination(&emitter->out, instruction, emitter->bytes, emitter->function_address);
		emit_thunk(emitter, body, WORD_TAIL_INDIRECT, 0);
	}
	assemble_land(&emitter->out, rejected);
	emitter->run_end = NO_INDEX;
}

// Compares the jump's destination with each case that has lost its place, and leaves the flags alone.
static void emit_dispatch(struct emitter *emitter, const struct instruction *jump)
{
	const struct layout *layout = emitter->layout;
	bool begun = false;
	for (const struct move *move = layout->moves; move < layout->moves + layout->move_count; move++) {
		if (!move->dispatched)
			continue;
		if (!begun) {
			emit_run(emitter, RUN_DISPATCH, jump->offset);
			assemble_spill(&emitter->out, REGISTER_RAX, PROBE_RAX);
			assemble_spill(&emitter->out, REGISTER_RCX, PROBE_RCX);
			assemble_load_destination(&emitter->out, jump, emitter->bytes, emitter->function_address);
			begun = true;
		}
		assemble_skip_unless_rax_is(&emitter->out, emitter->function_address + move->instruction.offset,
					    2 * SPILL_SIZE + JUMP_SIZE);
		assemble_reload_both(&emitter->out);
		assemble_jump(&emitter->out, stub_address(emitter, move));
	}
	if (begun) {
		assemble_reload_both(&emitter->out);
		emitter->run_end = NO_INDEX;
	}
}

static void emit_point(struct emitter *emitter, const struct point *point, uint32_t offset)
{
	if (point->custom_ops) {
		if (!point_replaces_probe(point))
			point->custom_ops->emit(emitter, point, point->word, offset);
		return;
	}
	emit_run(emitter, RUN_CAPTURE, offset);
	emit_values(&emitter->out, point->values, point->value_count);
	enum body body = point->value_count == 1 ? BODY_SINGLE : BODY_POINT;
	if (point->in_agent) {
		assemble_reload(&emitter->out, REGISTER_RAX, PROBE_RAX);
		body = BODY_SERVICE;
	}
	emit_thunk(emitter, body, point->word, point->value_count * SLOT_SIZE);
	emitter->run_end = NO_INDEX;
}

static void emit_points(struct emitter *emitter, const struct move *move, bool after)
{
	const struct instruction *instruction = &move->instruction;
	if (move->pointed)
		VEC_EACH(point, emitter->layout->points)
			if (point_is_at(point, instruction) && !point_is_guard(point) && !point_is_barrier(point) &&
			    (point->place == POINT_AFTER_OFFSET) == after)
				emit_point(emitter, point, after ? instruction_end(instruction) : instruction->offset);
}

static bool has_point(const struct emitter *emitter, const struct move *move,
		      bool (*is_wanted)(const struct point *point))
{
	if (move->pointed)
		VEC_EACH(point, emitter->layout->points)
			if (is_wanted(point) && point_is_at(point, &move->instruction))
				return true;
	return false;
}

static bool is_guarded(const struct emitter *emitter, const struct move *move)
{
	return has_point(emitter, move, point_is_guard);
}

// A thread that a signal sends back to the system call goes through this thunk again.
static void emit_before_syscall(struct emitter *emitter, const struct move *move)
{
	enum body body = BODY_SYSCALL;
	if (is_guarded(emitter, move))
		body = move->site == SITE_SYSCALL ? BODY_GUARDED_SYSCALL : BODY_GUARD;
	emit_run(emitter, RUN_PROBED, move->instruction.offset);
	emit_thunk(emitter, body, WORD_SYSCALL, 0);
}

// It is one instruction, so a thread is never within it.
static void emit_flag(struct emitter *emitter, uint32_t offset, uint32_t flag, bool value)
{
	emit_run(emitter, RUN_COPY, offset);
	assemble_store_thread_word(&emitter->out, flag, value);
	emitter->run_end = NO_INDEX;
}

static void emit_after_syscall(struct emitter *emitter, const struct move *move)
{
	uint32_t end = instruction_end(&move->instruction);
	if (has_point(emitter, move, point_is_barrier)) {
		emit_run(emitter, RUN_PROBED, end);
		emit_thunk(emitter, BODY_BARRIER, WORD_BARRIER, 0);
		emitter->run_end = NO_INDEX;
	}
	if (is_guarded(emitter, move))
		emit_flag(emitter, end, PROBE_IN_SYSCALL, false);
}

// Jumps are most of its cost, so the usual way comes last and runs into the function's own instructions.
static void emit_count(struct emitter *emitter, uint32_t offset)
{
	struct assembler *out = &emitter->out;
	uint32_t word = count_word(emitter->role.id);
	emit_run(emitter, RUN_COUNT, offset);
	assemble_short_jump(out, COUNT_USUAL - COUNT_NO_PAGE);
	assemble_reload(out, REGISTER_RCX, PROBE_RCX);
	emit_entry_thunk(emitter, BODY_EVENT, 0);
	assemble_short_jump(out, COUNT_SIZE - COUNT_USUAL);
	assemble_spill(out, REGISTER_RCX, PROBE_RCX);
	assemble_reload(out, REGISTER_RCX, PROBE_COUNTER_PAGES + 8 * COUNT_PAGE(word));
	assemble_skip_if_rcx_is_zero(out, COUNT_NO_PAGE - COUNT_TESTED);
	assemble_spill(out, REGISTER_RAX, PROBE_RAX);
	assemble_increment_through_rcx(out, COUNT_OFFSET(word));
	assemble_reload_both(&emitter->out);
	emitter->run_end = NO_INDEX;
}

static void emit_entry(struct emitter *emitter, const struct move *move, uint32_t offset)
{
	if (emitter->layout->points)
		VEC_EACH(point, emitter->layout->points)
			if (point->place == POINT_AT_ENTRY)
				emit_point(emitter, point, offset);
	const struct point *custom = move->entry == ENTRY_TRACE ? find_replacement(emitter, WORD_ENTER) : NULL;
	if (custom) {
		custom->custom_ops->emit(emitter, custom, WORD(WORD_ENTER, emitter->role.id), offset);
	} else if (move->entry == ENTRY_COUNT) {
		emit_count(emitter, offset);
	} else if (move->entry != ENTRY_POINTS) {
		emit_run(emitter, RUN_PROBED, offset);
		if (move->entry == ENTRY_LOADER)
			emit_thunk(emitter, BODY_SERVICE, WORD_LOADER, 0);
		else
			emit_entry_thunk(emitter, BODY_EVENT, 0);
	}
}

static void emit_probes(struct emitter *emitter, const struct move *move)
{
	uint32_t offset = move->instruction.offset;
	if (move->entry) {
		uint32_t start = emitter->out.size;
		emit_entry(emitter, move, offset);
		emitter->entry_size = emitter->out.size - start;
	}
	emit_points(emitter, move, false);
	if (has_point(emitter, move, point_is_barrier))
		emit_flag(emitter, offset, PROBE_AT_REST, true);
	if (move->instruction.kind == KIND_JUMP_INDIRECT)
		emit_dispatch(emitter, &move->instruction);
	if (move->site == SITE_SYSCALL || is_guarded(emitter, move)) {
		emit_before_syscall(emitter, move);
	} else if (move->site == SITE_TAIL && move->instruction.kind != KIND_BRANCH) {
		emit_tail_thunk(emitter, &move->instruction);
	} else if (move->site == SITE_TAIL_INDIRECT || move->site == SITE_SWITCH) {
		emit_capture(emitter, move);
	}
}

// Returns whether the return's own jump must still record it.
static bool emit_before_return(struct emitter *emitter, const struct move *move)
{
	if (!instruction_pops_arguments(&move->instruction))
		return !emit_custom_return(emitter, move);
	emit_popping_exit(emitter, move);
	return false;
}

static uint64_t destination_of(const struct emitter *emitter, const struct move *move)
{
	return returns(move) ? return_address(emitter, move) : branch_destination(emitter, &move->instruction);
}

static void emit_instruction(struct emitter *emitter, const struct move *move)
{
	struct assembler *out = &emitter->out;
	const struct instruction *instruction = &move->instruction;
	if (move->site == SITE_TAIL && instruction->kind == KIND_BRANCH) {
		emit_conditional_tail(emitter, instruction);
		return;
	}
	bool jumps_to_probe = instruction->kind == KIND_RETURN && returns(move) && emit_before_return(emitter, move);
	if (emitter->run_end != instruction->offset)
		emit_run(emitter, RUN_COPY, instruction->offset);
	uint32_t start = out->size;
	if (instruction->kind == KIND_JUMP || jumps_to_probe) {
		assemble_jump(out, destination_of(emitter, move));
	} else if (instruction->kind == KIND_BRANCH) {
		uint8_t condition = branch_condition(emitter->bytes + instruction->offset, instruction->field);
		assemble_branch(out, condition, destination_of(emitter, move));
	} else {
		emit_copy(emitter, instruction);
	}
	uint32_t size = out->size - start;
	// locate_in_stubs() counts on a run's last instruction being as long as a jump.
	if (!instruction_falls_through(instruction) && size < JUMP_SIZE)
		assemble_traps(out, JUMP_SIZE - size);
	bool in_step = instruction_falls_through(instruction) && size == instruction->length;
	emitter->run_end = in_step ? instruction_end(instruction) : NO_INDEX;
}

static bool has_entry_points(const struct layout *layout)
{
	for (size_t i = 0; layout->points && i < layout->points->count; i++)
		if (layout->points->items[i].place == POINT_AT_ENTRY)
			return true;
	return false;
}

// Only the stack pointer has changed since the entry. Meanwhile, what has been pushed is safe in the red zone.
static void emit_entry_in_retrospect(struct emitter *emitter, const struct move *move)
{
	uint32_t entry = emitter->code->entry;
	int8_t distance = (int8_t)move->sp_adjust;
	emit_run(emitter, RUN_SHIFT, entry);
	assemble_shift_stack(&emitter->out, distance);
	emit_entry(emitter, move, entry);
	emit_run(emitter, RUN_SHIFT, entry);
	assemble_shift_stack(&emitter->out, (int8_t)-distance);
}

static void emit_leading_call(struct emitter *emitter, const struct move *move)
{
	const struct instruction *call = &move->instruction;
	if (has_entry_points(emitter->layout)) {
		emit_entry_in_retrospect(emitter, move);
	} else {
		emit_run(emitter, RUN_CALLED, call->offset);
		emit_entry_thunk(emitter, BODY_CALLED, move->sp_adjust);
	}
	if (call->kind == KIND_CALL)
		assemble_jump(&emitter->out, instruction_target(call, emitter->bytes, emitter->function_address));
	else
		assemble_call_as_jump(&emitter->out, call, emitter->bytes, emitter->function_address);
	emitter->run_end = NO_INDEX;
}

static void emit_move(struct emitter *emitter, uint32_t index)
{
	const struct move *move = &emitter->layout->moves[index];
	if (move->detour == DETOUR_CALL)
		emit_leading_call(emitter, move);
	if (!is_moved(move))
		return;
	emit_probes(emitter, move);
	emit_instruction(emitter, move);
	emit_points(emitter, move, true);
	emit_after_syscall(emitter, move);
	uint32_t next = instruction_end(&move->instruction);
	bool next_moved =
		index + 1 < emitter->layout->move_count && move[1].instruction.offset == next && is_moved(&move[1]);
	if (!instruction_falls_through(&move->instruction) || next_moved)
		return;
	if (emitter->run_end != next)
		emit_run(emitter, RUN_COPY, next);
	assemble_jump(&emitter->out, emitter->function_address + next);
	emitter->run_end = NO_INDEX;
}

static struct emitter emitter_for(const struct binary *binary, uint32_t function, const struct code *code,
				  const struct layout *layout)
{
	uint64_t address = binary->functions.items[function].address;
	return (struct emitter){.code = code,
				.layout = layout,
				.bytes = binary_at(binary, address).at,
				.function_address = address,
				.run_end = NO_INDEX};
}

void layout_measure(struct layout *layout, const struct binary *binary, uint32_t function, const struct code *code)
{
	struct emitter emitter = emitter_for(binary, function, code, layout);
	for (uint32_t i = 0; i < layout->move_count; i++) {
		layout->moves[i].stub_offset = emitter.out.size;
		emit_move(&emitter, i);
	}
	layout->stub_size = emitter.out.size;
	layout->run_count = emitter.run_count;
	layout->entry_size = emitter.entry_size;
}

static struct assembler begin_patch(struct stub_writer *writer, uint64_t address)
{
	VEC_PUSH(&writer->patches, (struct patch){.address = address});
	return (struct assembler){.bytes = VEC_LAST(&writer->patches).bytes, .address = address};
}

static void end_patch(struct stub_writer *writer, const struct assembler *patch)
{
	VEC_LAST(&writer->patches).size = (uint8_t)patch->size;
}

static void emit_patch(const struct emitter *emitter, const struct move *move)
{
	const struct instruction *instruction = &move->instruction;
	uint64_t address = emitter->function_address + instruction->offset;
	uint64_t destination =
		move->detour == DETOUR_BRANCH ? branch_destination(emitter, instruction) : stub_address(emitter, move);
	bool hops = move->detour == DETOUR_SHORT ||
		    (move->detour == DETOUR_BRANCH && instruction_is_short_branch(instruction));
	if (hops) {
		uint64_t origin = address + (move->detour == DETOUR_SHORT ? SHORT_JUMP_SIZE : instruction->length);
		struct assembler landing = begin_patch(emitter->writer, origin + (uint64_t)move->hop);
		assemble_jump(&landing, destination);
		end_patch(emitter->writer, &landing);
	}
	struct assembler patch = begin_patch(emitter->writer, address);
	if (move->detour == DETOUR_NEAR) {
		assemble_jump(&patch, destination);
	} else if (move->detour == DETOUR_SHORT) {
		assemble_short_jump(&patch, move->hop);
	} else if (move->detour == DETOUR_CALL) {
		assemble_call(&patch, instruction->length, destination);
	} else if (hops) {
		assemble_bytes(&patch, emitter->bytes + instruction->offset, instruction->field);
		assemble_bytes(&patch, &move->hop, 1);
	} else {
		assemble_bytes(&patch, emitter->bytes + instruction->offset, instruction->length);
		assemble_retarget(&patch, instruction->field, destination);
	}
	end_patch(emitter->writer, &patch);
}

_Static_assert(sizeof(struct run) == RUN_SIZE, "images place runs by this size");

struct stub_area_shape stub_area_measure(enum probe_style style, uint64_t stub_size, uint64_t run_count)
{
	uint64_t stubs = template_for(style)->bodies_end, runs = align_up(stubs + stub_size, RUN_SIZE);
	return (struct stub_area_shape){.stubs = stubs, .runs = runs, .end = runs + (run_count + 1) * RUN_SIZE};
}

void stub_area_write_ends(enum probe_style style, uint64_t stub_size, uint64_t run_count, byte_vec *head,
			  byte_vec *tail)
{
	struct stub_area_shape shape = stub_area_measure(style, stub_size, run_count);
	bytes_append(head, template_for(style), shape.stubs);
	struct stub_area_header *header = (struct stub_area_header *)head->items;
	header->runs = (uint32_t)shape.runs;
	header->run_count = (uint32_t)run_count;
	bytes_append(tail, &(struct run){.stub_offset = (shape.stubs + stub_size) & RUN_OFFSET_MASK}, RUN_SIZE);
}

void stub_writer_begin(struct stub_writer *writer, const struct binary *binary, enum probe_style style,
		       uint64_t address, uint32_t offset)
{
	writer->binary = binary;
	writer->style = style;
	writer->address = address;
	writer->offset = offset;
	writer->stubs.count = writer->runs.count = writer->patches.count = 0;
}

void stub_writer_add(struct stub_writer *writer, uint32_t function, struct probe_role role, const struct code *code,
		     const struct layout *layout)
{
	struct emitter emitter = emitter_for(writer->binary, function, code, layout);
	VEC_RESERVE(&writer->stubs, writer->stubs.count + layout->stub_size);
	VEC_RESERVE(&writer->runs, writer->runs.count + (size_t)layout->run_count * RUN_SIZE);
	emitter.start = writer->offset + (uint32_t)writer->stubs.count;
	emitter.out = (struct assembler){.bytes = writer->stubs.items + writer->stubs.count,
					 .address = writer->address + emitter.start};
	emitter.runs = (struct run *)(writer->runs.items + writer->runs.count);
	emitter.header = template_for(writer->style);
	emitter.writer = writer;
	emitter.role = role;
	for (uint32_t i = 0; i < layout->move_count; i++) {
		emit_move(&emitter, i);
		if (layout->moves[i].detour)
			emit_patch(&emitter, &layout->moves[i]);
	}
	writer->stubs.count += layout->stub_size;
	writer->runs.count += (size_t)layout->run_count * RUN_SIZE;
}

void stub_writer_map(const struct stub_writer *writer, byte_vec *out)
{
	uint32_t runs = (uint32_t)align_up(sizeof(struct stub_area_header), RUN_SIZE);
	struct stub_area_header header = {.runs = runs, .run_count = (uint32_t)(writer->runs.count / RUN_SIZE)};
	struct run end = {.stub_offset = (writer->offset + writer->stubs.count) & RUN_OFFSET_MASK};
	bytes_append(out, &header, sizeof(header));
	bytes_append(out, &(uint64_t){0}, runs - sizeof(header));
	bytes_append(out, writer->runs.items, writer->runs.count);
	bytes_append(out, &end, sizeof(end));
}

void stub_writer_deinit(struct stub_writer *writer)
{
	VEC_FREE(&writer->stubs);
	VEC_FREE(&writer->runs);
	VEC_FREE(&writer->patches);
}
