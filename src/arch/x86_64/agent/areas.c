#include "arch/x86_64/agent/areas.h"

#include "agent/arch.h"
#include "agent/system.h"

bool gate_find_area(uint64_t address, bool in_code, struct area_view *view)
{
	const struct stub_area_entry *entry = agent_find_area(address, in_code);
	if (!entry)
		return false;
	*view = (struct area_view){
		.header = (const struct stub_area_header *)entry->start,
		.start = entry->start,
		.size = entry->size,
		.code_start = entry->code_start,
		.code_size = entry->code_size,
	};
	return true;
}

uint64_t gate_original_pc(const struct probe_state *probe)
{
	struct area_view area;
	if (!gate_find_area(probe->resume, false, &area))
		return 0;
	struct registers registers = {.pc = probe->resume, .sp = probe->sp};
	return locate_settle(&area, probe, GATE_SERVED, &registers).pc;
}
