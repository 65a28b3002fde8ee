// Agent code: Go's asynchronous preemption. Its signal handler makes the interrupted code call asyncPreempt, so the
// address that it was shown ends up on the goroutine's stack, where the collector needs it to be the original one.
// A probe on asyncPreempt's return then sends the goroutine to wherever that instruction has moved.
#include "agent/agent.h"
#include "arch/x86_64/gate.h"

bool gate_allow_preemption(struct agent_thread *thread, const struct interruption *interruption)
{
	struct area_view area;
	uint64_t real_pc = interruption->real_pc, shown_pc = interruption->shown_pc;
	bool in_stubs = gate_find_area(real_pc, false, &area), past_entry = false;
	if (in_stubs && real_pc - area.start < area.header->bodies_end) {
		// It was shown as having returned, so now it has.
		if (real_pc - area.start != area.header->bare_return)
			events_write(thread, WORD_EXIT, (uint32_t)interruption->real_sp, NULL);
	} else if (in_stubs) {
		if (interruption->real_sp != interruption->shown_sp)
			return false;
		uint64_t before = locate_in_stubs(&area, shown_pc, false),
			 after = locate_in_stubs(&area, shown_pc, true);
		past_entry = after != before && real_pc >= after;
		// Between two probes there is no place to resume at.
		if (real_pc > before && real_pc < after)
			return false;
	}
	return go_note_preemption(thread, (uint32_t)interruption->real_sp, past_entry);
}

void gate_resume_preempted(struct agent_thread *thread)
{
	struct probe_state *probe = &thread->probe;
	struct area_view area;
	uint64_t pc = *(const uint64_t *)probe->sp;
	bool past_entry = go_was_past_entry();
	uint64_t moved = gate_find_area(pc, true, &area) ? locate_in_stubs(&area, pc, past_entry) : pc;
	if (moved == pc)
		return;
	probe->sp += MACHINE_CALL_FRAME_SIZE;
	probe->resume = moved;
}
