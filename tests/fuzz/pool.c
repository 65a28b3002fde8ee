// Plays a program that writes what it likes to its event pool between the recorder's rounds. Whatever that is, the
// trace must come out sound. The input is a byte of options for reading it back, and then steps.
#include "fuzz.h"

#include "capture/pool_reader.h"
#include "probes/plan.h"
#include "protocol/points.h"

enum {
	POOL_BLOCKS = 8,
	FUNCTIONS = 4,
	FUNCTION_SIZE = 16,
	GUEST_TICKET = 1,
	MAX_ROUNDS = 100
};

enum step {
	STEP_TAKE,   // announces a block, with a plausible header
	STEP_APPEND, // publishes plausible slots
	STEP_SEAL,
	STEP_ROUND,
	STEP_FLUSH,
	STEP_SCRIBBLE_CONTROL,
	STEP_SCRIBBLE_HEADER,
	STEP_SCRIBBLE_SLOTS,
	STEP_COUNT,
};

// The thread ids in the pool are made up, so they are not looked up.
pid_t unknown_tid(pid_t pid, uint32_t inner_tid) __asm__("__wrap_procfs_outer_tid");

pid_t unknown_tid(pid_t pid, uint32_t inner_tid)
{
	(void)pid, (void)inner_tid;
	return 0;
}

static uint32_t function_at(const struct module_table *table, uint64_t address)
{
	return address < table->code_end ? (uint32_t)(address / FUNCTION_SIZE) : NO_INDEX;
}

static uint64_t address_of(const struct module_table *table, uint32_t index)
{
	(void)table;
	return (uint64_t)index * FUNCTION_SIZE;
}

static const char *symbol_of(const struct module_table *table, uint32_t index)
{
	static const char *const symbols[FUNCTIONS] = {"", "pthread_join", "runtime.chanrecv", "sem_post"};
	(void)table;
	return symbols[index];
}

static void names_of(const struct module_table *table, uint32_t index, string_vec *names)
{
	VEC_PUSH(names, must_format("f%s", symbol_of(table, index)));
}

static const struct module_table *sample_table(void)
{
	static const struct module_lookups lookups = {
		.function_at = function_at, .address_of = address_of, .symbol_of = symbol_of, .names_of = names_of};
	static struct binary binary;
	static struct plan plan;
	static const struct module_table table = {
		.lookups = &lookups,
		.path = "/m",
		.name = "m",
		.build_id = "",
		.function_count = FUNCTIONS,
		.code_end = FUNCTIONS * FUNCTION_SIZE,
		.binary = &binary,
		.plan = &plan,
	};
	return &table;
}

// The clock is the input's too, so that a failure repeats.
static void run_round(struct pool_reader *reader, struct sink *sink, uint64_t ns)
{
	struct clock *clock = &sink->clock;
	clock->previous = clock->latest;
	clock->latest = (struct clock_sample){clock->latest.ticks + 2 * ns, clock->latest.ns + ns};
	clock->rate = clock->average_rate = INT64_C(1) << 31;
	sink_begin_round(sink, clock_latest_ns(clock));
	AUTO_VEC unread_vec unread = {0};
	pool_reader_collect(reader, sink, &unread);
	pool_reader_drain(reader, sink, clock->latest.ticks);
	REQUIRE(reader->supply.free_count < reader->supply.allocated &&
		reader->supply.allocated <= reader->supply.capacity);
}

static void take_block(struct pool_reader *reader, struct block_header *header, uint32_t index, uint8_t choice)
{
	*header = (struct block_header){BLOCK_HEADER_SIZE, .stream = choice % 4, .sequence = choice / 4 % 4,
					.tid = choice % 4, .guest = choice / 64, .counter_page = choice / 16 == 3};
	reader->control->taken[0] |= UINT64_C(1) << index;
}

// The last feature has the most points, and gets half of the choices.
static uint32_t point_word(uint8_t choice)
{
	if (choice & 0x40)
		return POINT_WORD(FIRST_POINT_OF(FEATURE_COUNT - 1) + choice % 64, 0);
	return POINT_WORD(FIRST_POINT_OF(choice / 16 % 4) + choice % 16, 0);
}

static void append_slots(struct block_header *header, uint64_t ticks, struct cursor *script)
{
	for (unsigned count = cursor_u8(script) % 16 + 1; count--;) {
		uint32_t offset = header->head % BLOCK_SIZE / SLOT_SIZE * SLOT_SIZE;
		uint8_t word = cursor_u8(script), later = cursor_u8(script);
		struct slot slot = {word == WORD_VALUE ? later : ticks + later, word & 0x80 ? point_word(word) : word,
				    8U * cursor_u8(script)};
		memcpy((uint8_t *)header + offset, &slot, sizeof(slot));
		header->head = offset + SLOT_SIZE;
	}
}

static void scribble(void *memory, size_t size, struct cursor *script)
{
	size_t offset = cursor_unsigned(script, 2) % size, length = cursor_u8(script) % 32;
	length = MIN(MIN(length, size - offset), cursor_left(script));
	if (length)
		memcpy((uint8_t *)memory + offset, cursor_take(script, length), length);
}

static void play(struct pool_reader *reader, struct sink *sink, struct cursor script)
{
	for (unsigned rounds = 0; cursor_left(&script) && rounds < MAX_ROUNDS;) {
		uint8_t choice = cursor_u8(&script);
		uint32_t index = choice / STEP_COUNT % (POOL_BLOCKS - 1) + 1;
		struct block_header *header =
			(struct block_header *)(reader->supply.memory + (size_t)index * BLOCK_SIZE);
		switch (choice % STEP_COUNT) {
		case STEP_TAKE:
			take_block(reader, header, index, cursor_u8(&script));
			break;
		case STEP_APPEND:
			append_slots(header, sink->clock.latest.ticks, &script);
			break;
		case STEP_SEAL:
			header->sealed = 1;
			break;
		case STEP_ROUND:
			run_round(reader, sink, UINT64_C(1) << cursor_u8(&script) % 40);
			rounds++;
			break;
		case STEP_FLUSH:
			encoder_flush(&sink->encoder);
			break;
		case STEP_SCRIBBLE_CONTROL:
			scribble(reader->control, sizeof(*reader->control), &script);
			break;
		case STEP_SCRIBBLE_HEADER:
			scribble(header, sizeof(*header), &script);
			break;
		default:
			scribble((uint8_t *)header + BLOCK_HEADER_SIZE, BLOCK_SIZE - BLOCK_HEADER_SIZE, &script);
		}
	}
	run_round(reader, sink, NS_PER_US);
	pool_reader_finish(reader, sink, END_PROCESS);
}

static struct trace_end record(struct trace_writer *writer, struct cursor script)
{
	AUTO(sink_deinit) struct sink sink;
	sink_init(&sink, writer, NULL, false, (struct probe_cost){1000});
	sink.clock = (struct clock){0};
	sink_start(&sink, &(struct trace_start){.probe_cost_ps = 1000, .version = "", "", ""});
	struct module_report report = {
		.table = sample_table(), .traits = NEW_ARRAY(uint8_t, FUNCTIONS), .in_scope = true};
	dictionary_take_report(&sink.dictionary, &report);
	code_view_vec views = {0};
	VEC_PUSH(&views, (struct code_view){.table = report.table});
	bitmap_init(&views.items->coverage, 0, FUNCTIONS);
	bitmap_add(&views.items->coverage, 1);

	struct pool_reader *reader;
	int fd = fuzz_file("", 0);
	REQUIRE(!ftruncate(fd, POOL_BLOCKS * BLOCK_SIZE));
	REQUIRE(!pool_reader_create(fd, POOL_BLOCKS * BLOCK_SIZE, getpid(), SUPPLY_WAITS, &reader));
	reader->code.trace_process = sink_add_process(&sink, &(struct trace_process){.pid = 1, .command = "owner"});
	VEC_PUSH(&reader->guests,
		 (struct guest){GUEST_TICKET, getpid(),
				sink_add_process(&sink, &(struct trace_process){
								.pid = 2, .parent_pid = 1, .command = "guest"})});
	code_views_replace(&reader->code, &sink.dictionary, views);
	play(reader, &sink, script);
	pool_reader_destroy(reader);
	encoder_flush(&sink.encoder);
	return (struct trace_end){clock_latest_ns(&sink.clock), sink.tallies.events, sink.tallies.calls,
				  sink.tallies.lost_events};
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct cursor script = cursor_over(data, size);
	uint8_t options = cursor_u8(&script);
	AUTO_FREE char *path = must_format("pool-%d.trace", getpid());
	struct trace_writer *writer;
	REQUIRE(!trace_writer_create(path, &writer));
	trace_writer_commit(writer);

	struct trace_end end = record(writer, script);
	trace_write_end(writer, &end);
	REQUIRE(!trace_writer_close(writer, NULL));

	struct trace *trace;
	REQUIRE(!trace_open(path, &trace) && !unlink(path));
	struct walk_summary summary = fuzz_read_trace(trace, options);
	REQUIRE(!trace->damage && summary.events == end.events);
	REQUIRE(summary.calls == end.calls || (options & OPTION_TO));
	REQUIRE(summary.complete == !end.lost_events);
	trace_destroy(trace);
	return 0;
}
