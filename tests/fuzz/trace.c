// Reads a trace. An input that starts like a trace is one. Any other is a script for building one, so that it gets
// past the checksums and the compression: a byte of options, and then steps.
#include "fuzz.h"

#include "features/values/format.h"

#include <xxhash.h>
#include <zstd.h>

enum {
	THREADS = 4,
	FUNCTIONS = 4,
	LOCKS = 3,
	MAX_SCRIPTED_EVENTS = 4096
};

enum step {
	STEP_RUN,        // well-formed events, in any order
	STEP_FLUSH,      // ends their chunk
	STEP_COLUMNS,    // a chunk of events with any bytes in its columns
	STEP_RECORD,     // one record of any type, with any fields
	STEP_RECORDS,    // a chunk of records with any bytes
	STEP_CHECKPOINT, // with small numbers for its state
	STEP_COUNT,
};

struct builder {
	byte_vec file, columns[COLUMN_COUNT];
};

static uint64_t checksum_of(struct chunk_header header, const uint8_t *payload)
{
	return XXH3_64bits_withSeed(payload, header.size, (uint64_t)header.size << 32 | header.type);
}

static void append_column(byte_vec *payload, const byte_vec *column)
{
	static ZSTD_CCtx *compressor;
	REQUIRE(compressor || (compressor = ZSTD_createCCtx()));
	size_t bound = ZSTD_compressBound(column->count);
	AUTO_FREE uint8_t *packed = must_calloc(bound, 1);
	size_t size = ZSTD_compressCCtx(compressor, packed, bound, column->items, column->count, 1);
	REQUIRE(!ZSTD_isError(size));
	uint32_t sizes[] = {(uint32_t)column->count, (uint32_t)size};
	bytes_append(payload, sizes, sizeof(sizes));
	bytes_append(payload, packed, size);
}

// Empties the columns.
static void append_chunk(byte_vec *file, enum chunk_type type, byte_vec *columns)
{
	AUTO_VEC byte_vec payload = {0};
	for (size_t i = 0; i < (type == CHUNK_EVENTS ? COLUMN_COUNT : type == CHUNK_CHECKPOINT ? 2 : 1); i++) {
		append_column(&payload, &columns[i]);
		VEC_FREE(&columns[i]);
	}
	struct chunk_header header = {type, (uint32_t)payload.count};
	header.checksum = checksum_of(header, payload.items);
	bytes_append(file, &header, sizeof(header));
	bytes_append(file, payload.items, payload.count);
}

static void append_record(byte_vec *records, uint8_t type, const void *fields, size_t size)
{
	bytes_uleb(records, type);
	bytes_uleb(records, size);
	bytes_append(records, fields, size);
}

// Fields are a count of numbers, the numbers, and then strings.
#define APPEND_RECORD(records, type, ...)                                                                              \
	append_record(records, type, (const uint8_t[]){__VA_ARGS__}, sizeof((const uint8_t[]){__VA_ARGS__}))

static void append_preamble(byte_vec *file)
{
	byte_vec records = {0};
	bytes_append(file, &(struct file_header){TRACE_MAGIC, TRACE_VERSION}, sizeof(struct file_header));
	APPEND_RECORD(&records, RECORD_START, 7, 0, 0, 0, 0, 0xff, 0x7f, 0, RECORDED_SCHED | RECORDED_LOCKS);
	APPEND_RECORD(&records, RECORD_MODULE, 1, 1, 'm', 0);
	for (unsigned i = 0; i < THREADS; i++) {
		APPEND_RECORD(&records, RECORD_PROCESS, 1, i);
		APPEND_RECORD(&records, RECORD_THREAD, 2, i / 2, i);
	}
	for (unsigned i = 0; i < FUNCTIONS; i++)
		APPEND_RECORD(&records, RECORD_FUNCTION, 2, 0, i, '.', '_', i % 2 ? 'C' : 'c', 'f', 'u', 'n', 'c', '_',
			      '0' + i, 0);
	for (unsigned i = 0; i < LOCKS; i++) {
		APPEND_RECORD(&records, RECORD_FRAME, 2, i, i + 1);
		APPEND_RECORD(&records, RECORD_LOCK, 4, 0, i, i * i, i);
	}
	APPEND_RECORD(&records, RECORD_STATIC_PROBE, 0, 'p', 0);
	APPEND_RECORD(&records, RECORD_ENUMERATOR, 2, 0, 1, 'e', 0);
	for (unsigned i = 0; i < PARAMETER_ROLE_COUNT * VALUE_TYPE_COUNT; i++)
		APPEND_RECORD(&records, RECORD_PARAMETER, 6, i / VALUE_TYPE_COUNT, 0, i % VALUE_TYPE_COUNT, 4, i % 2,
			      i % 2);
	append_chunk(file, CHUNK_RECORDS, &records);
}

// Mostly from a small set, so that tickets and stack pointers meet again.
static uint64_t take_number(struct cursor *script)
{
	uint8_t byte = cursor_u8(script);
	return byte == UINT8_MAX ? cursor_u64(script) : (uint64_t)(byte & 15) << (byte >> 4) * 3;
}

static void add_event(byte_vec *columns, struct cursor *script)
{
	static const uint8_t kinds[16] = {EVENT_ENTER,  EVENT_ENTER, EVENT_ENTER, EVENT_EXIT,
					  EVENT_EXIT,   EVENT_PROBE, EVENT_TAIL,  EVENT_TAIL_BLIND,
					  EVENT_SWITCH, EVENT_STALL, EVENT_LOST,  EVENT_SIGNAL_STACK,
					  EVENT_SPAWN,  EVENT_BORN,  EVENT_END,   EVENT_SUSPEND};
	static const uint8_t go_kinds[16] = {
		EVENT_TASK_RUN,     EVENT_TASK_RUN,     EVENT_TASK_LEAVE,  EVENT_TASK_LEAVE,
		EVENT_TASK_STATE,   EVENT_TASK_STATE,   EVENT_TASK_STATE,  EVENT_TASK_BORROW,
		EVENT_TASK_RELEASE, EVENT_TASK_FOREIGN, EVENT_GC,          EVENT_GC,
		EVENT_GC,           EVENT_TASK_CREATE,  EVENT_TASK_LABELS, EVENT_GO_SIGNAL};
	static const uint8_t wait_kinds[8] = {EVENT_LOCK,    EVENT_SYSCALL, EVENT_SYSCALL_END, EVENT_OFF_CPU,
					      EVENT_CHANNEL, EVENT_COUNT,   EVENT_ELIDED,      EVENT_TOTALS};
	uint8_t choice = cursor_u8(script), delta = cursor_u8(script);
	bool waits = delta % 8 == 2, go = waits || delta % 4 == 1;
	static const uint8_t value_kinds[4] = {EVENT_ENTER_WITH, EVENT_ENTER_WITH, EVENT_EXIT_WITH, EVENT_STATIC_PROBE};
	uint8_t kind = delta % 8 == 6 ? value_kinds[choice % 4]
		       : waits        ? wait_kinds[choice % 8]
				      : (go ? go_kinds : kinds)[choice % 16];
	uint16_t symbol = (uint16_t)columns[COLUMN_DELTAS].count;
	bytes_uleb(&columns[COLUMN_SHAPES], kind);
	bytes_uleb(&columns[COLUMN_SHAPES], kind == EVENT_GC ? choice / 16
					    : go && kind != EVENT_COUNT && kind != EVENT_TOTALS
						    ? cursor_u8(script)
						    : choice / 16 % FUNCTIONS);
	bytes_sleb(&columns[COLUMN_SHAPES], choice / 64 == 3 ? (int32_t)take_number(script) : 8 * (choice / 64 - 1));
	bytes_append(&columns[COLUMN_SYMBOLS], &symbol, sizeof(symbol));
	bytes_append(&columns[COLUMN_DELTAS], &delta, 1);
	if (delta == DELTA_ESCAPE)
		bytes_uleb(&columns[COLUMN_EXTRAS], take_number(script));
	if (kind >= FIRST_EVENT_WITH_VALUE)
		bytes_uleb(&columns[COLUMN_EXTRAS], go || delta % 8 == 6 ? delta / 64 : take_number(script));
	if (kind < FIRST_EVENT_WITH_MORE)
		return;
	VEC_PUSH(&columns[COLUMN_EXTRAS], choice / 32);
	for (unsigned i = 0; i < choice / 32; i++)
		VEC_PUSH(&columns[COLUMN_EXTRAS], cursor_u8(script) % 8);
}

static void add_run(byte_vec *columns, struct cursor *script)
{
	uint8_t thread_and_round = cursor_u8(script) % (2 * THREADS), count = cursor_u8(script) % 32 + 1;
	size_t extras_start = columns[COLUMN_EXTRAS].count;
	for (unsigned i = 0; i < count; i++)
		add_event(columns, script);
	bytes_uleb(&columns[COLUMN_RUNS], thread_and_round);
	bytes_uleb(&columns[COLUMN_RUNS], count);
	bytes_uleb(&columns[COLUMN_RUNS], columns[COLUMN_EXTRAS].count - extras_start);
	bytes_uleb(&columns[COLUMN_RUNS], take_number(script));
	bytes_uleb(&columns[COLUMN_RUNS], take_number(script));
}

static void take_bytes(struct cursor *script, byte_vec *bytes)
{
	size_t size = cursor_u8(script);
	size = MIN(size, cursor_left(script));
	bytes_append(bytes, cursor_take(script, size), size);
}

static void flush(struct builder *builder)
{
	if (builder->columns[COLUMN_DELTAS].count)
		append_chunk(&builder->file, CHUNK_EVENTS, builder->columns);
}

static void take_step(struct builder *builder, struct cursor *script)
{
	// Each chunk costs the reader a thread, so most bytes ask for a run.
	uint8_t choice = cursor_u8(script);
	enum step step = choice < 4 * STEP_COUNT ? choice % STEP_COUNT : STEP_RUN;
	byte_vec columns[COLUMN_COUNT] = {0};
	if (step == STEP_RUN && builder->columns[COLUMN_DELTAS].count < MAX_SCRIPTED_EVENTS) {
		add_run(builder->columns, script);
	} else if (step == STEP_COLUMNS) {
		for (size_t i = 0; i < COLUMN_COUNT; i++)
			take_bytes(script, &columns[i]);
		append_chunk(&builder->file, CHUNK_EVENTS, columns);
	} else if (step == STEP_RECORD) {
		AUTO_VEC byte_vec fields = {0};
		take_bytes(script, &fields);
		append_record(columns, cursor_u8(script) % 24, fields.items, fields.count);
		append_chunk(&builder->file, CHUNK_RECORDS, columns);
	} else if (step == STEP_RECORDS) {
		take_bytes(script, columns);
		append_chunk(&builder->file, CHUNK_RECORDS, columns);
	} else if (step == STEP_CHECKPOINT) {
		flush(builder);
		bytes_uleb(&columns[0], take_number(script));
		take_bytes(script, &columns[1]);
		VEC_EACH(byte, &columns[1])
			*byte = *byte & 8 ? 0 : *byte % 4;
		append_chunk(&builder->file, CHUNK_CHECKPOINT, columns);
	} else {
		flush(builder);
	}
}

static void read_file(const byte_vec *file, uint8_t options)
{
	AUTO_CLOSE int fd = fuzz_file(file->items, file->count);
	AUTO_FREE char *path = must_format("/proc/self/fd/%d", fd);
	struct trace *trace;
	if (fuzz_refused(trace_open(path, &trace)))
		return;
	fuzz_read_trace(trace, options);
	trace_destroy(trace);
}

// Lets damage to a real trace reach the columns' sizes and frames. Returns whether there was any.
static bool repair_checksums(byte_vec *file)
{
	bool changed = false;
	struct cursor chunks = cursor_over(file->items, file->count);
	cursor_take(&chunks, sizeof(struct file_header));
	struct chunk_header header;
	for (const uint8_t *start; (start = cursor_take(&chunks, sizeof(header)));) {
		memcpy(&header, start, sizeof(header));
		const uint8_t *payload = cursor_take(&chunks, header.size);
		if (!payload || header.checksum == checksum_of(header, payload))
			continue;
		header.checksum = checksum_of(header, payload);
		memcpy(file->items + (start - file->items), &header, sizeof(header));
		changed = true;
	}
	return changed;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct builder builder = {0};
	if (size && data[0] == (uint8_t)TRACE_MAGIC[0]) {
		bytes_append(&builder.file, data, size);
		read_file(&builder.file, 0);
		if (repair_checksums(&builder.file))
			read_file(&builder.file, (uint8_t)size);
	} else {
		struct cursor script = cursor_over(data, size);
		uint8_t options = cursor_u8(&script);
		append_preamble(&builder.file);
		while (cursor_left(&script))
			take_step(&builder, &script);
		flush(&builder);
		read_file(&builder.file, options);
	}
	VEC_FREE(&builder.file);
	return 0;
}
