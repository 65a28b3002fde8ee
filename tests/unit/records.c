// Whatever records are written, in whatever order, the same ones are read.
#include "sample_trace.h"

#include "features/locks/records.h"
#include "features/values/records.h"

enum {
	LONGEST_TEXT = 40,
};

// The same choices are made twice: first to write each record, and then to look for it in the trace.
struct pass {
	struct random random;
	struct trace_writer *writer; // NULL the second time
	const struct trace *trace;
	uint32_t processes, threads, modules, functions, roots, texts, frames, locks, markers;
	uint32_t skipped, notices, goroutines, demotions, enumerations;
};

struct text {
	char bytes[LONGEST_TEXT + 1];
};

static uint32_t below(struct pass *pass, uint64_t limit)
{
	return random_below(&pass->random, limit);
}

static uint64_t any_number(struct pass *pass, unsigned bits)
{
	return random_magnitude(&pass->random, bits);
}

static struct text any_text(struct pass *pass)
{
	struct text text = {0};
	for (uint32_t length = below(pass, LONGEST_TEXT + 1); length--;)
		text.bytes[length] = (char)(1 + below(pass, UINT8_MAX));
	return text;
}

static void pass_process(struct pass *pass)
{
	uint32_t number = pass->processes++;
	uint32_t pid = (uint32_t)any_number(pass, 32);
	uint32_t parent_pid = (uint32_t)any_number(pass, 32);
	struct text command = any_text(pass);
	if (pass->writer) {
		assert_int_equal(trace_write_process(pass->writer, pid, parent_pid, command.bytes, ORIGIN_NEW), number);
		return;
	}
	const struct trace_process *process = &pass->trace->processes.items[number];
	assert_int_equal(process->pid, pid);
	assert_int_equal(process->parent_pid, parent_pid);
	assert_string_equal(process->command, command.bytes);
}

static void pass_thread(struct pass *pass)
{
	uint32_t number = pass->threads++;
	uint32_t process = below(pass, pass->processes);
	uint32_t tid = (uint32_t)any_number(pass, 32);
	struct text name = any_text(pass);
	if (pass->writer) {
		assert_int_equal(trace_write_thread(pass->writer, process, tid), number);
		trace_write_thread_name(pass->writer, number, "replaced");
		trace_write_thread_name(pass->writer, number, name.bytes);
		return;
	}
	const struct trace_thread *thread = &pass->trace->threads.items[number];
	assert_int_equal(thread->process, process);
	assert_int_equal(thread->tid, tid);
	assert_string_equal(thread->name, name.bytes);
}

static void pass_module(struct pass *pass)
{
	uint32_t number = pass->modules++;
	struct text path = any_text(pass);
	struct text build_id = any_text(pass);
	uint64_t selected = any_number(pass, 64);
	uint64_t traced = selected >> below(pass, 64);
	if (pass->writer) {
		assert_int_equal(trace_write_module(pass->writer, path.bytes, build_id.bytes, false), number);
		trace_write_module_counts(pass->writer, number, selected, traced);
		return;
	}
	const struct trace_module *module = &pass->trace->modules.items[number];
	assert_string_equal(module->path, path.bytes);
	assert_string_equal(module->build_id, build_id.bytes);
	assert_int_equal(module->selected, selected);
	assert_int_equal(module->traced, traced);
}

static void pass_function(struct pass *pass)
{
	uint32_t number = pass->functions++;
	uint32_t module = below(pass, pass->modules);
	uint64_t address = any_number(pass, 64);
	uint32_t line = (uint32_t)any_number(pass, 32);
	unsigned flags = below(pass, 2 * (uint64_t)FUNCTION_IS_UNTRACED);
	struct text file = any_text(pass);
	struct text name = any_text(pass);
	struct text alias = any_text(pass);
	string_vec symbols = {.items = (char *[]){name.bytes, alias.bytes}, .count = 1 + below(pass, 2)};
	if (pass->writer) {
		assert_int_equal(trace_write_function(pass->writer, module, address, flags, &symbols), number);
		trace_write_source(pass->writer, number, file.bytes, line);
		return;
	}
	const struct trace_function *function = &pass->trace->functions.items[number];
	assert_int_equal(function->module, module);
	assert_int_equal(function->address, address);
	assert_int_equal(function->untraced, (flags & FUNCTION_IS_UNTRACED) != 0);
	assert_int_equal(function->symbol_count, symbols.count);
	assert_string_equal(function->symbols, name.bytes);
	if (symbols.count > 1)
		assert_string_equal(function->symbols + strlen(name.bytes) + 1, alias.bytes);
	assert_string_equal(function->file, file.bytes);
	assert_int_equal(function->line, line);
	if (flags & FUNCTION_IS_ROOT)
		assert_int_equal(pass->trace->roots.items[pass->roots++], number);
}

static void pass_skipped(struct pass *pass)
{
	uint32_t module = below(pass, pass->modules);
	uint64_t address = any_number(pass, 64);
	struct text symbol = any_text(pass);
	struct text reason = any_text(pass);
	if (pass->writer)
		return trace_write_skipped(pass->writer, module, address, symbol.bytes, reason.bytes);
	const struct trace_skipped *skipped = &pass->trace->skipped.items[pass->skipped++];
	assert_int_equal(skipped->module, module);
	assert_int_equal(skipped->address, address);
	assert_string_equal(skipped->symbol, symbol.bytes);
	assert_string_equal(skipped->reason, reason.bytes);
}

static void pass_texts(struct pass *pass)
{
	uint32_t number = pass->texts++;
	struct text text = any_text(pass);
	struct text notice = any_text(pass);
	if (pass->writer) {
		assert_int_equal(trace_write_text(pass->writer, text.bytes), number);
		trace_write_notice(pass->writer, notice.bytes);
		return;
	}
	assert_string_equal(pass->trace->texts.items[number], text.bytes);
	assert_string_equal(pass->trace->notices.items[pass->notices++], notice.bytes);
}

static void pass_frame(struct pass *pass)
{
	uint32_t number = pass->frames++;
	uint32_t caller = below(pass, number + 1);
	uint32_t function_plus_one = below(pass, pass->functions + 1);
	if (pass->writer) {
		assert_int_equal(trace_write_frame(pass->writer, caller, function_plus_one, 0), number);
		return;
	}
	assert_int_equal(pass->trace->unwound.items[number].caller, caller);
	assert_int_equal(pass->trace->unwound.items[number].function, function_plus_one - 1);
}

static void pass_lock(struct pass *pass)
{
	uint32_t number = pass->locks++;
	uint32_t process = below(pass, pass->processes);
	uint64_t address = any_number(pass, 64);
	enum lock_kind kind = below(pass, LOCK_KIND_COUNT);
	uint32_t stack = below(pass, pass->frames + 1);
	struct text name = any_text(pass);
	if (pass->writer) {
		assert_int_equal(trace_write_lock(pass->writer, process, address, kind, stack), number);
		trace_write_lock_name(pass->writer, number, name.bytes);
		return;
	}
	const struct trace_lock *lock = &trace_locks(pass->trace)->items[number];
	assert_int_equal(lock->process, process);
	assert_int_equal(lock->address, address);
	assert_int_equal(lock->kind, kind);
	assert_int_equal(lock->frame, stack);
	assert_string_equal(lock->name, name.bytes);
}

static void pass_goroutine(struct pass *pass)
{
	struct trace_task made = {.id = any_number(pass, 40)};
	made.process = below(pass, pass->processes);
	made.function = below(pass, pass->functions + 1) - 1;
	made.creator = below(pass, pass->functions + 1) - 1;
	made.state = below(pass, TASK_STOPPED + 1);
	made.reason = below(pass, pass->texts + 1) - 1;
	made.time_ns = any_number(pass, 64);
	AUTO_VEC byte_vec labels = {0};
	for (uint32_t count = 2 * (1 + below(pass, 3)); count--;) {
		struct text text = any_text(pass);
		bytes_append(&labels, text.bytes, strlen(text.bytes) + 1);
	}
	made.labels = cursor_over(labels.items, labels.count);
	if (pass->writer)
		return trace_write_task(pass->writer, &made);
	const struct trace_task *goroutine = &pass->trace->tasks.items[pass->goroutines++];
	assert_int_equal(goroutine->id, made.id);
	assert_int_equal(goroutine->process, made.process);
	assert_int_equal(goroutine->function, made.function);
	assert_int_equal(goroutine->creator, made.creator);
	assert_int_equal(goroutine->state, made.state);
	assert_int_equal(goroutine->reason, made.reason);
	assert_int_equal(goroutine->time_ns, made.time_ns);
	assert_int_equal(cursor_left(&goroutine->labels), labels.count);
	assert_memory_equal(goroutine->labels.at, labels.items, labels.count);
}

static void pass_demotion(struct pass *pass)
{
	uint32_t number = pass->demotions++;
	struct trace_demotion made = {.time_ns = (uint64_t)number << 32 | any_number(pass, 32)};
	made.process = below(pass, pass->processes);
	made.function = below(pass, pass->functions);
	made.to = below(pass, 2) ? DEMOTED_TO_COUNTED : DEMOTED_TO_UNPATCHED;
	if (pass->writer)
		return trace_write_demotion(pass->writer, &made);
	const struct trace_demotion *demotion = &pass->trace->demotions.items[number];
	assert_int_equal(demotion->time_ns, made.time_ns);
	assert_int_equal(demotion->process, made.process);
	assert_int_equal(demotion->function, made.function);
	assert_int_equal(demotion->to, made.to);
}

static void pass_enumeration(struct pass *pass)
{
	uint32_t number = pass->enumerations++;
	uint32_t count = 1 + below(pass, 4);
	for (uint32_t i = 0; i < count; i++) {
		uint64_t value = any_number(pass, 64);
		struct text name = any_text(pass);
		if (pass->writer) {
			trace_write_enumerator(pass->writer, number, value, name.bytes);
			continue;
		}
		struct trace_range range = trace_values(pass->trace)->enumerations.items[number];
		assert_int_equal(range.count, count);
		assert_int_equal(trace_values(pass->trace)->enumerators.items[range.first + i].value, value);
		assert_string_equal(trace_values(pass->trace)->enumerators.items[range.first + i].name, name.bytes);
	}
}

static void pass_parameter(struct pass *pass, uint32_t marker, uint32_t index)
{
	struct text name = any_text(pass);
	struct trace_parameter made = {.name = name.bytes, .enumeration = below(pass, pass->enumerations + 1)};
	made.type = (uint8_t)below(pass, VALUE_TYPE_COUNT);
	made.size = (uint8_t)(1 << below(pass, 4));
	made.word = (uint8_t)below(pass, 15);
	if (pass->writer)
		return trace_write_parameter(pass->writer, ROLE_PROBE_ARGUMENT, marker, &made);
	struct trace_range range = trace_parameters_of(pass->trace, ROLE_PROBE_ARGUMENT, marker);
	assert_true(index < range.count);
	const struct trace_parameter *parameter = &trace_values(pass->trace)->parameters.items[range.first + index];
	assert_string_equal(parameter->name, made.name);
	assert_int_equal(parameter->enumeration, made.enumeration);
	assert_int_equal(parameter->type, made.type);
	assert_int_equal(parameter->size, made.size);
	assert_int_equal(parameter->word, made.word);
}

static void pass_marker(struct pass *pass)
{
	uint32_t number = pass->markers++;
	struct text name = any_text(pass);
	if (pass->writer)
		assert_int_equal(trace_write_static_probe(pass->writer, name.bytes), number);
	else
		assert_string_equal(trace_values(pass->trace)->static_probes.items[number], name.bytes);
	for (uint32_t i = 0, count = below(pass, 4); i < count; i++)
		pass_parameter(pass, number, i);
}

static void pass_all(struct pass *pass, unsigned count)
{
	// What a kind must refer to comes before it.
	static void (*const kinds[])(struct pass * pass) = {
		pass_process, pass_thread, pass_module,    pass_function, pass_skipped,     pass_texts,
		pass_frame,   pass_lock,   pass_goroutine, pass_demotion, pass_enumeration, pass_marker,
	};
	for (unsigned i = 0; i < count; i++) {
		kinds[i < ARRAY_SIZE(kinds) ? i : below(pass, ARRAY_SIZE(kinds))](pass);
		bool ends_chunk = !below(pass, 50);
		if (ends_chunk && pass->writer)
			trace_writer_flush(pass->writer);
	}
}

TEST(random_records)
{
	for (unsigned seed = 1; seed <= 40; seed++) {
		struct encoder encoder;
		struct pass writing = {.random = {seed}, .processes = 1, .modules = 1};
		struct pass checking = writing;
		sample_begin(&encoder, 0, 0);
		writing.writer = encoder.writer;
		pass_all(&writing, 12 * seed * seed);
		struct trace *trace = sample_finish(&encoder);
		assert_null(trace->damage);
		assert_int_equal(trace->functions.count, writing.functions);
		assert_int_equal(trace->threads.count, writing.threads);
		checking.trace = trace;
		pass_all(&checking, 12 * seed * seed);
		assert_int_equal(trace->roots.count, checking.roots);
		trace_destroy(trace);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(random_records),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
