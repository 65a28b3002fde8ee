// Each feature has an agent.c, which is built into the agent and defines one of these.
#pragma once

#include "agent/hooks.h"
#include "features/table.h"

// It must assign each hook, since an initialiser may become data with pointers in it.
#define DECLARE_PLUG(ID, name) void name##_plug_into_agent(struct agent_hooks *hooks);
FEATURE_TABLE(DECLARE_PLUG)
#undef DECLARE_PLUG
