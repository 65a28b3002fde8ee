// Numbers the modules, functions and texts that events refer to, and writes their records.
#pragma once

#include "base/map.h"
#include "capture/module_table.h"
#include "capture/watcher.h"
#include "naming/naming.h"
#include "trace/writer.h"

struct known_module {
	const struct module_table *table;
	uint8_t *traits;   // for each function, as of the latest report; or NULL before the first
	uint32_t number;   // the trace's, or NO_INDEX until it has a record
	uint32_t *numbers; // for each function, the trace's number plus one, or 0
	uint64_t selected, traced;
	bool in_scope, ran_unpatched;
};

static inline uint8_t known_module_traits(const struct known_module *module, uint32_t index)
{
	return module->traits ? module->traits[index] : 0;
}

struct known_function {
	const struct known_module *module;
	uint32_t index;
};

struct first_id {
	uint32_t id;
	struct known_module *module;
};

struct dictionary {
	struct sink *sink; // for features
	struct trace_writer *writer;
	struct trace *outline;
	struct watcher *watcher; // or NULL
	VEC(struct known_module *) modules;
	VEC(struct first_id) first_ids;       // of the modules that have a record and functions, in order
	VEC(struct known_function) functions; // as the trace numbers them
	struct map text_by_hash;
};

void dictionary_deinit(struct dictionary *dictionary);

// Records how many of a module's functions are traced, and why the others are not. Takes over the report's traits.
void dictionary_take_report(struct dictionary *dictionary, struct module_report *report);
// Until it has had a report, none of its functions counts as traced.
struct known_module *dictionary_module(struct dictionary *dictionary, const struct module_table *table);
// Records, once, that some process has run the module's code without probes.
void dictionary_note_unpatched(struct dictionary *dictionary, struct known_module *module);

// The trace's number for the function with this id, or NO_INDEX if there is none.
uint32_t dictionary_function(struct dictionary *dictionary, uint32_t id);
// The same for a function of any module, traced or not.
uint32_t dictionary_function_in(struct dictionary *dictionary, struct known_module *module, uint32_t index);
// A new number, for a function that the module's table does not count, or that is inlined in the one with that index.
uint32_t dictionary_add_function(struct dictionary *dictionary, struct known_module *module, uint32_t index,
				 unsigned flags, const string_vec *names);
// Takes the trace's number. The caller frees the name.
char *dictionary_function_name(const struct dictionary *dictionary, uint32_t number);
// What naming can go by. The binaries last as long as the recording.
module_files_vec dictionary_list_files(const struct dictionary *dictionary);

// The trace's number for a text.
uint32_t dictionary_text(struct dictionary *dictionary, const char *text);
// The same, but NO_INDEX if it has none yet.
uint32_t dictionary_find_text(const struct dictionary *dictionary, const char *text);
