#include "control/tables.h"

#include "control/hooks.h"
#include "probes/names.h"
#include "probes/store.h"

static uint32_t function_at(const struct module_table *table, uint64_t address)
{
	return binary_function_at(table->binary, address);
}

static uint64_t address_of(const struct module_table *table, uint32_t index)
{
	return table->binary->functions.items[index].address;
}

static const char *symbol_of(const struct module_table *table, uint32_t index)
{
	uint32_t symbol = table->binary->functions.items[index].symbol;
	return symbol == NO_INDEX ? "" : table->binary->symbols.items[symbol].name;
}

static void names_of(const struct module_table *table, uint32_t index, string_vec *names)
{
	plan_function_names(table->plan, index, names);
}

static uint64_t trigger_ns_of(const struct module_table *table, uint32_t index)
{
	const struct function_extras *extras = plan_extras(table->plan, index);
	return extras ? extras->trigger_ns : 0;
}

static const struct module_lookups LOOKUPS = {
	.function_at = function_at,
	.address_of = address_of,
	.symbol_of = symbol_of,
	.names_of = names_of,
	.trigger_ns_of = trigger_ns_of,
};

struct module_table module_table_of(struct binary *binary, const struct plan *plan, uint32_t first_id)
{
	struct module_table table = {
		.lookups = &LOOKUPS,
		.path = binary->path,
		.name = binary->name,
		.build_id = binary->build_id,
		.first_id = first_id,
		.function_count = (uint32_t)binary->functions.count,
		.code_start = binary->code_start,
		.code_end = binary->code_end,
		.binary = binary,
		.plan = plan,
	};
	FEATURES_WITH(i, control, has_runtime)
		table.has_runtime |= FEATURES[i]->control->has_runtime(binary);
	return table;
}
