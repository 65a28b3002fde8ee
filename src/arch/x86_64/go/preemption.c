// Agent code: finds where among the probes Go's signal has preempted a goroutine.
#include "arch/x86_64/agent/areas.h"
#include "features/go/agent_arch.h"

enum preempted_place preemption_locate(const struct interruption *interruption)
{
	struct area_view area;
	uint64_t real_pc = interruption->real_pc;
	if (!gate_find_area(real_pc, false, &area))
		return PREEMPTED_PLAINLY;
	uint64_t offset = real_pc - area.start;
	if (offset < area.header->bodies_end)
		return offset == area.header->bare_return ? PREEMPTED_PLAINLY : PREEMPTED_IN_RETURN;
	if (interruption->real_sp != interruption->shown_sp)
		return PREEMPTED_UNRESUMABLE;

	uint64_t before = locate_in_stubs(&area, interruption->shown_pc, false);
	uint64_t after = locate_in_stubs(&area, interruption->shown_pc, true);
	// Between two probes there is no place to resume at.
	if (real_pc > before && real_pc < after)
		return PREEMPTED_UNRESUMABLE;
	return after != before && real_pc >= after ? PREEMPTED_PAST_ENTRY : PREEMPTED_PLAINLY;
}

void preemption_resume(struct probe_state *probe, bool past_entry)
{
	struct area_view area;
	uint64_t pc = *(const uint64_t *)probe->sp;
	uint64_t moved = gate_find_area(pc, true, &area) ? locate_in_stubs(&area, pc, past_entry) : pc;
	if (moved == pc)
		return;
	probe->sp += MACHINE_CALL_FRAME_SIZE;
	probe->resume = moved;
}
