#include "arch/x86_64/protocol/locate.h"

static void reload_spilled(const struct probe_state *probe, struct registers *registers)
{
	registers->rax = probe->rax;
	registers->rcx = probe->rcx;
	registers->rdx = probe->rdx;
}

enum gate_exit locate_leave_gate(const struct agent_header *agent, uint64_t agent_start,
				 const struct probe_state *probe, struct registers *registers)
{
	uint64_t offset = registers->pc - agent_start;
	bool entering = offset >= agent->gate && offset < agent->gate_masked;
	if (!entering && (offset < agent->gate_unmasked || offset >= agent->gate_end))
		return GATE_NOT_INSIDE;
	reload_spilled(probe, registers);
	if (offset >= agent->gate_spilled) {
		registers->rdi = probe->rdi;
		registers->rsi = probe->rsi;
		registers->r10 = probe->r10;
		registers->r11 = probe->r11;
	}
	registers->pc = probe->resume;
	return entering ? GATE_UNSERVED : GATE_SERVED;
}

uint64_t locate_through_patch(const struct area_view *area, uint64_t pc, const uint8_t *bytes)
{
	enum {
		JUMP_OPCODE = 0xe9
	};
	int32_t distance;
	if (bytes[0] != JUMP_OPCODE)
		return pc;
	__builtin_memcpy(&distance, bytes + 1, sizeof(distance));
	uint64_t destination = pc + JUMP_SIZE + (uint64_t)(int64_t)distance;
	return destination - area->start < area->size ? destination : pc;
}

static const struct run *runs_of(const struct area_view *area)
{
	return (const struct run *)((const uint8_t *)area->header + area->header->runs);
}

// The last run that starts at or before `offset`, or NULL.
static const struct run *find_run(const struct area_view *area, uint64_t offset, bool in_code)
{
	const struct run *runs = runs_of(area);
	uint32_t low = 0;
	for (uint32_t high = area->header->run_count; low < high;) {
		uint32_t middle = low + (high - low) / 2;
		if ((uint64_t)(in_code ? runs[middle].code_offset : runs[middle].stub_offset) <= offset)
			low = middle + 1;
		else
			high = middle;
	}
	return low ? &runs[low - 1] : NULL;
}

static uint32_t thunk_kind(const struct area_view *area, const struct run *run)
{
	return WORD_KIND(((const uint8_t *)area->header)[run->stub_offset + THUNK_SIZE - THUNK_WORD_BACK]);
}

static void undo_guard(const struct probe_state *probe, uint64_t depth, struct registers *registers)
{
	enum {
		LAHF_FLAGS = 0xd5,
		OVERFLOW_BIT = 11
	};
	if (depth >= GUARD_SPILLED)
		reload_spilled(probe, registers);
	if (depth >= GUARD_BEGUN)
		registers->flags = (registers->flags & ~(uint64_t)(LAHF_FLAGS | 1 << OVERFLOW_BIT)) |
				   (probe->guard_flags >> 8 & LAHF_FLAGS) | (probe->guard_flags & 1) << OVERFLOW_BIT;
}

static uint64_t distance_below_entry(const struct area_view *area, const struct run *run, uint64_t depth)
{
	int8_t shift = ((const int8_t *)area->header)[run->stub_offset + SHIFT_SIZE - 1];
	if (shift > 0)
		return (uint64_t)shift;
	return depth ? (uint64_t)-shift : 0;
}

static bool rides_on_call(const struct area_view *area, const struct run *run)
{
	if (run->kind == RUN_CALLED)
		return true;
	// The points at a leading call lie between two shifts, and all stand for the function's entry.
	for (const struct run *at = run; at >= runs_of(area) && at->code_offset == run->code_offset; at--)
		if (at->kind == RUN_SHIFT)
			return true;
	return false;
}

static struct place settle_in_stub(const struct area_view *area, const struct probe_state *probe,
				   struct registers *registers)
{
	struct place place = {registers->pc, registers->sp, .published = true};
	const struct run *run = find_run(area, registers->pc - area->start, false);
	if (!run)
		return place;
	uint64_t run_start = area->start + run->stub_offset, depth = registers->pc - run_start;
	uint64_t thunk_size = run->kind == RUN_COPY ? 0 : THUNK_SIZE;
	place.pc = area->code_start + run->code_offset;
	place.undoes_call = rides_on_call(area, run);
	if (run->kind == RUN_COUNT) {
		if (depth == COUNT_NO_PAGE || depth > COUNT_USUAL)
			registers->rcx = probe->rcx;
		if (depth >= COUNT_SPILLED)
			registers->rax = probe->rax;
		registers->pc = run_start + (depth == COUNT_SERVED || depth >= COUNT_STORED ? COUNT_SIZE : 0);
	} else if (run->kind == RUN_SHIFT) {
		place.sp += distance_below_entry(area, run, depth);
	} else if (run->kind == RUN_GUARD) {
		undo_guard(probe, depth, registers);
		registers->pc = run_start;
	} else if (run->kind == RUN_CAPTURE || run->kind == RUN_DISPATCH) {
		if (run->kind == RUN_DISPATCH && depth > SPILL_SIZE)
			registers->rcx = probe->rcx;
		if (depth)
			registers->rax = probe->rax;
		registers->pc = run_start;
	} else if (depth < thunk_size || (thunk_size && depth == thunk_size && thunk_kind(area, run) == WORD_SYSCALL)) {
		// A system call that has not happened yet goes through the agent again.
		registers->pc = run_start;
	} else if (run->kind != RUN_CALLED) {
		place.pc += depth - thunk_size;
	}
	if (run->kind == RUN_CALLED)
		place.sp += MACHINE_CALL_FRAME_SIZE;
	return place;
}

static struct place returning(const struct registers *registers, bool published)
{
	return (struct place){.sp = registers->sp + MACHINE_CALL_FRAME_SIZE, .returning = true, .published = published};
}

static struct place settle_in_body(const struct area_view *area, enum body body, const struct probe_state *probe,
				   struct registers *registers)
{
	const struct body_offsets *offsets = &area->header->bodies[body];
	uint64_t offset = registers->pc - area->start;
	bool committed = offset >= offsets->committed && offset < offsets->end;
	if (offset >= offsets->spilled)
		reload_spilled(probe, registers);
	else if (body == BODY_SILENT_RETURN && offset > offsets->start)
		registers->rcx = probe->rcx;
	if (body == BODY_RETURN || body == BODY_SILENT_RETURN) {
		registers->pc = area->start + (committed ? area->header->bare_return : offsets->start);
		return returning(registers, !committed);
	}
	registers->pc = area->start + (uint32_t)probe->site - (committed ? 0 : THUNK_JUMP_BACK);
	struct place place = settle_in_stub(area, probe, registers);
	place.published = !committed || body == BODY_TALLY;
	return place;
}

struct place locate_settle(const struct area_view *area, const struct probe_state *probe, enum gate_exit gate,
			   struct registers *registers)
{
	const struct stub_area_header *header = area->header;
	uint64_t offset = registers->pc - area->start;
	if (offset == header->bare_return) {
		if (gate == GATE_UNSERVED)
			registers->pc = area->start + header->bodies[BODY_RETURN].start;
		return returning(registers, true);
	}
	if (gate == GATE_UNSERVED)
		registers->pc -= THUNK_JUMP_BACK;
	for (enum body body = 0; offset < header->bodies_end && body < BODY_COUNT; body++)
		if (offset >= header->bodies[body].start && offset < header->bodies[body].limit)
			return settle_in_body(area, body, probe, registers);
	return settle_in_stub(area, probe, registers);
}

uint64_t locate_in_stubs(const struct area_view *area, uint64_t pc, bool entry_recorded)
{
	const struct run *run = find_run(area, pc - area->code_start, true);
	if (!run || run->kind == RUN_CALLED || run->kind == RUN_SHIFT)
		return pc;
	uint64_t distance = pc - area->code_start - run->code_offset;
	if (distance == 0) {
		// One instruction may have several runs: its probes, and then itself.
		while (run > runs_of(area) && run[-1].code_offset == run->code_offset)
			run--;
		const struct run *entry = run;
		while (entry->kind == RUN_CAPTURE && entry[1].code_offset == run->code_offset)
			entry++;
		if (entry_recorded && entry->kind == RUN_COUNT)
			return area->start + entry->stub_offset + COUNT_SIZE;
		bool skip = entry_recorded && entry->kind == RUN_PROBED &&
			    (thunk_kind(area, entry) == WORD_ENTER || thunk_kind(area, entry) == WORD_COUNT);
		while (!skip && entry[1].code_offset == run->code_offset &&
		       entry + 1 < runs_of(area) + area->header->run_count)
			entry++;
		if (!skip && entry_recorded && entry->kind == RUN_COPY)
			return area->start + entry->stub_offset;
		return area->start + (skip ? entry->stub_offset + THUNK_SIZE : run->stub_offset);
	}
	uint64_t offset = run->stub_offset + distance + (run->kind == RUN_PROBED ? THUNK_SIZE : 0);
	return offset + (run->continued ? 1 : JUMP_SIZE) <= run[1].stub_offset ? area->start + offset : pc;
}
