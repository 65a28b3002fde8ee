#include "capture/dictionary.h"

#include "base/demangle.h"
#include "capture/hooks.h"
#include "code/positions.h"
#include <assert.h>

void dictionary_deinit(struct dictionary *dictionary)
{
	VEC_EACH(module, &dictionary->modules) {
		free((*module)->traits);
		free((*module)->numbers);
		free(*module);
	}
	VEC_FREE(&dictionary->modules);
	VEC_FREE(&dictionary->first_ids);
	VEC_FREE(&dictionary->functions);
	map_deinit(&dictionary->text_by_hash);
}

struct known_module *dictionary_module(struct dictionary *dictionary, const struct module_table *table)
{
	VEC_EACH(module, &dictionary->modules)
		if ((*module)->table == table)
			return *module;
	struct known_module *module = NEW(struct known_module);
	*module = (struct known_module){.table = table, .number = NO_INDEX};
	VEC_PUSH(&dictionary->modules, module);
	return module;
}

static int compare_first_ids(const void *a, const void *b)
{
	return COMPARE(((const struct first_id *)a)->id, ((const struct first_id *)b)->id);
}

static void write_module(struct dictionary *dictionary, struct known_module *module)
{
	const struct module_table *table = module->table;
	if (module->number != NO_INDEX)
		return;
	module->number = trace_write_module(dictionary->writer, table->path, table->build_id, table->has_runtime);
	if (table->function_count)
		VEC_PUSH(&dictionary->first_ids, (struct first_id){.id = table->first_id, .module = module});
	VEC_SORT(&dictionary->first_ids, compare_first_ids);
}

void dictionary_take_report(struct dictionary *dictionary, struct module_report *report)
{
	struct known_module *module = dictionary_module(dictionary, report->table);
	free(module->traits);
	module->traits = report->traits;
	report->traits = NULL;
	module->in_scope |= report->in_scope;

	if (report->in_scope || report->table->has_runtime)
		write_module(dictionary, module);
	VEC_EACH(skipped, &report->skipped)
		trace_write_skipped(dictionary->writer, module->number, skipped->address, skipped->symbol,
				    skipped->reason);
	if (report->selected != module->selected || report->traced != module->traced)
		trace_write_module_counts(dictionary->writer, module->number, report->selected, report->traced);
	module->selected = report->selected;
	module->traced = report->traced;
}

void dictionary_note_unpatched(struct dictionary *dictionary, struct known_module *module)
{
	if (module->ran_unpatched)
		return;
	module->ran_unpatched = true;
	write_module(dictionary, module);
	trace_write_unpatched_module(dictionary->writer, module->number);
}

uint32_t dictionary_add_function(struct dictionary *dictionary, struct known_module *module, uint32_t index,
				 unsigned flags, const string_vec *names)
{
	const struct module_table *table = module->table;
	write_module(dictionary, module);
	uint64_t address = table->lookups->address_of(table, index);
	uint32_t number = trace_write_function(dictionary->writer, module->number, address, flags, names);
	assert(number == dictionary->functions.count);
	VEC_PUSH(&dictionary->functions, (struct known_function){.module = module, .index = index});
	dictionary->outline->functions.count++;
	if (flags & FUNCTION_IS_ROOT)
		VEC_PUSH(&dictionary->outline->roots, number);
	if (dictionary->watcher)
		dictionary->watcher->introduce(dictionary->watcher, names->items[0], table->name);
	return number;
}

static uint32_t add_function(struct dictionary *dictionary, struct known_module *module, uint32_t index)
{
	const struct module_table *table = module->table;
	AUTO(strings_deinit) string_vec names = {0};
	table->lookups->names_of(table, index, &names);
	bool is_root = known_module_traits(module, index) & TRAIT_ROOT;
	bool is_traced = known_module_traits(module, index) & TRAIT_TRACED;
	unsigned flags = (is_root ? FUNCTION_IS_ROOT : 0) | (is_traced ? FUNCTION_IS_TRACED : FUNCTION_IS_UNTRACED);
	uint32_t number = dictionary_add_function(dictionary, module, index, flags, &names);
	FEATURES_WITH(i, capture, describe_function)
		FEATURES[i]->capture->describe_function(dictionary->sink, table, index, number);
	return number;
}

uint32_t dictionary_function_in(struct dictionary *dictionary, struct known_module *module, uint32_t index)
{
	assert(index < module->table->function_count);
	if (!module->numbers)
		module->numbers = NEW_ARRAY(uint32_t, module->table->function_count);
	if (!module->numbers[index])
		module->numbers[index] = add_function(dictionary, module, index) + 1;
	return module->numbers[index] - 1;
}

uint32_t dictionary_function(struct dictionary *dictionary, uint32_t id)
{
	size_t before = COUNT_UP_TO(dictionary->first_ids.items, dictionary->first_ids.count, id, id);
	if (!before)
		return NO_INDEX;
	struct known_module *module = dictionary->first_ids.items[before - 1].module;
	uint32_t index = id - module->table->first_id;
	return index < module->table->function_count ? dictionary_function_in(dictionary, module, index) : NO_INDEX;
}

char *dictionary_function_name(const struct dictionary *dictionary, uint32_t number)
{
	const struct known_function *function = &dictionary->functions.items[number];
	const struct module_table *table = function->module->table;
	AUTO(strings_deinit) string_vec names = {0};
	table->lookups->names_of(table, function->index, &names);
	return demangle_name(names.items[0]);
}

// Unpacking the C library's debug file alone can take more than a short run's whole budget.
static struct module_files files_of(const struct dictionary *dictionary, const struct known_module *module)
{
	const struct binary *binary = module->table->binary;
	bool is_budgeted = dictionary->outline->start.features & RECORDED_BUDGET;
	bool is_slow = binary && !module->in_scope && positions_are_packed(binary);
	bool is_wanted = binary && !(is_slow && is_budgeted);
	return (struct module_files){.binary = is_wanted ? binary : NULL, .debug_fd = -1, .only_beginnings = is_slow};
}

module_files_vec dictionary_list_files(const struct dictionary *dictionary)
{
	module_files_vec files = {0};
	VEC_EACH(module, &dictionary->modules) {
		if ((*module)->number == NO_INDEX)
			continue;
		while (files.count <= (*module)->number)
			VEC_PUSH(&files, (struct module_files){.debug_fd = -1});
		files.items[(*module)->number] = files_of(dictionary, *module);
	}
	return files;
}

uint32_t dictionary_find_text(const struct dictionary *dictionary, const char *text)
{
	return map_get(&dictionary->text_by_hash, hash_string(text));
}

uint32_t dictionary_text(struct dictionary *dictionary, const char *text)
{
	uint32_t number = dictionary_find_text(dictionary, text);
	if (number != NO_INDEX)
		return number;
	number = trace_write_text(dictionary->writer, text);
	map_put(&dictionary->text_by_hash, hash_string(text), number);
	return number;
}
