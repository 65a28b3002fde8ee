#include "control/memory.h"

#include "code/cached.h"

static bool is_worth_keeping(const struct module *module)
{
	return module->binary->cache && cached_is_large(module->binary);
}

static struct cache_key key_of(const struct budget_memory *memory, const struct module *module)
{
	struct cache_key key = module->binary->key;
	cache_key_add(&key, "demotions", sizeof("demotions"));
	cache_key_add(&key, memory->command, strlen(memory->command) + 1);
	cache_key_add(&key, &memory->percent, sizeof(memory->percent));
	cache_key_add(&key, &memory->may_count, sizeof(memory->may_count));
	cache_key_add(&key, &memory->spares_outermost, sizeof(memory->spares_outermost));
	cache_key_add(&key, &module->traced_count, sizeof(module->traced_count));
	return key;
}

static struct cache_part guess_modes(const struct module *module)
{
	uint32_t count = module->table.function_count;
	uint8_t *modes = NEW_ARRAY(uint8_t, count);
	for (uint32_t i = 0; i < count; i++)
		if (module->plan->functions[i].is_tiny)
			modes[i] = PROBE_COUNTS;
	return (struct cache_part){modes, count};
}

void memory_recall(const struct budget_memory *memory, struct module *module, probe_change_vec *changes)
{
	if (!cached_is_large(module->binary) || module->wanted_modes)
		return;
	struct cache_part part;
	if (!is_worth_keeping(module) || !cache_read(module->binary->cache, key_of(memory, module), &part, 1)) {
		if (!memory->may_count || memory->has_chosen_functions)
			return;
		part = guess_modes(module);
	}
	AUTO_FREE uint8_t *modes = part.bytes;
	module->wanted_modes = NEW_ARRAY(uint8_t, module->table.function_count);
	for (uint32_t i = 0; i < MIN(part.size, module->table.function_count); i++) {
		// The options that choose functions may be others by now.
		if (modes[i] == PROBE_TIMES || !catalog_may_demote(module, i))
			continue;
		bool is_counted = modes[i] == PROBE_COUNTS;
		module->wanted_modes[i] = is_counted ? PROBE_COUNTS : PROBE_OFF;
		struct probe_change change = {
			.id = module->table.first_id + i,
			.to = is_counted ? DEMOTED_TO_COUNTED : DEMOTED_TO_UNPATCHED,
		};
		VEC_PUSH(changes, change);
	}
}

// Each demotion takes a record in every later trace, which is not worth it for a function that did not run.
static void forget_uncalled(struct catalog *catalog, const struct ledger *ledger)
{
	for (uint32_t i = 0; i < ledger->accounts.count; i++) {
		const struct function_account *account = &ledger->accounts.items[i];
		if (account->demoted == DEMOTED_TO_COUNTED && !account->patched_calls)
			catalog_want(catalog, ledger_id(ledger, i), PROBE_TIMES);
	}
}

void memory_keep(const struct budget_memory *memory, struct catalog *catalog, const struct ledger *ledger)
{
	forget_uncalled(catalog, ledger);
	VEC_EACH(entry, &catalog->modules) {
		const struct module *module = *entry;
		struct cache_part part = {module->wanted_modes, module->table.function_count};
		if (is_worth_keeping(module) && module->wanted_modes)
			cache_write(module->binary->cache, key_of(memory, module), &part, 1);
	}
}
