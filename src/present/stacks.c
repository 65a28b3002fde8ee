#include "present/stacks.h"

#include <inttypes.h>

#include "base/demangle.h"
#include "code/go/names.h"
#include "present/escape.h"

enum {
	MAX_LINE_FRAMES = 12
};

static const char *frame_name(struct trace *trace, const struct trace_frame *frame)
{
	return frame->function == NO_INDEX ? "(unknown)" : trace_function_name(trace, frame->function);
}

void stack_json(struct json *json, struct trace *trace, const char *key, const struct trace_frame *frames,
		uint32_t stack)
{
	AUTO_VEC index_vec path = {0};
	for (; stack; stack = frames[stack - 1].caller)
		VEC_PUSH(&path, stack - 1);
	json_open(json, key, '[');
	while (path.count)
		json_string(json, NULL, frame_name(trace, &frames[VEC_POP(&path)]));
	json_close(json, ']');
}

static bool is_library(struct trace *trace, const struct trace_frame *frame)
{
	static const char *const modules[] = {"libc.so", "libpthread", "ld-musl", "libc.musl"};
	static const char *const prefixes[] = {"std::",    "__gthread",  "__lll_", "__futex",
					       "pthread_", "__pthread_", "sync.",  "core::"};
	if (frame->function == NO_INDEX)
		return true;
	const char *name = frame_name(trace, frame);
	const char *module = trace->modules.items[trace->functions.items[frame->function].module].name;
	bool found = strchr(name, '.') && go_name_is_runtime(name);
	for (size_t i = 0; i < ARRAY_SIZE(modules); i++)
		found |= !strncmp(module, modules[i], strlen(modules[i]));
	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
		found |= !strncmp(name, prefixes[i], strlen(prefixes[i]));
	return found;
}

// Returns the frame that the program's own code called, or the innermost if it has none.
static uint32_t skip_library(struct trace *trace, const struct trace_frame *frames, uint32_t stack)
{
	uint32_t last = stack;
	uint32_t at = stack;
	for (; at && is_library(trace, &frames[at - 1]); at = frames[at - 1].caller)
		last = at;
	return at ? last : stack;
}

// NULL for a function that has a name of its own.
static const char *nameless_module(struct trace *trace, uint32_t index)
{
	return index != NO_INDEX && trace_function_is_nameless(trace, index)
		       ? trace->modules.items[trace->functions.items[index].module].name
		       : NULL;
}

char *stack_line(struct trace *trace, const struct trace_frame *frames, uint32_t stack)
{
	char *line = must_strdup(stack ? "" : "(no stack)");
	stack = skip_library(trace, frames, stack);
	for (unsigned shown = 0; stack && shown <= MAX_LINE_FRAMES; shown++) {
		uint32_t function = frames[stack - 1].function;
		uint32_t repeats = 0;
		const char *module = nameless_module(trace, function);
		for (; stack && (frames[stack - 1].function == function ||
				 (module && module == nameless_module(trace, frames[stack - 1].function)));
		     stack = frames[stack - 1].caller)
			repeats++;
		AUTO_FREE char *name = function == NO_INDEX    ? must_strdup("(unknown)")
				       : module && repeats > 1 ? must_strdup(module)
							       : demangle_shorten(trace_function_name(trace, function));
		AUTO_FREE char *times = repeats > 1 ? must_format(" (%u frames)", repeats) : must_strdup("");
		AUTO_FREE char *before = line;
		line = shown == MAX_LINE_FRAMES ? must_format("%s < ...", before)
						: must_format("%s%s%s%s", before, shown ? " < " : "", name, times);
		// What started the thread is the same for all.
		uint32_t outer = stack;
		while (outer && (is_library(trace, &frames[outer - 1]) ||
				 !strcmp(frame_name(trace, &frames[outer - 1]), "_start")))
			outer = frames[outer - 1].caller;
		stack = outer || is_library(trace, &(struct trace_frame){0, function}) ? stack : 0;
	}
	AUTO_FREE char *raw = line;
	return escape_text(raw, "");
}

char *lock_name(struct trace *trace, uint32_t index)
{
	const struct trace_lock *lock = &trace->locks.items[index];
	const struct trace_frame *frames = trace->frames.items;
	if (lock->name)
		return must_strdup(lock->name);
	uint32_t stack = skip_library(trace, frames, lock->stack);
	if (stack && is_library(trace, &frames[stack - 1]) && frames[stack - 1].caller)
		stack = frames[stack - 1].caller;
	if (!stack)
		return must_format("0x%" PRIx64, lock->address);
	return must_format("0x%" PRIx64 " in %s", lock->address, frame_name(trace, &frames[stack - 1]));
}
