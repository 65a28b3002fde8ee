// All that control asks of the drain. Any thread may call these, and each holds the drain's lock only while it runs: so
// never while a process is being stopped, or a module planned.
#pragma once

#include "capture/drain.h"

struct capture_settings {
	struct trace_writer *file;
	const char *path;         // its name
	struct trace_start start; // but for the time, the probes' cost and the kernel's source
	enum timing_loop timing_loop;
	// Each of the rest may be 0.
	struct kernel_source *kernel; // which is taken over
	struct watcher *watcher;
	struct reviewer *reviewer;
	uint64_t flight_size, shortest_trigger_ns;
	snapshot_callback *on_snapshot;
	struct snapshot_keeper *keeper;
	void *features[MAX_FEATURES]; // their states in the sink, which are taken over
};

// What only control knows of the recording's end.
// Returns a descriptor of a debug file that the binary lacks, or -1. It may take long.
typedef int debug_file_finder(const struct binary *binary);

struct capture_ending {
	const char *cause; // for a flight recorder
	bool failed;
	uint64_t cpu_ns;                     // all of the program's, with its probes
	uint64_t held_ns, paused_ns;         // waits for weft that no agent has seen, and pauses of whole processes
	debug_file_finder *fetch_debug_file; // or NULL
};

struct capture_result {
	struct trace_end end;
	uint64_t from_ns; // where the trace begins
	struct tallies tallies;
	uint64_t counted_functions, unpatched_functions;
	string_vec notices; // the caller frees them
};

// Begins the trace. The drain's thread is started apart.
void capture_init(struct drain *drain, const struct capture_settings *settings);
void capture_deinit(struct drain *drain, struct trace_writer *file);
// Gives the file its name.
void capture_commit(struct drain *drain, struct trace_writer *file);
// Once the thread has stopped, ends the trace.
void capture_finish(struct drain *drain, struct trace_writer *file, const struct capture_ending *ending,
		    struct capture_result *result);

// As sink_notice() and sink_gap().
void capture_notice(struct drain *drain, const char *text);
void capture_gap(struct drain *drain, const char *text);
// Whether samples reach the processes and the code that have no probes.
bool capture_samples_everything(struct drain *drain);
// Takes over the cause.
void capture_ask_snapshot(struct drain *drain, struct snapshot_request request);
// Appends the notices from the one with this index on.
void capture_copy_notices(struct drain *drain, size_t first, string_vec *notices);

// Begins to read a pool. `followed` says that the kernel has been watching the process since its birth.
struct error *capture_add_process(struct drain *drain, struct pool_reader *pool, const struct trace_process *process,
				  bool followed);
// Reads the rest of it, and ends its threads. A second time does nothing.
void capture_end_process(struct drain *drain, struct pool_reader *pool, enum end_reason reason);
// As supply_limit().
uint64_t capture_limit_pool(struct drain *drain, struct pool_reader *pool, uint64_t size);
// As pool_reader_read_names().
void capture_read_names(struct drain *drain, struct pool_reader *pool, pid_t tid);

// Before any of a module's probes runs. Takes over the report's traits.
void capture_describe_module(struct drain *drain, struct module_report *report);
// Some process runs the module's code without probes. The module needs no report.
void capture_note_unpatched(struct drain *drain, const struct module_table *table);
// Takes over the views. If some code has gone, the events that may refer to its addresses are read first.
void capture_set_code(struct drain *drain, struct pool_reader *pool, code_view_vec views, bool some_has_gone);

void capture_add_guest(struct drain *drain, struct pool_reader *pool, uint32_t ticket,
		       const struct trace_process *process);
// As pool_reader_pid().
pid_t capture_pid_of(struct drain *drain, struct pool_reader *pool, uint32_t ticket);
// Whether some guest still runs in the process's memory.
bool capture_has_guest(struct drain *drain, struct pool_reader *pool);

// These take the pid of the pool's owner, or of a guest.
// The threads that an exec ends keep the names that they had before it.
void capture_begin_exec(struct drain *drain, struct pool_reader *pool, pid_t pid);
void capture_end_exec(struct drain *drain, struct pool_reader *pool, pid_t pid, bool happened);
// In place of those two, if weft will not see the outcome.
void capture_lose_sight(struct drain *drain, struct pool_reader *pool, pid_t pid);
