// Other features record all that this one needs.
#include "features/agent_table.h"

void watch_plug_into_agent(struct agent_hooks *hooks)
{
	(void)hooks;
}
