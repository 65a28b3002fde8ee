// Sampling needs nothing inside the program.
#include "features/agent_table.h"

void samples_plug_into_agent(struct agent_hooks *hooks)
{
	(void)hooks;
}
