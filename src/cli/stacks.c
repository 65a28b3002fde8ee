#include "cli/stacks.h"

#include <inttypes.h>

#include "analysis/locks.h"
#include "base/go_names.h"
#include "export/escape.h"

enum {
	MAX_LINE_FRAMES = 12
};

static const char *name_of(const struct reading *reading, const struct trace_frame *frame)
{
	return frame->function == NO_INDEX ? "(unknown)" : trace_function_name(reading->trace, frame->function);
}

void stack_json(struct reading *reading, const char *key, const struct trace_frame *frames, uint32_t stack)
{
	AUTO_VEC index_vec path = {0};
	for (; stack; stack = frames[stack - 1].caller)
		VEC_PUSH(&path, stack - 1);
	json_open(&reading->json, key, '[');
	while (path.count)
		json_string(&reading->json, NULL, name_of(reading, &frames[VEC_POP(&path)]));
	json_close(&reading->json, ']');
}

static bool is_library(const struct reading *reading, const struct trace_frame *frame)
{
	static const char *const modules[] = {"libc.so", "libpthread", "ld-musl", "libc.musl"};
	static const char *const prefixes[] = {"std::",    "__gthread",  "__lll_", "__futex",
					       "pthread_", "__pthread_", "sync.",  "core::"};
	if (frame->function == NO_INDEX)
		return true;
	const char *name = name_of(reading, frame),
		   *module =
			   reading->trace->modules.items[reading->trace->functions.items[frame->function].module].name;
	bool found = strchr(name, '.') && go_name_is_runtime(name);
	for (size_t i = 0; i < ARRAY_SIZE(modules); i++)
		found |= !strncmp(module, modules[i], strlen(modules[i]));
	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
		found |= !strncmp(name, prefixes[i], strlen(prefixes[i]));
	return found;
}

// Returns the frame that the program's own code called, or the innermost if it has none.
static uint32_t skip_library(const struct reading *reading, const struct trace_frame *frames, uint32_t stack)
{
	uint32_t last = stack, at = stack;
	for (; at && is_library(reading, &frames[at - 1]); at = frames[at - 1].caller)
		last = at;
	return at ? last : stack;
}

// NULL for a function that has a name of its own.
static const char *nameless_module(const struct reading *reading, uint32_t index)
{
	const struct trace *trace = reading->trace;
	return index != NO_INDEX && trace_function_is_nameless(trace, index)
		       ? trace->modules.items[trace->functions.items[index].module].name
		       : NULL;
}

char *stack_line(const struct reading *reading, const struct trace_frame *frames, uint32_t stack)
{
	char *line = must_strdup(stack ? "" : "(no stack)");
	stack = skip_library(reading, frames, stack);
	for (unsigned shown = 0; stack && shown <= MAX_LINE_FRAMES; shown++) {
		uint32_t function = frames[stack - 1].function, repeats = 0;
		const char *module = nameless_module(reading, function);
		for (; stack && (frames[stack - 1].function == function ||
				 (module && module == nameless_module(reading, frames[stack - 1].function)));
		     stack = frames[stack - 1].caller)
			repeats++;
		AUTO_FREE char *name = function == NO_INDEX    ? must_strdup("(unknown)")
				       : module && repeats > 1 ? must_strdup(module)
							       : reading_short_name(reading, function);
		AUTO_FREE char *times = repeats > 1 ? must_format(" (%u frames)", repeats) : must_strdup("");
		AUTO_FREE char *before = line;
		line = shown == MAX_LINE_FRAMES ? must_format("%s < ...", before)
						: must_format("%s%s%s%s", before, shown ? " < " : "", name, times);
		// What started the thread is the same for all.
		uint32_t outer = stack;
		while (outer && (is_library(reading, &frames[outer - 1]) ||
				 !strcmp(name_of(reading, &frames[outer - 1]), "_start")))
			outer = frames[outer - 1].caller;
		stack = outer || is_library(reading, &(struct trace_frame){0, function}) ? stack : 0;
	}
	AUTO_FREE char *raw = line;
	return escape_text(raw, "");
}

char *lock_name(const struct reading *reading, uint32_t index)
{
	const struct trace_lock *lock = &reading->trace->locks.items[index];
	const struct trace_frame *frames = reading->trace->frames.items;
	if (lock->name)
		return must_strdup(lock->name);
	uint32_t stack = skip_library(reading, frames, lock->stack);
	if (stack && is_library(reading, &frames[stack - 1]) && frames[stack - 1].caller)
		stack = frames[stack - 1].caller;
	if (!stack)
		return must_format("0x%" PRIx64, lock->address);
	return must_format("0x%" PRIx64 " in %s", lock->address, name_of(reading, &frames[stack - 1]));
}
