#include "trace/writer.h"
#include "arch/machine.h"
#include "trace/checksum.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#define ZSTD_STATIC_LINKING_ONLY // for the number of one parameter, which is set only if the library knows it
#include <zstd.h>

enum {
	RECORDS_FLUSH_SIZE = 1 << 20,
	SKIMMING_LEVEL = -30,
	// So many values in a chunk mean that a program is making them about as fast as it can.
	FLOOD_SIZE = 1 << 20,
};

struct trace_writer {
	int fd;
	char *path, *temporary_path; // the second is NULL once the file has its name
	struct error *error;
	uint64_t size;
	ZSTD_CCtx *compressor, *entropy_coder, *skimmer;
	byte_vec records, fields, chunk;
	byte_vec held_records; // every chunk of them
	byte_vec *held_events; // for one in memory
	byte_vec *buffer;      // in place of the file, or NULL
	uint32_t record_counts[MAX_RECORD_TYPES];
};

static void write_bytes(struct trace_writer *writer, const void *bytes, size_t size)
{
	if (writer->buffer) {
		bytes_append(writer->buffer, bytes, size);
		return;
	}
	for (size_t done = 0; done < size && !writer->error;) {
		ssize_t step = write(writer->fd, (const uint8_t *)bytes + done, size - done);
		if (step < 0 && errno != EINTR)
			writer->error = error_from_errno("cannot write %s", writer->path);
		done += (size_t)MAX(step, 0);
		writer->size += (size_t)MAX(step, 0);
	}
}

static struct error *open_output(struct trace_writer *writer)
{
	struct stat status;
	bool exists = !stat(writer->path, &status);
	if (exists && !S_ISREG(status.st_mode)) {
		// A device or a pipe is written to, never replaced.
		writer->fd = open(writer->path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
	} else if (!*writer->path) {
		errno = ENOENT;
	} else if (!exists || !access(writer->path, W_OK)) {
		writer->temporary_path = must_format("%s.XXXXXX", writer->path);
		writer->fd = mkostemp(writer->temporary_path, O_CLOEXEC);
	}
	return writer->fd >= 0 ? NULL
			       : error_advise(error_from_errno("cannot write the trace to %s", writer->path),
					      "choose another file with -o");
}

static struct trace_writer *create(const char *path)
{
	struct trace_writer *writer = NEW(struct trace_writer);
	*writer = (struct trace_writer){
		.fd = -1,
		.path = must_strdup(path),
		.compressor = ZSTD_createCCtx(),
		.entropy_coder = ZSTD_createCCtx(),
		.skimmer = ZSTD_createCCtx(),
	};
	ZSTD_CCtx_setParameter(writer->compressor, ZSTD_c_compressionLevel, 1);
	// Time deltas repeat only by chance. Looking for matches in them costs more than all other work, and gains
	// nothing.
	ZSTD_CCtx_setParameter(writer->entropy_coder, ZSTD_c_compressionLevel, -10000);
	ZSTD_CCtx_setParameter(writer->entropy_coder, ZSTD_c_literalCompressionMode, ZSTD_ps_enable);
	ZSTD_CCtx_setParameter(writer->skimmer, ZSTD_c_compressionLevel, SKIMMING_LEVEL);
	return writer;
}

struct trace_writer *trace_writer_create_in_memory(byte_vec *events)
{
	struct trace_writer *writer = create("");
	writer->held_events = events;
	return writer;
}

struct trace_writer *trace_writer_create_buffer(byte_vec *chunks)
{
	struct trace_writer *writer = create("");
	writer->buffer = chunks;
	return writer;
}

void trace_write_chunks(struct trace_writer *writer, const byte_vec *chunks)
{
	trace_writer_flush(writer);
	write_bytes(writer, chunks->items, chunks->count);
}

void trace_write_records_of(struct trace_writer *writer, struct trace_writer *in_memory)
{
	trace_writer_flush(in_memory);
	trace_write_chunks(writer, &in_memory->held_records);
	bytes_append(&writer->held_records, in_memory->held_records.items, in_memory->held_records.count);
}

const byte_vec *trace_writer_records(struct trace_writer *writer)
{
	trace_writer_flush(writer);
	return &writer->held_records;
}

struct error *trace_writer_create(const char *path, struct trace_writer **out)
{
	struct trace_writer *writer = create(path);
	writer->error = open_output(writer);
	write_bytes(writer, &(struct file_header){TRACE_MAGIC, TRACE_VERSION, 0}, sizeof(struct file_header));
	if (writer->error)
		return trace_writer_close(writer, NULL);
	*out = writer;
	return NULL;
}

static struct error *take_name(struct trace_writer *writer)
{
	AUTO_FREE char *old = must_format("%s.old", writer->path);
	if (rename(writer->path, old) && errno != ENOENT)
		return error_advise(error_from_errno("cannot keep the previous trace as %s", old),
				    "choose another file with -o");
	if (rename(writer->temporary_path, writer->path))
		return error_from_errno("cannot write the trace to %s", writer->path);
	free(writer->temporary_path);
	writer->temporary_path = NULL;
	return NULL;
}

void trace_writer_commit(struct trace_writer *writer)
{
	if (writer->temporary_path && !writer->error)
		writer->error = take_name(writer);
}

struct error *trace_writer_close(struct trace_writer *writer, uint64_t *size)
{
	trace_writer_flush(writer);
	if (writer->fd >= 0 && writer->temporary_path)
		unlink(writer->temporary_path);
	if (writer->fd >= 0 && close(writer->fd) && !writer->error)
		writer->error = error_from_errno("cannot write %s", writer->path);
	struct error *error = writer->error;
	if (size)
		*size = writer->size;
	ZSTD_freeCCtx(writer->compressor);
	ZSTD_freeCCtx(writer->entropy_coder);
	ZSTD_freeCCtx(writer->skimmer);
	VEC_FREE(&writer->records);
	VEC_FREE(&writer->fields);
	VEC_FREE(&writer->chunk);
	VEC_FREE(&writer->held_records);
	free(writer->temporary_path);
	free(writer->path);
	free(writer);
	return error;
}

bool trace_writer_failed(const struct trace_writer *writer)
{
	return writer->error != NULL;
}

static void append_column(struct trace_writer *writer, ZSTD_CCtx *compressor, struct column_data column)
{
	byte_vec *chunk = &writer->chunk;
	uint32_t sizes[2] = {(uint32_t)column.size};
	size_t bound = ZSTD_compressBound(column.size);
	VEC_RESERVE(chunk, chunk->count + sizeof(sizes) + bound);
	size_t packed = compressor ? ZSTD_compress2(compressor, chunk->items + chunk->count + sizeof(sizes), bound,
						    column.bytes, column.size)
				   : SIZE_MAX;
	if (ZSTD_isError(packed)) {
		if (!writer->error)
			writer->error = error_create("cannot compress the trace: %s", ZSTD_getErrorName(packed));
		return;
	}
	sizes[1] = (uint32_t)packed;
	bytes_append(chunk, sizes, sizeof(sizes));
	chunk->count += packed;
}

static ZSTD_CCtx *compressor_for(const struct trace_writer *writer, enum column column, struct column_data data)
{
	if (column == COLUMN_DELTAS)
		return writer->entropy_coder;
	if (column == COLUMN_EXTRAS && data.size >= FLOOD_SIZE)
		return writer->skimmer;
	return writer->compressor;
}

static void write_chunk(struct trace_writer *writer, enum chunk_type type, const struct column_data *columns,
			size_t count)
{
	if (writer->error)
		return;
	struct chunk_header header = {.type = type};
	writer->chunk.count = 0;
	bytes_append(&writer->chunk, &header, sizeof(header));
	for (size_t i = 0; i < count; i++)
		append_column(writer, type == CHUNK_EVENTS ? compressor_for(writer, i, columns[i]) : writer->compressor,
			      columns[i]);
	header.size = (uint32_t)(writer->chunk.count - sizeof(header));
	header.checksum = chunk_checksum(&header, writer->chunk.items + sizeof(header));
	memcpy(writer->chunk.items, &header, sizeof(header));
	if (type == CHUNK_RECORDS)
		bytes_append(&writer->held_records, writer->chunk.items, writer->chunk.count);
	else if (writer->held_events)
		bytes_append(writer->held_events, writer->chunk.items, writer->chunk.count);
	if (!writer->held_events)
		write_bytes(writer, writer->chunk.items, writer->chunk.count);
}

void trace_writer_flush(struct trace_writer *writer)
{
	if (writer->records.count)
		write_chunk(writer, CHUNK_RECORDS, &(struct column_data){writer->records.items, writer->records.count},
			    1);
	writer->records.count = 0;
}

void trace_write_events(struct trace_writer *writer, const struct column_data columns[COLUMN_COUNT])
{
	trace_writer_flush(writer);
	write_chunk(writer, CHUNK_EVENTS, columns, COLUMN_COUNT);
}

void trace_write_checkpoint(struct trace_writer *writer, uint64_t time_ns, const byte_vec *state,
			    const byte_vec *starts)
{
	trace_writer_flush(writer);
	writer->fields.count = 0;
	bytes_uleb(&writer->fields, time_ns);
	struct column_data columns[3] = {{writer->fields.items, writer->fields.count}, {state->items, state->count}};
	if (starts)
		columns[2] = (struct column_data){starts->items, starts->count};
	write_chunk(writer, CHUNK_CHECKPOINT, columns, starts ? 3 : 2);
}

uint32_t trace_write_record(struct trace_writer *writer, uint32_t type, const uint64_t *numbers, size_t number_count,
			    const char *const *strings, size_t string_count)
{
	assert(type < MAX_RECORD_TYPES);
	writer->fields.count = 0;
	bytes_uleb(&writer->fields, number_count);
	for (size_t i = 0; i < number_count; i++)
		bytes_uleb(&writer->fields, numbers[i]);
	for (size_t i = 0; i < string_count; i++) {
		bytes_append(&writer->fields, strings[i], strnlen(strings[i], MAX_NAME_LENGTH));
		VEC_PUSH(&writer->fields, 0);
	}
	bytes_uleb(&writer->records, type);
	bytes_uleb(&writer->records, writer->fields.count);
	bytes_append(&writer->records, writer->fields.items, writer->fields.count);
	if (writer->records.count > RECORDS_FLUSH_SIZE)
		trace_writer_flush(writer);
	return writer->record_counts[type]++;
}

void trace_write_start(struct trace_writer *writer, const struct trace_start *start)
{
	trace_write_record(writer, RECORD_START,
			   RECORD_NUMBERS(start->wall_ns, start->clock, start->precise, start->attached,
					  start->probe_cost_ps, start->probe_error_ps, start->features, start->kernel,
					  start->min_duration_ns, start->sample_source, start->sample_hz),
			   RECORD_STRINGS(start->version, start->host, start->command, MACHINE_NAME));
}

void trace_write_end(struct trace_writer *writer, const struct trace_end *end)
{
	trace_write_record(writer, RECORD_END,
			   RECORD_NUMBERS(end->duration_ns, end->events, end->calls, end->lost_events, end->failed,
					  end->probe_cost_ps, end->probe_error_ps, end->overhead.own_ns,
					  end->overhead.probes_ns, end->overhead.waiting_ns, end->overhead.paused_ns,
					  end->overhead.sampling_ns),
			   NO_FIELDS);
}

uint32_t trace_write_process(struct trace_writer *writer, uint32_t pid, uint32_t parent_pid, const char *command,
			     enum process_origin origin)
{
	return trace_write_record(writer, RECORD_PROCESS, (const uint64_t[]){pid, parent_pid, origin}, origin ? 3 : 2,
				  RECORD_STRINGS(command));
}

uint32_t trace_write_thread(struct trace_writer *writer, uint32_t process, uint32_t tid)
{
	return trace_write_record(writer, RECORD_THREAD, RECORD_NUMBERS(process, tid), NO_FIELDS);
}

uint32_t trace_write_module(struct trace_writer *writer, const char *path, const char *build_id, bool has_tasks)
{
	return trace_write_record(writer, RECORD_MODULE, RECORD_NUMBERS(has_tasks), RECORD_STRINGS(path, build_id));
}

uint32_t trace_write_function(struct trace_writer *writer, uint32_t module, uint64_t address, unsigned flags,
			      const string_vec *symbols)
{
	return trace_write_record(writer, RECORD_FUNCTION, (const uint64_t[]){module, address, flags}, flags ? 3 : 2,
				  (const char *const *)symbols->items, MIN(symbols->count, MAX_ALIASES));
}

void trace_write_thread_name(struct trace_writer *writer, uint32_t thread, const char *name)
{
	trace_write_record(writer, RECORD_THREAD_NAME, RECORD_NUMBERS(thread), RECORD_STRINGS(name));
}

void trace_write_module_counts(struct trace_writer *writer, uint32_t module, uint64_t selected, uint64_t traced)
{
	trace_write_record(writer, RECORD_MODULE_COUNTS, RECORD_NUMBERS(module, selected, traced), NO_FIELDS);
}

void trace_write_skipped(struct trace_writer *writer, uint32_t module, uint64_t address, const char *symbol,
			 const char *reason)
{
	trace_write_record(writer, RECORD_SKIPPED, RECORD_NUMBERS(module, address), RECORD_STRINGS(symbol, reason));
}

uint32_t trace_write_text(struct trace_writer *writer, const char *text)
{
	return trace_write_record(writer, RECORD_TEXT, NO_FIELDS, RECORD_STRINGS(text));
}

uint32_t trace_write_frame(struct trace_writer *writer, uint32_t caller, uint32_t function, uint32_t place)
{
	return trace_write_record(writer, RECORD_FRAME, (const uint64_t[]){caller, function, place}, place ? 3 : 2,
				  NO_FIELDS);
}

uint32_t trace_write_place(struct trace_writer *writer, uint32_t function, uint64_t address)
{
	return trace_write_record(writer, RECORD_PLACE, RECORD_NUMBERS(function + 1, address), NO_FIELDS);
}

uint32_t trace_write_position(struct trace_writer *writer, const struct trace_position *position)
{
	return trace_write_record(
		writer, RECORD_POSITION,
		RECORD_NUMBERS(position->caller, position->function + 1, position->file + 1, position->line),
		NO_FIELDS);
}

void trace_write_place_position(struct trace_writer *writer, uint32_t place, uint32_t position)
{
	trace_write_record(writer, RECORD_PLACE_POSITION, RECORD_NUMBERS(place, position), NO_FIELDS);
}

void trace_write_call_position(struct trace_writer *writer, uint32_t caller, uint32_t callee, uint32_t position)
{
	trace_write_record(writer, RECORD_CALL_POSITION, RECORD_NUMBERS(caller, callee, position), NO_FIELDS);
}

void trace_write_name(struct trace_writer *writer, uint32_t function, const string_vec *symbols)
{
	trace_write_record(writer, RECORD_NAME, RECORD_NUMBERS(function), (const char *const *)symbols->items,
			   MIN(symbols->count, MAX_ALIASES));
}

void trace_write_task(struct trace_writer *writer, const struct trace_task *task)
{
	AUTO_VEC VEC(const char *) strings = {0};
	for (struct cursor labels = task->labels; cursor_left(&labels);)
		VEC_PUSH(&strings, cursor_string(&labels));
	trace_write_record(writer, RECORD_TASK,
			   RECORD_NUMBERS(task->process, task->id, task->function + 1, task->creator + 1, task->state,
					  task->reason + 1, task->time_ns),
			   strings.items, strings.count);
}

void trace_write_source(struct trace_writer *writer, uint32_t function, const char *file, uint32_t line)
{
	trace_write_record(writer, RECORD_SOURCE, RECORD_NUMBERS(function, line), RECORD_STRINGS(file));
}

void trace_write_notice(struct trace_writer *writer, const char *text)
{
	trace_write_record(writer, RECORD_NOTICE, NO_FIELDS, RECORD_STRINGS(text));
}

void trace_write_gap(struct trace_writer *writer, const char *text)
{
	trace_write_record(writer, RECORD_NOTICE, RECORD_NUMBERS(true), RECORD_STRINGS(text));
}

void trace_write_demotion(struct trace_writer *writer, const struct trace_demotion *demotion)
{
	trace_write_record(writer, RECORD_DEMOTION,
			   RECORD_NUMBERS(demotion->time_ns, demotion->process, demotion->function, demotion->to),
			   NO_FIELDS);
}

void trace_write_estimate(struct trace_writer *writer, const struct trace_estimate *estimate)
{
	trace_write_record(writer, RECORD_ESTIMATE,
			   RECORD_NUMBERS(estimate->function, estimate->calls, estimate->error), NO_FIELDS);
}

void trace_write_unpatched_module(struct trace_writer *writer, uint32_t module)
{
	trace_write_record(writer, RECORD_UNPATCHED_MODULE, RECORD_NUMBERS(module), NO_FIELDS);
}

void trace_write_window(struct trace_writer *writer, uint64_t from_ns, const char *cause)
{
	trace_write_record(writer, RECORD_WINDOW, RECORD_NUMBERS(from_ns), RECORD_STRINGS(cause));
}
