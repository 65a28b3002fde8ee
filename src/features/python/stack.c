#include "features/python/stack.h"

#include "capture/unfiled.h"
#include "features/python/agent_thread.h"
#include "features/python/interpreter.h"
#include "features/python/remote_walk.h"
#include "features/table.h"
#include "protocol/state.h"

static const char GONE_NAME[] = "(unknown Python function)";

static struct python_frame read_frame(struct sink *sink, const struct code_views *code, const uint64_t *words)
{
	struct python_frame frame = {.is_entry = words[0] & PYTHON_IS_ENTRY};
	const struct known_code *known = interpreter_find_code(sink, code, words[0] & PYTHON_CODE_MASK, words[1] >> 32);
	if (known) {
		frame.function = known->function;
		frame.line = line_at_offset(&known->lines, (uint32_t)words[1]);
	} else {
		struct unfiled_function gone = {
			.module = "[python]", .name = GONE_NAME, .flags = FUNCTION_IS_INTERPRETED};
		frame.function = unfiled_number(sink, &gone);
	}
	return frame;
}

void python_stack_read(struct python_stack *stack, struct sink *sink, const struct code_views *code,
		       const uint64_t *words, size_t word_count)
{
	const struct interpreter *interpreter = code ? interpreter_of(code) : NULL;
	stack->module = interpreter ? interpreter->module : NULL;
	stack->count = interpreter ? (uint32_t)MIN(word_count / PYTHON_FRAME_WORDS, PYTHON_FRAMES_OF_SAMPLE) : 0;
	stack->is_whole = stack->count && (words[PYTHON_FRAME_WORDS * (stack->count - 1)] & PYTHON_IS_OUTERMOST);
	for (size_t i = 0; i < stack->count; i++)
		stack->frames[i] = read_frame(sink, code, &words[PYTHON_FRAME_WORDS * i]);
}

static bool is_loop(const struct python_stack *stack, const struct sink *sink, uint32_t function)
{
	const struct known_function *known = function == NO_INDEX ? NULL : &sink->dictionary.functions.items[function];
	if (!known || known->module != stack->module)
		return false;
	const struct python_module *python = python_module(known->module->table->plan);
	return known->index == python->loop || known->index == python->cold_loop;
}

// The innermost loop has no frame yet as it begins, and none any more as it ends.
static bool has_empty_loop(const struct python_stack *stack, const struct sink *sink, const struct stack_entry *entries,
			   size_t count)
{
	size_t loops = 0, runs = 0;
	for (size_t i = 0; i < count; i++)
		loops += is_loop(stack, sink, entries[i].function);
	for (size_t i = 0; i < stack->count; i++)
		runs += stack->frames[i].is_entry;
	return stack->is_whole && loops > runs;
}

// Appends the frames from `*next` up to the one that their loop was entered with.
static size_t add_run(const struct python_stack *stack, size_t *next, struct stack_entry *entries, size_t count)
{
	for (bool has_ended = false; !has_ended && *next < stack->count && count < MAX_STACK_ENTRIES;) {
		const struct python_frame *frame = &stack->frames[(*next)++];
		if (frame->function != NO_INDEX)
			entries[count++] = (struct stack_entry){.function = frame->function, .address = frame->line};
		has_ended = frame->is_entry;
	}
	return count;
}

size_t python_stack_weave(const struct python_stack *stack, const struct sink *sink, struct stack_entry *entries,
			  size_t count)
{
	if (!stack->count)
		return count;
	struct stack_entry native[MAX_STACK_ENTRIES];
	memcpy(native, entries, count * sizeof(*entries));
	bool skips_loop = has_empty_loop(stack, sink, native, count);
	size_t woven = 0, next = 0;
	for (size_t i = 0; i < count; i++) {
		if (is_loop(stack, sink, native[i].function)) {
			woven = skips_loop ? woven : add_run(stack, &next, entries, woven);
			skips_loop = false;
			// What the loop has inlined would seem to have called Python's functions.
			native[i].address = 0;
		}
		if (woven < MAX_STACK_ENTRIES)
			entries[woven++] = native[i];
	}
	// The native stack was cut short.
	while (next < stack->count && woven < MAX_STACK_ENTRIES)
		woven = add_run(stack, &next, entries, woven);
	return woven;
}

static size_t weave_words(struct sink *sink, struct code_views *code, const uint64_t *words, size_t word_count,
			  struct stack_entry *entries, size_t count)
{
	struct python_stack stack;
	python_stack_read(&stack, sink, code, words, word_count);
	return python_stack_weave(&stack, sink, entries, count);
}

struct raw_stack python_split_values(const uint64_t *values, size_t count)
{
	size_t pcs = 0;
	while (pcs < count && (values[pcs] & PYTHON_MARK_MASK) != PYTHON_MARK)
		pcs++;
	return (struct raw_stack){.pcs = values, .count = pcs, .word_count = count - pcs, .weave = weave_words};
}

size_t python_extend_standing(const struct code_views *code, uint64_t area, uint64_t *values, size_t count)
{
	const struct interpreter *interpreter = interpreter_of(code);
	struct python_thread thread;
	uint64_t address = area + offsetof(struct agent_thread, features[FEATURE_PYTHON]);
	if (!interpreter || error_discard(remote_read(&code->remote, address, &thread, sizeof(thread))))
		return count;
	struct python_walker walker = {.layout = interpreter->python->layout};
	return count +
	       python_walk_remote(&walker, &code->remote, thread.pointer, values + count, PYTHON_FRAMES_OF_WAIT);
}
