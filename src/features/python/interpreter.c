#include "features/python/interpreter.h"

#include "capture/unfiled.h"
#include "features/table.h"

enum {
	MOST_CODES = 1 << 16,
	// Within the lock lies the condition variable on which threads wait for it.
	GIL_CONDITION = 32,
	GIL_CONDITION_SIZE = 48,
};

static void forget_codes(struct interpreter *interpreter)
{
	VEC_EACH(code, &interpreter->codes)
		VEC_FREE(&code->lines);
	VEC_FREE(&interpreter->codes);
	map_clear(&interpreter->code_by_key);
}

struct interpreter *interpreter_of(const struct code_views *code)
{
	struct interpreter *interpreter = code->features[FEATURE_PYTHON];
	return interpreter && interpreter->python ? interpreter : NULL;
}

static void change_code(struct sink *sink, struct code_views *code)
{
	(void)sink;
	struct interpreter *known = interpreter_of(code);
	if (known)
		known->python = NULL;
	VEC_EACH(view, &code->views) {
		const struct python_module *python = python_module(view->table->plan);
		if (!python || !python->layout)
			continue;
		struct interpreter *interpreter = FEATURE_STATE(code, FEATURE_PYTHON, interpreter);
		interpreter->gil = interpreter->bias == view->bias ? interpreter->gil : 0;
		interpreter->python = python;
		interpreter->module = view->module;
		interpreter->bias = view->bias;
		return;
	}
}

// The interpreter makes a few code objects for its own use, which have no source.
static uint32_t number_code(struct sink *sink, const struct code_object *object)
{
	if (!strcmp(object->name, object->file))
		return NO_INDEX;
	return unfiled_number(sink, &(struct unfiled_function){
					    .module = "[python]",
					    .name = object->name,
					    .file = object->file,
					    .line = object->first_line,
					    .flags = FUNCTION_IS_INTERPRETED,
				    });
}

const struct known_code *interpreter_find_code(struct sink *sink, const struct code_views *code, uint64_t address,
					       uint32_t hash)
{
	struct interpreter *interpreter = interpreter_of(code);
	uint64_t key = hash_mix(hash_mix(0, address), hash);
	uint32_t index = map_get(&interpreter->code_by_key, key);
	if (index != NO_INDEX)
		return &interpreter->codes.items[index];
	AUTO(code_object_deinit) struct code_object object;
	if (!code_object_read(&object, &code->remote, interpreter->python->layout, address, hash))
		return NULL;
	if (interpreter->codes.count == MOST_CODES)
		forget_codes(interpreter);
	map_put(&interpreter->code_by_key, key, (uint32_t)interpreter->codes.count);
	VEC_PUSH(&interpreter->codes,
		 (struct known_code){.function = number_code(sink, &object), .lines = object.lines});
	object.lines = (line_start_vec){0};
	return &VEC_LAST(&interpreter->codes);
}

// Or 0.
static uint64_t read_word(const struct remote *remote, uint64_t address)
{
	uint64_t word;
	return error_discard(remote_read(remote, address, &word, sizeof(word))) ? 0 : word;
}

static uint64_t find_gil(const struct interpreter *interpreter, const struct remote *remote)
{
	const struct python_layout *layout = interpreter->python->layout;
	uint64_t runtime = interpreter->bias + interpreter->python->runtime;
	if (layout->runtime_gil)
		return runtime + layout->runtime_gil;
	uint64_t main = read_word(remote, runtime + interpreter->python->runtime_interpreter);
	return main ? read_word(remote, main + layout->interpreter_gil) : 0;
}

uint64_t interpreter_gil_of_futex(const struct code_views *code, uint64_t futex)
{
	struct interpreter *interpreter = interpreter_of(code);
	if (!interpreter)
		return 0;
	if (!interpreter->gil)
		interpreter->gil = find_gil(interpreter, &code->remote);
	return futex - interpreter->gil - GIL_CONDITION < GIL_CONDITION_SIZE ? interpreter->gil : 0;
}

static void deinit_process(void *state)
{
	struct interpreter *interpreter = state;
	forget_codes(interpreter);
	map_deinit(&interpreter->code_by_key);
}

const struct capture_hooks python_capture_hooks = {.change_code = change_code, .deinit_process = deinit_process};
