// Its probes write their own events.
#include "features/agent_table.h"

void inlined_plug_into_agent(struct agent_hooks *hooks)
{
	(void)hooks;
}
