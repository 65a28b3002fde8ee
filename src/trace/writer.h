// Writes a trace. One thread at a time may use a writer. The first failure is kept, and later writes do nothing.
#pragma once

#include "base/bytes.h"
#include "trace/format.h"

struct trace_writer;

// Writes to a new file beside `path`, so that nothing is replaced until trace_writer_commit().
struct error *trace_writer_create(const char *path, struct trace_writer **out);
// Chunks of records stay in memory, and those of events and checkpoints are appended to `*events`.
struct trace_writer *trace_writer_create_in_memory(byte_vec *events);
// Appends to `*chunks` what it would write to a file, after the header.
struct trace_writer *trace_writer_create_buffer(byte_vec *chunks);
// Appends the records that one in memory has had so far.
void trace_write_records_of(struct trace_writer *writer, struct trace_writer *in_memory);
// The chunks of all the records that it has been given, for trace_open_records().
const byte_vec *trace_writer_records(struct trace_writer *writer);
// Appends chunks that one in memory has made.
void trace_write_chunks(struct trace_writer *writer, const byte_vec *chunks);
// Gives the file its name, and keeps any previous one as PATH.old.
void trace_writer_commit(struct trace_writer *writer);
// Returns the first failure. An uncommitted file is removed.
struct error *trace_writer_close(struct trace_writer *writer, uint64_t *size);
bool trace_writer_failed(const struct trace_writer *writer);

// A record is its numbers, and then its strings. Returns how many of its type came before it.
uint32_t trace_write_record(struct trace_writer *writer, uint32_t type, const uint64_t *numbers, size_t number_count,
			    const char *const *strings, size_t string_count);
// Each of these stands for two of those arguments.
#define RECORD_NUMBERS(...) (const uint64_t[]){__VA_ARGS__}, ARRAY_SIZE(((const uint64_t[]){__VA_ARGS__}))
#define RECORD_STRINGS(...) (const char *const[]){__VA_ARGS__}, ARRAY_SIZE(((const char *const[]){__VA_ARGS__}))
#define NO_FIELDS NULL, 0

void trace_write_start(struct trace_writer *writer, const struct trace_start *start);
void trace_write_end(struct trace_writer *writer, const struct trace_end *end);
// Each kind of thing is numbered from 0, in the order of writing. These return the number.
uint32_t trace_write_process(struct trace_writer *writer, uint32_t pid, uint32_t parent_pid, const char *command,
			     enum process_origin origin);
uint32_t trace_write_thread(struct trace_writer *writer, uint32_t process, uint32_t tid);
uint32_t trace_write_module(struct trace_writer *writer, const char *path, const char *build_id, bool has_tasks);
// `flags` are from enum function_flag.
uint32_t trace_write_function(struct trace_writer *writer, uint32_t module, uint64_t address, unsigned flags,
			      const string_vec *symbols);
uint32_t trace_write_text(struct trace_writer *writer, const char *text);
// Each of the three is a number plus one, or 0.
uint32_t trace_write_frame(struct trace_writer *writer, uint32_t caller, uint32_t function, uint32_t place);
// The function is NO_INDEX for code that was made at run time, and may get a name later.
uint32_t trace_write_place(struct trace_writer *writer, uint32_t function, uint64_t address);
uint32_t trace_write_position(struct trace_writer *writer, const struct trace_position *position);
void trace_write_place_position(struct trace_writer *writer, uint32_t place, uint32_t position);
// Every call that `caller` makes of `callee` is within the inlined function of that position.
void trace_write_call_position(struct trace_writer *writer, uint32_t caller, uint32_t callee, uint32_t position);
// Replaces the function's symbols.
void trace_write_name(struct trace_writer *writer, uint32_t function, const string_vec *symbols);
void trace_write_task(struct trace_writer *writer, const struct trace_task *task);
void trace_write_thread_name(struct trace_writer *writer, uint32_t thread, const char *name);
void trace_write_module_counts(struct trace_writer *writer, uint32_t module, uint64_t selected, uint64_t traced);
void trace_write_skipped(struct trace_writer *writer, uint32_t module, uint64_t address, const char *symbol,
			 const char *reason);
void trace_write_source(struct trace_writer *writer, uint32_t function, const char *file, uint32_t line);
void trace_write_notice(struct trace_writer *writer, const char *text);
// A notice that names something that ran unseen.
void trace_write_gap(struct trace_writer *writer, const char *text);
void trace_write_demotion(struct trace_writer *writer, const struct trace_demotion *demotion);
// A later one replaces an earlier.
void trace_write_estimate(struct trace_writer *writer, const struct trace_estimate *estimate);
// Some process ran its code without probes, so none of its functions' counts is whole.
void trace_write_unpatched_module(struct trace_writer *writer, uint32_t module);
void trace_write_window(struct trace_writer *writer, uint64_t from_ns, const char *cause);
// `starts` may be NULL.
void trace_write_checkpoint(struct trace_writer *writer, uint64_t time_ns, const byte_vec *state,
			    const byte_vec *starts);
// Puts the records so far into the file.
void trace_writer_flush(struct trace_writer *writer);

// For the encoder. Flushes records first, since events refer to them.
void trace_write_events(struct trace_writer *writer, const struct column_data columns[COLUMN_COUNT]);
