#include "capture/unfiled.h"

#include "capture/sink.h"

// A program can make new ones for ever.
enum {
	MOST_FUNCTIONS = 1 << 20,
	MOST_FUNCTIONS_IN_FLIGHT = 1 << 16,
};

struct unfiled_module {
	struct module_table table; // which counts no functions, since none has an id
	string_vec names;
};

static const char *symbol_of(const struct module_table *table, uint32_t index)
{
	return ((const struct unfiled_module *)table)->names.items[index];
}

static void names_of(const struct module_table *table, uint32_t index, string_vec *names)
{
	VEC_PUSH(names, must_strdup(symbol_of(table, index)));
}

static uint32_t function_at(const struct module_table *table, uint64_t address)
{
	(void)table, (void)address;
	return NO_INDEX;
}

static uint64_t nothing_of(const struct module_table *table, uint32_t index)
{
	(void)table, (void)index;
	return 0;
}

static const struct module_lookups LOOKUPS = {
	.function_at = function_at,
	.address_of = nothing_of,
	.symbol_of = symbol_of,
	.names_of = names_of,
	.trigger_ns_of = nothing_of,
};

static struct unfiled_module *obtain_module(struct unfiled *unfiled, const char *name)
{
	VEC_EACH(module, &unfiled->modules)
		if (!strcmp((*module)->table.name, name))
			return *module;
	struct unfiled_module *module = NEW(struct unfiled_module);
	module->table = (struct module_table){.lookups = &LOOKUPS, .path = name, .name = name, .build_id = ""};
	VEC_PUSH(&unfiled->modules, module);
	return module;
}

uint32_t unfiled_number(struct sink *sink, const struct unfiled_function *function)
{
	struct unfiled *unfiled = &sink->unfiled;
	uint64_t key = hash_mix(hash_string(function->name), hash_string(function->file ? function->file : ""));
	key = hash_mix(hash_mix(key, function->line), function->flags);
	uint32_t number = map_get(&unfiled->number_by_key, key);
	if (number != NO_INDEX)
		return number;
	if (unfiled->number_by_key.count >=
	    (sink->flight || sink->watcher ? MOST_FUNCTIONS_IN_FLIGHT : MOST_FUNCTIONS)) {
		sink_notice(sink, "the program makes too many functions as it runs, so the newer ones have no names");
		return NO_INDEX;
	}
	struct unfiled_module *module = obtain_module(unfiled, function->module);
	VEC_PUSH(&module->names, must_strdup(function->name));
	number = dictionary_add_function(&sink->dictionary, dictionary_module(&sink->dictionary, &module->table),
					 (uint32_t)module->names.count - 1, function->flags | FUNCTION_IS_UNTRACED,
					 &(string_vec){.items = &VEC_LAST(&module->names), .count = 1});
	if (function->file)
		trace_write_source(sink->writer, number, function->file, function->line);
	map_put(&unfiled->number_by_key, key, number);
	return number;
}

void unfiled_deinit(struct unfiled *unfiled)
{
	VEC_EACH(module, &unfiled->modules) {
		strings_deinit(&(*module)->names);
		free(*module);
	}
	VEC_FREE(&unfiled->modules);
	map_deinit(&unfiled->number_by_key);
}
