#include "present/stacks.h"

#include <inttypes.h>

#include "base/demangle.h"
#include "base/prefix.h"
#include "present/escape.h"
#include "present/hooks.h"

enum {
	MAX_LINE_FRAMES = 12
};

static const char *name_of(struct trace *trace, uint32_t function)
{
	return function == NO_INDEX ? "(unknown)" : trace_function_name(trace, function);
}

char *stack_short_name(struct trace *trace, uint32_t function)
{
	if (function == NO_INDEX)
		return must_strdup("(unknown)");
	AUTO_FREE char *name = demangle_shorten(trace_function_name(trace, function));
	return must_format("%s%s", name, trace_function_mark(trace, function));
}

void stack_json_of(struct json *json, struct trace *trace, const char *key, const uint32_t *functions, size_t count)
{
	bool has_inlined = false;
	json_open(json, key, '[');
	for (size_t i = 0; i < count; i++) {
		json_string(json, NULL, name_of(trace, functions[i]));
		has_inlined |= trace_is_inlined(trace, functions[i]);
	}
	json_close(json, ']');
	if (!has_inlined)
		return;
	AUTO_FREE char *marks_key = must_format("%s_inlined", key);
	json_open(json, marks_key, '[');
	for (size_t i = 0; i < count; i++)
		json_bool(json, NULL, trace_is_inlined(trace, functions[i]));
	json_close(json, ']');
}

void stack_json(struct json *json, struct trace *trace, const char *key, const struct trace_frame *frames,
		uint32_t stack)
{
	size_t count = 0;
	for (uint32_t at = stack; at; at = frames[at - 1].caller)
		count++;
	AUTO_FREE uint32_t *functions = NEW_ARRAY(uint32_t, count);
	for (size_t i = count; stack; stack = frames[stack - 1].caller)
		functions[--i] = frames[stack - 1].function;
	stack_json_of(json, trace, key, functions, count);
}

static bool is_interpreters(const struct trace *trace, uint32_t function)
{
	return function != NO_INDEX && trace->modules.items[trace->functions.items[function].module].interprets;
}

bool stack_function_is_library(struct trace *trace, uint32_t function)
{
	static const char *const modules[] = {"libc.so",   "libpthread", "ld-musl", "libc.musl",
					      "libstdc++", "libc++",     "[vdso]"};
	static const char *const names[] = {"std::",      "__gthread", "__lll_",  "__futex",     "pthread_",
					    "__pthread_", "core::",    "alloc::", "parking_lot", "absl::"};
	if (function == NO_INDEX || is_interpreters(trace, function))
		return true;
	const char *name = trace_function_name(trace, function);
	FEATURES_WITH(i, present, is_library) {
		if (FEATURES[i]->present->is_library(trace, function))
			return true;
	}
	// Rust puts a method's type in brackets, as in <std::sync::Mutex>::lock.
	name += strspn(name, "<");
	const char *module = trace_module_name_of(trace, function);
	return starts_with_any(module, modules, ARRAY_SIZE(modules)) || starts_with_any(name, names, ARRAY_SIZE(names));
}

static bool is_library(struct trace *trace, const struct trace_frame *frame)
{
	return stack_function_is_library(trace, frame->function);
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
static const char *nameless_module(struct trace *trace, uint32_t function)
{
	if (function == NO_INDEX || !trace_function_is_nameless(trace, function))
		return NULL;
	return trace_module_name_of(trace, function);
}

// Takes the innermost frame off `*stack`, with those after it of the same function, or nameless in the same module.
// Returns what to call them, which the caller frees.
static char *take_frames(struct trace *trace, const struct trace_frame *frames, uint32_t *stack)
{
	uint32_t function = frames[*stack - 1].function;
	const char *module = nameless_module(trace, function);
	unsigned count = 0;
	for (; *stack; *stack = frames[*stack - 1].caller) {
		uint32_t next = frames[*stack - 1].function;
		bool is_same_module = module && module == nameless_module(trace, next);
		if (next != function && !is_same_module)
			break;
		count++;
	}
	AUTO_FREE char *name = module && count > 1 ? must_strdup(module) : stack_short_name(trace, function);
	return count > 1 ? must_format("%s (%u frames)", name, count) : must_strdup(name);
}

bool stack_function_is_own(struct trace *trace, uint32_t function)
{
	return !stack_function_is_library(trace, function) &&
	       strcmp(trace_function_name(trace, function), "_start") != 0;
}

bool stack_has_own_function(struct trace *trace, const struct trace_frame *frames, uint32_t stack)
{
	for (; stack; stack = frames[stack - 1].caller)
		if (stack_function_is_own(trace, frames[stack - 1].function))
			return true;
	return false;
}

static bool has_interpreted(const struct trace *trace, const struct trace_frame *frames, uint32_t stack)
{
	while (stack && !trace_is_interpreted(trace, frames[stack - 1].function))
		stack = frames[stack - 1].caller;
	return stack;
}

char *stack_line(struct trace *trace, const struct trace_frame *frames, uint32_t stack)
{
	AUTO_FREE char *line = must_strdup(stack ? "" : "(no stack)");
	stack = skip_library(trace, frames, stack);
	for (unsigned shown = 0; stack && shown <= MAX_LINE_FRAMES; shown++) {
		bool is_own = !is_library(trace, &frames[stack - 1]);
		AUTO_FREE char *name = take_frames(trace, frames, &stack);
		// An interpreter's own functions would crowd out the ones that it runs.
		while (stack && is_interpreters(trace, frames[stack - 1].function) &&
		       has_interpreted(trace, frames, stack))
			stack = frames[stack - 1].caller;
		AUTO_FREE char *before = line;
		line = must_format("%s%s%s", before, shown ? " < " : "", shown == MAX_LINE_FRAMES ? "..." : name);
		// What started the thread is the same for all.
		if (is_own && !stack_has_own_function(trace, frames, stack))
			break;
	}
	return escape_text(line, "");
}

// Where the program's code has been inlined into the library's, these would be all that names its locks.
static bool is_rusts_waiting(const char *name)
{
	return strstr(name, "std::sys") &&
	       (strstr(name, "futex") || strstr(name, "::sync::") || strstr(name, "::locks::"));
}

const char *stack_own_function(struct trace *trace, uint32_t stack)
{
	const struct trace_frame *frames = trace->frames.items;
	stack = skip_library(trace, frames, stack);
	if (!stack)
		return NULL;
	const struct trace_frame *frame = &frames[stack - 1];
	if (is_library(trace, frame) && frame->caller)
		frame = &frames[frame->caller - 1];
	while (frame->caller && is_rusts_waiting(name_of(trace, frame->function)))
		frame = &frames[frame->caller - 1];
	return name_of(trace, frame->function);
}

char *stack_line_of_sample(struct trace *trace, const struct cpu_sample *sample, size_t most)
{
	AUTO_VEC index_vec functions = {0};
	cpu_sample_list_stack(trace, sample, most + 1, &functions);
	byte_vec line = {0};
	for (size_t i = 0; i < functions.count; i++) {
		const char *name = i < most ? trace_function_name(trace, functions.items[i]) : "...";
		const char *separator = i + 1 < functions.count ? " < " : "";
		const char *mark = i < most ? trace_function_mark(trace, functions.items[i]) : "";
		bytes_append(&line, name, strlen(name));
		bytes_append(&line, mark, strlen(mark));
		bytes_append(&line, separator, *separator ? strlen(separator) : 1);
	}
	return (char *)line.items;
}
