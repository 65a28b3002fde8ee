// The table of features, as the agent has it.
#include "features/agent_table.h"

static struct agent_hooks table[MAX_FEATURES];
static _Atomic bool is_filled;

const struct agent_hooks *agent_features(void)
{
	// Threads that get here together all write the same. Acquire: pairs with the store below.
	if (atomic_load_explicit(&is_filled, memory_order_acquire))
		return table;
#define PLUG_IN(ID, name) name##_plug_into_agent(&table[FEATURE_##ID]);
	FEATURE_TABLE(PLUG_IN)
	atomic_store_explicit(&is_filled, true, memory_order_release);
	return table;
}
