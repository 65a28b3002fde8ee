#include "features/python/versions.h"

#include "code/symbols.h"
#include "features/table.h"
#include "probes/hooks.h"

#define KEYS .glibc_keys = MACHINE_GLIBC_KEYS_OFFSET, .musl_keys = MACHINE_MUSL_KEYS_OFFSET

// These are for 64-bit builds with the lock, and are the same in every release of a version. To add one, print the
// offsets of the fields that are named here, from its internal headers.
static const struct python_layout LAYOUTS[] = {
	{
		KEYS, .minor = 9, .entries = PYTHON_EVERY_FRAME_ENTERS, .index_scale = 1,
		.thread_id = 176,         // PyThreadState.thread_id
		.thread_frame = 24,       // .frame; later .cframe, and then .current_frame
		.frame_caller = 24,       // PyFrameObject.f_back; later _PyInterpreterFrame.previous
		.frame_code = 32,         // .f_code; later .f_executable
		.frame_instruction = 104, // .f_lasti; later .prev_instr, and then .instr_ptr
		.code_name = 112,         // PyCodeObject.co_name; later .co_qualname
		.code_file = 104,         // .co_filename
		.code_first_line = 40,    // .co_firstlineno
		.code_lines = 120,        // .co_lnotab; later .co_linetable
		.ascii_text = 48,         // the size of PyASCIIObject
		.compact_text = 72,       // and of PyCompactUnicodeObject
		.runtime_gil = 352,       // _PyRuntimeState.ceval.gil
	},
	{
		KEYS,
		.minor = 10,
		.entries = PYTHON_EVERY_FRAME_ENTERS,
		.index_scale = 2,
		.thread_id = 176,
		.thread_frame = 24,
		.frame_caller = 24,
		.frame_code = 32,
		.frame_instruction = 96,
		.code_name = 112,
		.code_file = 104,
		.code_first_line = 40,
		.code_lines = 120,
		.ascii_text = 48,
		.compact_text = 72,
		.runtime_gil = 352,
	},
	{
		KEYS,
		.minor = 11,
		.entries = PYTHON_FRAME_HAS_FLAG,
		.thread_id = 152,
		.thread_frame = 56,
		.has_cframe = true,
		.cframe_frame = 8, // _PyCFrame.current_frame
		.frame_caller = 48,
		.frame_code = 32,
		.frame_instruction = 56,
		.frame_entry = 68, // _PyInterpreterFrame.is_entry; later .owner
		.code_name = 128,
		.code_file = 112,
		.code_first_line = 72,
		.code_lines = 136,
		.code_instructions = 184, // PyCodeObject.co_code_adaptive
		.ascii_text = 48,
		.compact_text = 72,
		.runtime_gil = 360,
	},
	{
		KEYS,
		.minor = 12,
		.entries = PYTHON_SHIM_FRAME_FOLLOWS,
		.thread_id = 136,
		.thread_frame = 56,
		.has_cframe = true,
		.frame_caller = 8,
		.frame_instruction = 56,
		.frame_entry = 70,
		.code_name = 128,
		.code_file = 112,
		.code_first_line = 68,
		.code_lines = 136,
		.code_instructions = 192,
		.ascii_text = 40,
		.compact_text = 56,
		.code_version = 92,        // PyCodeObject.co_version
		.runtime_interpreter = 48, // _PyRuntimeState.interpreters.main
		.interpreter_gil = 384,    // PyInterpreterState.ceval.gil
	},
	{
		KEYS,
		.minor = 13,
		.entries = PYTHON_SHIM_FRAME_FOLLOWS,
		.thread_id = 152,
		.thread_frame = 72,
		.frame_caller = 8,
		.frame_instruction = 56,
		.frame_entry = 70,
		.code_name = 128,
		.code_file = 112,
		.code_first_line = 68,
		.code_lines = 136,
		.code_instructions = 200,
		.code_version = 92,
		.ascii_text = 40,
		.compact_text = 56,
		.interpreter_gil = 16,
	},
	{
		KEYS,
		.minor = 14,
		.entries = PYTHON_SHIM_FRAME_FOLLOWS,
		.thread_id = 152,
		.thread_frame = 72,
		.frame_caller = 8,
		.frame_instruction = 56,
		.frame_entry = 74,
		.code_name = 128,
		.code_file = 112,
		.code_first_line = 68,
		.code_lines = 136,
		.code_instructions = 208,
		.code_version = 92,
		.ascii_text = 40,
		.compact_text = 56,
		.interpreter_gil = 16,
	},
};

// From 3.13 on, _PyRuntime begins with a description of the build.
enum {
	FIRST_DESCRIBED_MINOR = 13,
	DESCRIBED_FREE_THREADING = 16,
	DESCRIBED_FIRST_INTERPRETER = 40, // where that is pointed to. The main one is next
};

const struct python_module *python_module(const struct plan *plan)
{
	return plan ? plan->features[FEATURE_PYTHON] : NULL;
}

// As in PY_VERSION_HEX. Before 3.11 only what it exports tells, and 0 stands for anything before 3.9.
static uint64_t find_version(const struct binary *binary)
{
	uint64_t address = binary_dynamic_symbol(binary, "Py_Version");
	if (address)
		return binary_pointer_at(binary, address);
	if (binary_dynamic_symbol(binary, "Py_NewRef"))
		return 3 << 24 | 10 << 16;
	return binary_dynamic_symbol(binary, "Py_GenericAlias") ? 3 << 24 | 9 << 16 : 0;
}

static uint32_t find_cold_part(const struct binary *binary, uint32_t loop)
{
	const struct function *part =
		loop == NO_INDEX ? NULL : binary_cold_part(binary, &binary->functions.items[loop]);
	return part ? (uint32_t)(part - binary->functions.items) : NO_INDEX;
}

static void choose_layout(struct python_module *python, const struct binary *binary)
{
	uint64_t version = find_version(binary);
	unsigned major = version >> 24 & UINT8_MAX, minor = version >> 16 & UINT8_MAX;
	bool is_described = major == 3 && minor >= FIRST_DESCRIBED_MINOR;
	bool is_free_threaded = is_described && binary_pointer_at(binary, python->runtime + DESCRIBED_FREE_THREADING);
	python->version =
		version ? must_format("%sPython %u.%u", is_free_threaded ? "free-threaded " : "", major, minor)
			: must_strdup("a Python before 3.9");
	if (major != 3 || is_free_threaded || !python->runtime || python->loop == NO_INDEX)
		return;
	for (size_t i = 0; i < ARRAY_SIZE(LAYOUTS); i++)
		if (LAYOUTS[i].minor == minor)
			python->layout = &LAYOUTS[i];
	// The description has grown within versions, and moved what follows it.
	if (is_described)
		python->runtime_interpreter =
			binary_pointer_at(binary, python->runtime + DESCRIBED_FIRST_INTERPRETER) + sizeof(uint64_t);
	else if (python->layout)
		python->runtime_interpreter = python->layout->runtime_interpreter;
}

static void recognise(struct plan *plan, struct selection *selection)
{
	(void)selection;
	const struct binary *binary = plan->binary;
	if (!binary_dynamic_symbol(binary, "PyEval_EvalFrameEx"))
		return;
	struct python_module *python = plan->features[FEATURE_PYTHON] = NEW(struct python_module);
	python->runtime = binary_dynamic_symbol(binary, "_PyRuntime");
	python->loop = binary_function_at(binary, binary_dynamic_symbol(binary, "_PyEval_EvalFrameDefault"));
	python->cold_loop = find_cold_part(binary, python->loop);
	choose_layout(python, binary);
	if (python->layout)
		bytes_append(&plan->feature_tables[FEATURE_PYTHON], python->layout, sizeof(*python->layout));
}

static void destroy_state(void *state)
{
	struct python_module *python = state;
	free(python->version);
	free(python);
}

const struct probe_hooks python_probe_hooks = {.recognise = recognise, .destroy_state = destroy_state};
