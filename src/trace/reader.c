#include "trace/reader.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <zstd.h>

#include "base/parallel.h"
#include "trace/checksum.h"
#include "trace/records.h"

enum {
	MAX_RECORDS_EXPANSION = 200,
	MAX_CUT_STARTS = 1 << 24,
};

static bool unpack_column(struct cursor *payload, ZSTD_DCtx *decompressor, byte_vec *column)
{
	uint32_t size = cursor_u32(payload);
	uint32_t packed_size = cursor_u32(payload);
	const uint8_t *packed = cursor_take(payload, packed_size);
	if (payload->failed || size > MAX_CHUNK_SIZE)
		return false;
	VEC_RESERVE(column, (size_t)size + 1);
	column->count = size;
	return ZSTD_decompressDCtx(decompressor, column->items, size, packed, packed_size) == size;
}

bool trace_read_columns(const struct trace *trace, const struct chunk_place *place, size_t count,
			struct chunk_columns *out)
{
	const struct chunk_header *header = &place->header;
	VEC_RESERVE(&out->packed, (size_t)header->size + 1);
	off_t offset = (off_t)(place->offset + sizeof(*header));
	if (pread(trace->fd, out->packed.items, header->size, offset) != (ssize_t)header->size)
		return false;
	if (chunk_checksum(header, out->packed.items) != header->checksum)
		return false;
	return chunk_columns_unpack(cursor_over(out->packed.items, header->size), count, out);
}

bool chunk_columns_unpack(struct cursor payload, size_t count, struct chunk_columns *out)
{
	if (count && !out->decompressor)
		out->decompressor = ZSTD_createDCtx();
	if (count && !out->decompressor)
		return false;
	for (size_t i = 0; i < count; i++)
		if (!unpack_column(&payload, out->decompressor, &out->columns[i]))
			return false;
	return true;
}

void chunk_columns_deinit(struct chunk_columns *columns)
{
	VEC_FREE(&columns->packed);
	for (size_t i = 0; i < COLUMN_COUNT; i++)
		VEC_FREE(&columns->columns[i]);
	ZSTD_freeDCtx(columns->decompressor);
}

// The trace takes over the column's memory.
static bool keep_records(struct trace *trace, byte_vec *column)
{
	struct cursor records = cursor_over(column->items, column->count);
	VEC_PUSH(&trace->record_bytes, column->items);
	*column = (byte_vec){0};
	return records_read(trace, records);
}

// `allowance` is how many more bytes of records the trace may have.
static bool read_records(struct trace *trace, const struct chunk_place *place, struct chunk_columns *buffers,
			 uint64_t *allowance)
{
	byte_vec *column = &buffers->columns[0];
	if (!trace_read_columns(trace, place, 1, buffers) || column->count > *allowance)
		return false;
	*allowance -= column->count;
	return keep_records(trace, column);
}

static void read_cut_starts(struct trace *trace, const struct chunk_place *place, struct chunk_columns *buffers)
{
	if (!trace_read_columns(trace, place, 3, buffers))
		return;
	struct cursor starts = cursor_over(buffers->columns[2].items, buffers->columns[2].count);
	while (cursor_left(&starts) && trace->cut_starts_ns.count < MAX_CUT_STARTS) {
		uint64_t start_ns = cursor_uleb(&starts);
		VEC_PUSH(&trace->cut_starts_ns, MIN(start_ns, trace->from_ns));
	}
}

static bool read_checkpoint(struct trace *trace, const struct chunk_place *place, struct chunk_columns *buffers)
{
	if (!trace_read_columns(trace, place, 1, buffers))
		return false;
	struct cursor head = cursor_over(buffers->columns[0].items, buffers->columns[0].count);
	uint64_t time_ns = cursor_uleb(&head);
	if (trace->snapshot_cause && !trace->checkpoints.count)
		read_cut_starts(trace, place, buffers);
	if (!trace->checkpoints.count || time_ns >= VEC_LAST(&trace->checkpoints).time_ns)
		VEC_PUSH(&trace->checkpoints, (struct checkpoint_place){time_ns, *place, trace->event_chunks.count});
	return true;
}

void trace_mark_damaged(struct trace *trace, uint64_t offset, const char *what)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	LOCK_SCOPE(&lock);
	free(trace->damage);
	trace->damage = must_format("%s at byte %" PRIu64 " of %" PRIu64, what, offset, trace->size);
}

// Returns false if the file ends within the chunk.
static bool read_chunk_header(const struct trace *trace, struct chunk_place *place)
{
	size_t size = sizeof(place->header);
	if (pread(trace->fd, &place->header, size, (off_t)place->offset) != (ssize_t)size)
		return false;
	return place->header.size <= trace->size - place->offset - size;
}

// Returns false if it is damaged. Events are checked only when a walk comes to them.
static bool read_chunk(struct trace *trace, const struct chunk_place *place, struct chunk_columns *buffers,
		       uint64_t *allowance)
{
	if (place->header.size > MAX_CHUNK_SIZE)
		return false;
	switch (place->header.type) {
	case CHUNK_EVENTS:
		VEC_PUSH(&trace->event_chunks, *place);
		return true;
	case CHUNK_CHECKPOINT:
		return read_checkpoint(trace, place, buffers);
	case CHUNK_RECORDS:
		return read_records(trace, place, buffers, allowance);
	default:
		return trace_read_columns(trace, place, 0, buffers);
	}
}

static void read_chunks(struct trace *trace)
{
	AUTO(chunk_columns_deinit) struct chunk_columns buffers = {0};
	// Records stay in memory, so a small file may not claim to hold a great many.
	uint64_t allowance = (4 << 20) + trace->size * MAX_RECORDS_EXPANSION;
	struct chunk_place place = {.offset = sizeof(struct file_header)};
	for (; place.offset < trace->size; place.offset += sizeof(place.header) + place.header.size) {
		trace->chunks_end = place.offset;
		if (!read_chunk_header(trace, &place)) {
			trace_mark_damaged(trace, place.offset, "it is cut short");
			return;
		}
		if (!read_chunk(trace, &place, &buffers, &allowance)) {
			trace_mark_damaged(trace, place.offset, "it is damaged");
			return;
		}
	}
	trace->chunks_end = place.offset;
}

static struct error *read_file(struct trace *trace)
{
	struct stat status;
	struct file_header header;
	if (trace->fd < 0 || fstat(trace->fd, &status))
		return error_advise(error_from_errno("cannot open trace %s", trace->path),
				    "make one with 'weft record -- COMMAND', or name another");
	if (S_ISFIFO(status.st_mode))
		return error_create("%s is a pipe, and weft must seek in a trace; save it to a file first",
				    trace->path);
	trace->size = (uint64_t)status.st_size;
	if (!S_ISREG(status.st_mode) || pread(trace->fd, &header, sizeof(header), 0) != sizeof(header) ||
	    memcmp(header.magic, TRACE_MAGIC, sizeof(header.magic)) != 0)
		return error_create("%s is not a weft trace; make one with 'weft record -- COMMAND'", trace->path);
	trace->version = header.version;
	if (header.version > TRACE_VERSION)
		return error_create("%s has format version %u, and this weft reads up to version %u; use a newer weft",
				    trace->path, header.version, TRACE_VERSION);
	read_chunks(trace);
	records_conclude(trace);
	if (!trace->has_start || !header.version || header.reserved)
		return error_create(
			"%s is cut short or damaged at its very start, so nothing can be read; record it again",
			trace->path);
	return NULL;
}

struct error *trace_open(const char *path, struct trace **out)
{
	struct trace *trace = NEW(struct trace);
	trace->path = must_strdup(path);
	trace->fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	records_init(trace);
	struct error *error = read_file(trace);
	if (error)
		trace_destroy(trace);
	else
		*out = trace;
	return error;
}

struct trace *trace_open_records(const byte_vec *chunks)
{
	struct trace *trace = NEW(struct trace);
	trace->fd = -1;
	records_init(trace);
	AUTO(chunk_columns_deinit) struct chunk_columns buffers = {0};
	for (struct cursor rest = cursor_over(chunks->items, chunks->count); cursor_left(&rest);) {
		struct chunk_header header;
		cursor_copy(&rest, &header, sizeof(header));
		if (!chunk_columns_unpack(cursor_slice(&rest, header.size), 1, &buffers) ||
		    !keep_records(trace, &buffers.columns[0]))
			break;
	}
	return trace;
}

struct error *trace_require_times(const struct trace *trace)
{
	if (!(trace->start.features & RECORDED_COUNTS))
		return NULL;
	return error_create("%s has counts, but no times or stacks; see 'weft report', or record without --count",
			    trace->path);
}

struct error *trace_require_samples(const struct trace *trace)
{
	if (trace_has_samples(trace))
		return NULL;
	return error_create("%s has no samples, and so no CPU times; record with --sample HZ or --budget", trace->path);
}

void trace_destroy(struct trace *trace)
{
	if (!trace)
		return;
	auto_close(&trace->fd);
	records_deinit(trace);
	VEC_EACH(bytes, &trace->record_bytes)
		free(*bytes);
	VEC_FREE(&trace->record_bytes);
	VEC_FREE(&trace->event_chunks);
	VEC_FREE(&trace->checkpoints);
	VEC_FREE(&trace->cut_starts_ns);
	free(trace->damage);
	free(trace->path);
	free(trace);
}
