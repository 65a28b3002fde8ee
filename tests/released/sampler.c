// Writes a small trace with every kind of record and event, to the file that its argument names. A second argument
// asks for another: "attached" has the events that only an attach or a snapshot has, and "source" has places.
#include "features/go/format.h"
#include "features/locks/format.h"
#include "features/sched/format.h"
#include "features/values/format.h"
#include "trace/encoder.h"

enum function {
	MAIN,
	ADD,
	HELPER,
	HOT,
	WORKER,
	HANDLER,
	FIBER,
	SHORT,
	SERVE,
	COPY,
	INLINED,
	SCRIPT,
	GENERATED,
};

enum place {
	AT_INLINED,
	AT_SCRIPT,
	AT_GENERATED,
};

enum frame {
	IN_MAIN,
	IN_WORKER,
	IN_ADD,
	IN_COPY,
	IN_SCRIPT,
	IN_GENERATED,
};

enum text {
	FUTEX,
	WAKER,
	RECEIVE
};

enum {
	BEGIN_NS = 1000,
	STEP_NS = 1000,
	TOP = 0x70000000,
	OTHER = 0x50000000,
	TICKET = 9,
	LOCK = 0,
};

#define MORE(...)                                                                                                      \
	{                                                                                                              \
		(const uint8_t[]){__VA_ARGS__}, sizeof((const uint8_t[]){__VA_ARGS__})                                 \
	}

static const struct step {
	uint32_t thread, kind, detail, sp;
	uint64_t value;
	struct column_data more;
} STEPS[] = {
	// Values, a static probe and both kinds of tail call.
	{0, EVENT_ENTER_WITH, ADD, TOP - 16, 2, MORE(1, 8, 1 << 2, 3, 0, 't', 'e', 'a')},
	{0, EVENT_STATIC_PROBE, 0, TOP - 24, 1, MORE(0x7e)},
	{0, EVENT_ENTER, HELPER, TOP - 32},
	{0, EVENT_TAIL, 0, TOP - 32},
	{0, EVENT_EXIT, 0, TOP - 32},
	{0, EVENT_ENTER, HELPER, TOP - 32},
	{0, EVENT_TAIL_BLIND, 0, TOP - 32},
	{0, EVENT_PROBE, 0, TOP - 16},
	// Samples: in an untraced callee, in a probe, in the kernel, and one that is late.
	{0, EVENT_SAMPLE, SAMPLE_WHOLE, TOP - 16, 1000, MORE(IN_COPY + 1)},
	{0, EVENT_SAMPLE, SAMPLE_IN_WEFT, TOP - 16, 900, MORE(0)},
	{0, EVENT_SAMPLE, SAMPLE_IN_KERNEL, TOP - 16, 1100, MORE(0)},
	{0, EVENT_SAMPLE, SAMPLE_LATE | SAMPLE_WHOLE, TOP - 16, 1000, MORE(IN_MAIN + 1)},
	{0, EVENT_STALL, 0, TOP - 16, 400},
	{0, EVENT_EXIT_WITH, 0, TOP - 16, 1, MORE(42)},
	// The same mode twice, with results of 50 and of 3 less.
	{0, EVENT_ENTER_WITH, ADD, TOP - 16, 1 + WORDS_ARE_RELATIVE, MORE(1)},
	{0, EVENT_EXIT_WITH, 0, TOP - 16, 1 + WORDS_ARE_RELATIVE, MORE(50)},
	{0, EVENT_ENTER_WITH, ADD, TOP - 16, 1 + WORDS_ARE_RELATIVE, MORE(0)},
	{0, EVENT_EXIT_WITH, 0, TOP - 16, 1 + WORDS_ARE_RELATIVE, MORE(0x7d)},
	// A page fault, and a lock that is waited for.
	{0, EVENT_OFF_CPU, OFF_CPU_FAULT, TOP, 500, MORE(0, 0, 0)},
	{0, EVENT_ALLOCATED, 5, TOP, 0x4000},
	{0, EVENT_LOCK, LOCK_ACQUIRED, TOP, OBJECT_AND_STACK(LOCK, 1)},
	{1, EVENT_ENTER, WORKER, OTHER},
	{1, EVENT_SYSCALL, FUTEX, OTHER, OBJECT_AND_STACK(LOCK, 2)},
	{0, EVENT_LOCK, LOCK_RELEASED, TOP, OBJECT_AND_STACK(LOCK, 0)},
	{0, EVENT_LOCK, LOCK_WAKES, TOP, OBJECT_AND_STACK(LOCK, 1)},
	{1, EVENT_OFF_CPU, 0, OTHER, 2500, MORE(101, 101, WAKER + 1)},
	{1, EVENT_SYSCALL_END, 0, OTHER, true},
	{1, EVENT_CHANNEL, CHANNEL_FUTEX, OTHER, 0x4000},
	{1, EVENT_LOCK, LOCK_ACQUIRED | LOCK_STEP_WAS_HELD, OTHER, OBJECT_AND_STACK(LOCK, 2)},
	{1, EVENT_LOCK, LOCK_RELEASED, OTHER, OBJECT_AND_STACK(LOCK, 0)},
	// What was left out in each way.
	{1, EVENT_ELIDED, 0, OTHER, 4, MORE(20, 2)},
	{1, EVENT_TOTALS, SHORT, OTHER, 2, MORE(20, 20, 2, 2, 10, 10, 10, 2)},
	{1, EVENT_COUNT, HOT, OTHER, 1000},
	{1, EVENT_LOST, 0, OTHER, 6},
	{1, EVENT_EXIT, 0, OTHER},
	{1, EVENT_END, 0, OTHER, END_THREAD},
	// A signal stack, a coroutine and a fork.
	{0, EVENT_SIGNAL_STACK, 0, OTHER, 4096},
	{0, EVENT_ENTER, HANDLER, OTHER - 64},
	{0, EVENT_EXIT, 0, OTHER - 64},
	{0, EVENT_SUSPEND, 0, TOP - 8, TOP - 8},
	{0, EVENT_SWITCH, EVENT_SWITCH_SAVES, OTHER, OTHER},
	{0, EVENT_ENTER, FIBER, OTHER - 8},
	{0, EVENT_SUSPEND, 0, OTHER - 16, OTHER - 16},
	{0, EVENT_SWITCH, EVENT_SWITCH_SAVES, TOP - 8, TOP - 8},
	{0, EVENT_SPAWN, 0, TOP - 8, TICKET},
	{2, EVENT_BORN, 0, TOP - 8, TICKET},
	{2, EVENT_ENTER, HOT, TOP - 16},
	{2, EVENT_END, 0, TOP - 16, END_PROCESS},
	// Goroutines and a collection.
	{3, EVENT_TASK_RUN, 0, -8, 1},
	{3, EVENT_TASK_CREATE, 0, -8, 2, MORE(SERVE + 1, SERVE + 1)},
	{3, EVENT_TASK_LABELS, 0, -8, 0, MORE('r', 'o', 'l', 'e', 0, 'a', 0)},
	{3, EVENT_ENTER, SERVE, -16},
	{3, EVENT_TASK_FOREIGN, 0, -16},
	{3, EVENT_GC, GC_CYCLE_BEGIN, -16},
	{3, EVENT_GC, GC_STOP_WORLD, -16},
	{3, EVENT_GC, GC_WORLD_STOPPED, -16},
	{3, EVENT_GC, GC_WORLD_STARTED, -16},
	{3, EVENT_GC, GC_SUSPEND_BEGIN, -16, 1},
	{3, EVENT_GC, GC_SIGNAL_SENT, -16},
	{3, EVENT_GO_SIGNAL, 0, -16, 0, MORE(SERVE + 1)},
	{3, EVENT_GC, GC_SUSPEND_END, -16},
	{3, EVENT_TASK_LEAVE, 0, -24},
	{3, EVENT_TASK_STATE, TASK_STATE_CHANGE(TASK_RUNNING, TASK_WAITING, RECEIVE + 1), -24, 1},
	{3, EVENT_TASK_BORROW, 0, TOP, 2},
	{3, EVENT_TASK_STATE, TASK_STATE_CHANGE(TASK_WAITING, TASK_RUNNABLE, RECEIVE + 1), TOP, 1},
	{3, EVENT_TASK_RELEASE, 0, TOP},
	{3, EVENT_TASK_RUN, 0, -24, 1},
	{3, EVENT_EXIT, 0, -16},
	{3, EVENT_END, 0, -16, END_RECORDING},
	{0, EVENT_END, 1, TOP, END_PROCESS},
};

// For a second trace: two threads that were found asleep, one of them waiting for the other's lock.
static const struct step ATTACHED_STEPS[] = {
	{0, EVENT_FOUND, MAIN, TOP},
	{0, EVENT_FOUND, ADD, TOP - 16},
	{1, EVENT_FOUND, WORKER, OTHER},
	{1, EVENT_HOLDER, LOCK, OTHER, 100},
	{1, EVENT_SYSCALL, FUTEX, OTHER, OBJECT_AND_STACK(LOCK, 2)},
	{0, EVENT_EXIT, 0, TOP - 16},
	{1, EVENT_END, 0, OTHER, END_RECORDING},
	{0, EVENT_END, 0, TOP, END_RECORDING},
};

static const struct step SOURCE_STEPS[] = {
	{0, EVENT_ENTER, MAIN, TOP},
	{0, EVENT_SAMPLE, SAMPLE_WHOLE, TOP, 1000, MORE(IN_SCRIPT + 1)},
	{0, EVENT_SAMPLE, SAMPLE_WHOLE, TOP, 1000, MORE(IN_GENERATED + 1)},
	{0, EVENT_ENTER, ADD, TOP - 16},
	{0, EVENT_SAMPLE, SAMPLE_WHOLE, TOP - 16, 1000, MORE(IN_ADD + 1, AT_INLINED + 1)},
	{0, EVENT_ENTER, HELPER, TOP - 32},
	{0, EVENT_EXIT, 0, TOP - 32},
	{0, EVENT_EXIT, 0, TOP - 16},
	{0, EVENT_END, 0, TOP, END_PROCESS},
};

#define END_NS (BEGIN_NS + ARRAY_SIZE(STEPS) * STEP_NS)

static void write_program(struct trace_writer *writer)
{
	static char *symbols[] = {"main",  "_ZN4Cart3addEiPKc", "helper", "hot", "worker", "handler", "fiber",
				  "short", "main.serve"};
	uint32_t shop = trace_write_process(writer, 100, 1, "shop --open", ORIGIN_NEW);
	trace_write_thread_name(writer, trace_write_thread(writer, shop, 100), "shop");
	trace_write_thread(writer, shop, 101);
	trace_write_thread(writer, trace_write_process(writer, 102, 100, "shop --open", ORIGIN_NEW), 102);
	trace_write_thread(writer, trace_write_process(writer, 102, 100, "ledger", ORIGIN_EXEC), 102);
	trace_write_module_counts(writer, trace_write_module(writer, "/srv/shop", "0123abcd", false), 9, 8);
	trace_write_module(writer, "/srv/ledger", "", true);
	trace_write_skipped(writer, 0, 0x2000, "tiny", "is too short");
	for (uint32_t i = 0; i < ARRAY_SIZE(symbols); i++)
		trace_write_function(writer, i == SERVE, 0x1000 + 16 * i,
				     FUNCTION_IS_TRACED | (i == MAIN ? FUNCTION_IS_ROOT : 0),
				     &(string_vec){&symbols[i], 1});
	uint32_t library = trace_write_module(writer, "/lib/libcopy.so", "", false);
	trace_write_function(writer, library, 0x1000, FUNCTION_IS_UNTRACED, &(string_vec){(char *[]){"copy"}, 1});
	trace_write_unpatched_module(writer, library);
	trace_write_source(writer, ADD, "cart.cc", 12);
}

static void write_details(struct trace_writer *writer)
{
	trace_write_notice(writer, "this trace was not recorded, but made up");
	trace_write_gap(writer, "sudo ran untraced: it gains privileges");
	trace_write_text(writer, "futex");
	trace_write_text(writer, "shop");
	trace_write_text(writer, "chan receive");
	trace_write_task(writer,
			 &(struct trace_task){1, 2, SERVE, NO_INDEX, TASK_RUNNABLE, NO_INDEX, .time_ns = BEGIN_NS});
	trace_write_frame(writer, 0, MAIN + 1, 0);
	trace_write_frame(writer, 0, WORKER + 1, 0);
	trace_write_frame(writer, IN_MAIN + 1, ADD + 1, 0);
	trace_write_frame(writer, IN_ADD + 1, COPY + 1, 0);
	trace_write_lock_name(writer, trace_write_lock(writer, 0, 0x4000, LOCK_MUTEX, 1), "till.lock");
	trace_write_demotion(writer, &(struct trace_demotion){BEGIN_NS, 0, HOT, DEMOTED_TO_COUNTED});
	trace_write_demotion(writer, &(struct trace_demotion){END_NS, 0, HOT, DEMOTED_NOT});
	trace_write_estimate(writer, &(struct trace_estimate){COPY, 500, 40});
	trace_write_enumerator(writer, 0, 1, "RETAIL");
	trace_write_parameter(writer, ROLE_ARGUMENT, ADD, &(struct trace_parameter){"mode", 1, VALUE_SIGNED, 4, 0});
	trace_write_parameter(writer, ROLE_ARGUMENT, ADD, &(struct trace_parameter){"item", 0, VALUE_STRING, 8, 1});
	trace_write_parameter(writer, ROLE_RESULT, ADD, &(struct trace_parameter){"", 0, VALUE_UNSIGNED, 8, 0});
	trace_write_parameter(writer, ROLE_PROBE_ARGUMENT, trace_write_static_probe(writer, "shop:sale"),
			      &(struct trace_parameter){"", 0, VALUE_SIGNED, 4, 0});
}

static void write_places(struct trace_writer *writer)
{
	trace_write_function(writer, 0, 0, FUNCTION_IS_INLINED, &(string_vec){(char *[]){"price"}, 1});
	trace_write_function(writer, trace_write_module(writer, "[python]", "", false), 0, FUNCTION_IS_INTERPRETED,
			     &(string_vec){(char *[]){"Till.open"}, 1});
	trace_write_source(writer, SCRIPT, "till.py", 3);
	trace_write_function(writer, trace_write_module(writer, "[jit]", "", false), 0, FUNCTION_IS_GENERATED,
			     &(string_vec){(char *[]){"render"}, 1});
	trace_write_place(writer, ADD, 0x1014);
	trace_write_place(writer, SCRIPT, 5);
	trace_write_place(writer, NO_INDEX, 0x7f0000001000);
	trace_write_frame(writer, IN_MAIN + 1, SCRIPT + 1, AT_SCRIPT + 1);
	trace_write_frame(writer, IN_MAIN + 1, 0, AT_GENERATED + 1);

	uint32_t file = trace_write_text(writer, "cart.cc");
	uint32_t outer = trace_write_position(writer, &(struct trace_position){0, NO_INDEX, file, 14});
	uint32_t inner = trace_write_position(writer, &(struct trace_position){outer + 1, INLINED, file, 4});
	trace_write_place_position(writer, AT_INLINED, inner);
	trace_write_call_position(writer, ADD, HELPER, inner);
	trace_write_place_position(writer, AT_GENERATED,
				   trace_write_position(writer, &(struct trace_position){0, GENERATED, NO_INDEX, 0}));
	trace_write_name(writer, HELPER, &(string_vec){(char *[]){"round_up"}, 1});
}

// The first thread is inside main.
static void write_window(struct trace_writer *writer)
{
	static const uint64_t numbers[] = {1, 0, 0, 0, 0, 0, 2, 0, 0, 0, 0, 0, 0, 0, 0, MAIN, TOP, 0, 0};
	AUTO_VEC byte_vec state = {0};
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		bytes_uleb(&state, numbers[i]);
	trace_write_window(writer, BEGIN_NS, "weft got SIGUSR1");
	AUTO_VEC byte_vec starts = {0};
	bytes_uleb(&starts, BEGIN_NS / 4);
	trace_write_checkpoint(writer, BEGIN_NS, &state, &starts);
}

static void write_events(struct trace_writer *writer, const struct step *steps, size_t count)
{
	AUTO(encoder_deinit) struct encoder encoder;
	uint64_t last_ns[4] = {BEGIN_NS, BEGIN_NS, BEGIN_NS, BEGIN_NS};
	encoder_init(&encoder, writer);
	for (size_t i = 0; i < count; i++) {
		const struct step *step = &steps[i];
		uint64_t time_ns = BEGIN_NS + (i + 1) * STEP_NS;
		// A large change of the stack pointer gets no symbol, and relative words need one.
		bool is_relative = step->kind >= EVENT_ENTER_WITH && step->value >= WORDS_ARE_RELATIVE;
		uint32_t start_sp = is_relative ? step->sp : 0;
		encoder_begin_round(&encoder);
		encoder_begin_run(&encoder);
		encoder_add_event(&encoder, (struct shape){step->kind, step->detail, step->sp - start_sp},
				  time_ns - last_ns[step->thread], step->value,
				  cursor_over(step->more.bytes, step->more.size));
		encoder_end_run(&encoder, step->thread, last_ns[step->thread], start_sp);
		last_ns[step->thread] = time_ns;
	}
	encoder_flush(&encoder);
}

int main(int argc, char **argv)
{
	struct trace_writer *writer;
	if (argc < 2 || error_discard(trace_writer_create(argv[1], &writer)))
		return 2;
	trace_writer_commit(writer);
	trace_write_start(writer,
			  &(struct trace_start){1767225600 * NS_PER_S, CLOCK_KIND_TSC, .probe_cost_ps = 10000, 10000,
						"0.1.0", "example", "shop --open",
						RECORDED_SCHED | RECORDED_LOCKS | RECORDED_BUDGET | RECORDED_ARGUMENTS |
							RECORDED_STATIC_PROBES,
						KERNEL_BPF, .sample_source = SAMPLED_BY_PERF, .sample_hz = 1000000});
	write_program(writer);
	write_details(writer);
	if (argc > 2 && !strcmp(argv[2], "source")) {
		write_places(writer);
		write_events(writer, SOURCE_STEPS, ARRAY_SIZE(SOURCE_STEPS));
	} else if (argc > 2) {
		write_events(writer, ATTACHED_STEPS, ARRAY_SIZE(ATTACHED_STEPS));
	} else {
		write_window(writer);
		write_events(writer, STEPS, ARRAY_SIZE(STEPS));
	}
	trace_write_end(writer, &(struct trace_end){END_NS, ARRAY_SIZE(STEPS), 1012, 6});
	return error_discard(trace_writer_close(writer, NULL));
}
