#include "trace/reader.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <zstd.h>

#include "base/demangle.h"
#include "base/parallel.h"
#include "trace/checksum.h"

enum {
	MAX_NUMBERS = 10,
	MAX_RECORDS_EXPANSION = 200,
	MAX_CUT_STARTS = 1 << 24,
};

struct fields {
	uint64_t numbers[MAX_NUMBERS]; // those that the record lacks are 0
	struct cursor strings;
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
	if (pread(trace->fd, out->packed.items, header->size, (off_t)(place->offset + sizeof(*header))) !=
		    (ssize_t)header->size ||
	    chunk_checksum(header, out->packed.items) != header->checksum)
		return false;
	if (count && !out->decompressor && !(out->decompressor = ZSTD_createDCtx()))
		return false;
	struct cursor payload = cursor_over(out->packed.items, header->size);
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

static void read_start(struct trace *trace, struct fields *fields)
{
	const uint64_t *n = fields->numbers;
	trace->start = (struct trace_start){
		.wall_ns = n[0],
		.clock = n[1],
		.precise = n[2],
		.attached = n[3],
		.probe_cost_ps = MIN(n[4], UINT32_MAX),
		.probe_error_ps = MIN(n[5], UINT32_MAX),
		.features = n[6],
		.kernel = n[7] < KERNEL_KIND_COUNT ? n[7] : KERNEL_NONE,
		.min_duration_ns = n[8],
	};
	trace->start.version = cursor_string(&fields->strings);
	trace->start.host = cursor_string(&fields->strings);
	trace->start.command = cursor_string(&fields->strings);
	trace->has_start = true;
}

static bool read_function(struct trace *trace, struct fields *fields)
{
	struct trace_function function = {
		.module = (uint32_t)fields->numbers[0],
		.address = fields->numbers[1],
		.symbols = (const char *)fields->strings.at,
	};
	for (; cursor_left(&fields->strings) && function.symbol_count < MAX_ALIASES; function.symbol_count++)
		cursor_string(&fields->strings);
	if (fields->numbers[0] >= trace->modules.count || !function.symbol_count || fields->strings.failed)
		return false;
	uint64_t flags = fields->numbers[2];
	function.untraced = flags & FUNCTION_IS_UNTRACED;
	trace->marks_untraced |= (flags & (FUNCTION_IS_TRACED | FUNCTION_IS_UNTRACED)) != 0;
	if (flags & FUNCTION_IS_ROOT)
		VEC_PUSH(&trace->roots, (uint32_t)trace->functions.count);
	VEC_PUSH(&trace->functions, function);
	return true;
}

static bool read_goroutine(struct trace *trace, const struct fields *fields)
{
	const uint64_t *n = fields->numbers;
	if (n[0] >= trace->processes.count || MAX(n[2], n[3]) > trace->functions.count || n[4] > TASK_STOPPED ||
	    n[5] > trace->texts.count)
		return false;
	VEC_PUSH(&trace->goroutines, (struct trace_task){
					     .id = n[1],
					     .process = (uint32_t)n[0],
					     .function = (uint32_t)n[2] - 1,
					     .creator = (uint32_t)n[3] - 1,
					     .state = (uint32_t)n[4],
					     .reason = (uint32_t)n[5] - 1,
					     .labels = fields->strings,
					     .time_ns = n[6],
				     });
	return true;
}

static bool read_lock_record(struct trace *trace, uint64_t type, const uint64_t *n, const char *text)
{
	if (type == RECORD_FRAME && n[0] <= trace->frames.count && n[1] <= trace->functions.count)
		VEC_PUSH(&trace->frames, (struct trace_frame){(uint32_t)n[0], (uint32_t)n[1] - 1});
	else if (type == RECORD_LOCK && n[0] < trace->processes.count && n[3] <= trace->frames.count)
		VEC_PUSH(&trace->locks, (struct trace_lock){
						.address = n[1],
						.process = (uint32_t)n[0],
						.kind = n[2] < LOCK_KIND_COUNT ? (uint32_t)n[2] : LOCK_FUTEX,
						.stack = (uint32_t)n[3],
					});
	else if (type == RECORD_LOCK_NAME && n[0] < trace->locks.count)
		trace->locks.items[n[0]].name = text;
	else
		return false;
	return true;
}

static bool read_demotion(struct trace *trace, const uint64_t *n)
{
	if (n[1] >= trace->processes.count || n[2] >= trace->functions.count)
		return false;
	uint8_t to = n[3] == DEMOTED_TO_COUNTED ? DEMOTED_TO_COUNTED : DEMOTED_TO_UNPATCHED;
	uint8_t *worst = &trace->functions.items[n[2]].demoted;
	uint64_t time_ns = MAX(n[0], trace->demotions.count ? VEC_LAST(&trace->demotions).time_ns : 0);
	VEC_PUSH(&trace->demotions, (struct trace_demotion){
					    .time_ns = time_ns,
					    .process = (uint32_t)n[1],
					    .function = (uint32_t)n[2],
					    .to = to,
				    });
	*worst = MAX(*worst, to);
	return true;
}

static uint64_t owner_key(uint64_t role, uint64_t owner)
{
	return owner * PARAMETER_ROLE_COUNT + role;
}

struct trace_range trace_parameters_of(const struct trace *trace, enum parameter_role role, uint32_t owner)
{
	uint32_t list = map_get(&trace->list_by_owner, owner_key(role, owner));
	return list == NO_INDEX ? (struct trace_range){0} : trace->parameter_lists.items[list];
}

static bool read_parameter(struct trace *trace, const uint64_t *n, const char *name)
{
	if (n[0] >= PARAMETER_ROLE_COUNT)
		return true;
	uint32_t list = map_get(&trace->list_by_owner, owner_key(n[0], n[1]));
	if (n[1] >= (n[0] == ROLE_PROBE_ARGUMENT ? trace->markers.count : trace->functions.count) ||
	    n[5] > trace->enumerations.count || (list != NO_INDEX && list + 1 != trace->parameter_lists.count))
		return false;
	if (list == NO_INDEX) {
		map_put(&trace->list_by_owner, owner_key(n[0], n[1]), (uint32_t)trace->parameter_lists.count);
		VEC_PUSH(&trace->parameter_lists, (struct trace_range){(uint32_t)trace->parameters.count});
	}
	bool known = n[2] < VALUE_TYPE_COUNT && n[3] - 1 < sizeof(uint64_t) && n[4] <= UINT8_MAX;
	VEC_PUSH(&trace->parameters,
		 (struct trace_parameter){name, (uint32_t)n[5], known ? (uint8_t)n[2] : VALUE_UNKNOWN, (uint8_t)n[3],
					  (uint8_t)n[4]});
	VEC_LAST(&trace->parameter_lists).count++;
	return true;
}

static bool read_enumerator(struct trace *trace, const uint64_t *n, const char *name)
{
	if (n[0] == trace->enumerations.count)
		VEC_PUSH(&trace->enumerations, (struct trace_range){(uint32_t)trace->enumerators.count});
	if (!trace->enumerations.count || n[0] + 1 != trace->enumerations.count)
		return false;
	VEC_PUSH(&trace->enumerators, (struct trace_enumerator){n[1], name});
	VEC_LAST(&trace->enumerations).count++;
	return true;
}

// Returns false if it refers to something that does not exist.
static bool read_record(struct trace *trace, uint64_t type, struct fields *fields)
{
	const uint64_t *n = fields->numbers;
	struct cursor rest = fields->strings;
	const char *first = cursor_string(&rest);
	const char *second = cursor_string(&rest);
	switch (type) {
	case RECORD_START:
		read_start(trace, fields);
		return true;
	case RECORD_END:
		trace->end = (struct trace_end){
			.duration_ns = n[0],
			.events = n[1],
			.calls = n[2],
			.lost_events = n[3],
			.failed = n[4],
			.probe_cost_ps = MIN(n[5], UINT32_MAX),
			.probe_error_ps = MIN(n[6], UINT32_MAX),
		};
		if (trace->end.probe_cost_ps) {
			trace->start.probe_cost_ps = trace->end.probe_cost_ps;
			trace->start.probe_error_ps = trace->end.probe_error_ps;
		}
		return trace->has_end = true;
	case RECORD_PROCESS:
		VEC_PUSH(&trace->processes,
			 (struct trace_process){
				 .pid = (uint32_t)n[0],
				 .parent_pid = (uint32_t)n[1],
				 .command = first,
				 .origin = n[2] <= ORIGIN_EXEC ? (enum process_origin)n[2] : ORIGIN_UNKNOWN,
			 });
		return true;
	case RECORD_THREAD:
		if (n[0] < trace->processes.count)
			VEC_PUSH(&trace->threads, (struct trace_thread){(uint32_t)n[0], (uint32_t)n[1], ""});
		return n[0] < trace->processes.count;
	case RECORD_THREAD_NAME:
		if (n[0] < trace->threads.count)
			trace->threads.items[n[0]].name = first;
		return n[0] < trace->threads.count;
	case RECORD_MODULE:
		VEC_PUSH(&trace->modules,
			 (struct trace_module){.path = first, .name = basename(first), .build_id = second});
		trace->has_tasks |= n[0] & 1;
		return true;
	case RECORD_MODULE_COUNTS:
		if (n[0] >= trace->modules.count)
			return false;
		trace->modules.items[n[0]].selected = n[1];
		trace->modules.items[n[0]].traced = MIN(n[1], n[2]);
		return true;
	case RECORD_SKIPPED:
		if (n[0] < trace->modules.count)
			VEC_PUSH(&trace->skipped, (struct trace_skipped){
							  .module = (uint32_t)n[0],
							  .address = n[1],
							  .symbol = first,
							  .reason = second,
						  });
		return n[0] < trace->modules.count;
	case RECORD_FUNCTION:
		return read_function(trace, fields);
	case RECORD_SOURCE:
		if (n[0] >= trace->functions.count)
			return false;
		trace->functions.items[n[0]].file = first;
		trace->functions.items[n[0]].line = (uint32_t)n[1];
		return true;
	case RECORD_FRAME:
	case RECORD_LOCK:
	case RECORD_LOCK_NAME:
		return read_lock_record(trace, type, n, first);
	case RECORD_TEXT:
		VEC_PUSH(&trace->texts, first);
		return true;
	case RECORD_TASK:
		return read_goroutine(trace, fields);
	case RECORD_DEMOTION:
		return read_demotion(trace, n);
	case RECORD_WINDOW:
		trace->from_ns = n[0];
		trace->snapshot_cause = first;
		return true;
	case RECORD_ENUMERATOR:
		return read_enumerator(trace, n, first);
	case RECORD_PARAMETER:
		return read_parameter(trace, n, first);
	case RECORD_STATIC_PROBE:
		VEC_PUSH(&trace->markers, first);
		return true;
	case RECORD_NOTICE:
		VEC_PUSH(&trace->notices, first);
		if (n[0])
			VEC_PUSH(&trace->gaps, first);
		return true;
	default:
		return true;
	}
}

static bool read_records(struct trace *trace, const struct chunk_place *place, struct chunk_columns *buffers,
			 uint64_t *allowance)
{
	byte_vec *column = &buffers->columns[0];
	if (!trace_read_columns(trace, place, 1, buffers) || column->count > *allowance)
		return false;
	*allowance -= column->count;
	struct cursor records = cursor_over(column->items, column->count);
	VEC_PUSH(&trace->record_bytes, column->items);
	*column = (byte_vec){0};
	while (cursor_left(&records)) {
		uint64_t type = cursor_uleb(&records);
		struct fields fields = {.strings = cursor_slice(&records, cursor_uleb(&records))};
		for (uint64_t i = 0, count = cursor_uleb(&fields.strings); i < count && !fields.strings.failed; i++) {
			uint64_t number = cursor_uleb(&fields.strings);
			if (i < MAX_NUMBERS)
				fields.numbers[i] = number;
		}
		if (records.failed || fields.strings.failed || !read_record(trace, type, &fields))
			return false;
	}
	return true;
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

static void read_chunks(struct trace *trace)
{
	AUTO(chunk_columns_deinit) struct chunk_columns buffers = {0};
	// Records stay in memory, so a small file may not claim to hold a great many.
	uint64_t allowance = (4 << 20) + trace->size * MAX_RECORDS_EXPANSION;
	struct chunk_place place = {.offset = sizeof(struct file_header)};
	for (; place.offset < trace->size; place.offset += sizeof(place.header) + place.header.size) {
		if (pread(trace->fd, &place.header, sizeof(place.header), (off_t)place.offset) !=
			    sizeof(place.header) ||
		    place.header.size > trace->size - place.offset - sizeof(place.header)) {
			trace_mark_damaged(trace, place.offset, "it is cut short");
			return;
		}
		bool sound = place.header.size <= MAX_CHUNK_SIZE;
		if (sound && place.header.type == CHUNK_EVENTS)
			VEC_PUSH(&trace->event_chunks, place);
		else if (sound && place.header.type == CHUNK_CHECKPOINT)
			sound = read_checkpoint(trace, &place, &buffers);
		else if (sound)
			sound = place.header.type == CHUNK_RECORDS ? read_records(trace, &place, &buffers, &allowance)
								   : trace_read_columns(trace, &place, 0, &buffers);
		if (!sound) {
			trace_mark_damaged(trace, place.offset, "it is damaged");
			return;
		}
	}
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
	struct error *error = read_file(trace);
	if (error)
		trace_destroy(trace);
	else
		*out = trace;
	return error;
}

void trace_destroy(struct trace *trace)
{
	if (!trace)
		return;
	auto_close(&trace->fd);
	VEC_EACH(function, &trace->functions)
		free(function->name);
	VEC_EACH(bytes, &trace->record_bytes)
		free(*bytes);
	VEC_FREE(&trace->processes);
	VEC_FREE(&trace->threads);
	VEC_FREE(&trace->modules);
	VEC_FREE(&trace->functions);
	VEC_FREE(&trace->skipped);
	VEC_FREE(&trace->notices);
	VEC_FREE(&trace->gaps);
	VEC_FREE(&trace->texts);
	VEC_FREE(&trace->goroutines);
	VEC_FREE(&trace->frames);
	VEC_FREE(&trace->locks);
	VEC_FREE(&trace->markers);
	VEC_FREE(&trace->parameters);
	VEC_FREE(&trace->parameter_lists);
	map_deinit(&trace->list_by_owner);
	VEC_FREE(&trace->enumerators);
	VEC_FREE(&trace->enumerations);
	VEC_FREE(&trace->event_chunks);
	VEC_FREE(&trace->checkpoints);
	VEC_FREE(&trace->cut_starts_ns);
	VEC_FREE(&trace->demotions);
	VEC_FREE(&trace->roots);
	VEC_FREE(&trace->record_bytes);
	free(trace->damage);
	free(trace->path);
	free(trace);
}

const char *trace_function_name(struct trace *trace, uint32_t index)
{
	struct trace_function *function = &trace->functions.items[index];
	if (!function->name)
		function->name = demangle_name(function->symbols);
	return function->name;
}

uint64_t trace_count_processes(const struct trace *trace)
{
	AUTO(map_deinit) struct map counted_pids = {0};
	uint64_t count = 0;
	VEC_EACH(process, &trace->processes) {
		if (process->origin != ORIGIN_NEW)
			continue;
		map_put(&counted_pids, process->pid, 0);
		count++;
	}
	// A snapshot may lack a process's first record, and older traces do not say which that is.
	VEC_EACH(process, &trace->processes) {
		count += map_get(&counted_pids, process->pid) == NO_INDEX;
		map_put(&counted_pids, process->pid, 0);
	}
	return count;
}

char *trace_program_name(const struct trace *trace, uint32_t process)
{
	const char *command = trace->processes.items[process].command;
	AUTO_FREE char *path = must_strndup(command, strcspn(command, " "));
	return must_strdup(basename(path));
}

bool trace_function_is_nameless(const struct trace *trace, uint32_t index)
{
	const struct trace_function *function = &trace->functions.items[index];
	const char *module = trace->modules.items[function->module].name;
	return !strncmp(function->symbols, module, strlen(module)) && function->symbols[strlen(module)] == '+';
}
