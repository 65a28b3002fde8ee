// Adds to a trace what debug information says of it: names, lines, and inlined functions. It needs only the trace's
// records, so it runs after the recording or beside it, and can be run again where there are better files.
#pragma once

#include "code/binary.h"
#include "trace/trace.h"
#include "trace/writer.h"

// What there is to go by for one module. With neither file, it is left as it is.
struct module_files {
	const struct binary *binary; // with its functions found; or NULL
	int debug_fd;                // a debug file that the recorder did not have; or -1
	bool only_beginnings;        // of its functions, since the rest would take long and say little
};

typedef VEC(struct module_files) module_files_vec;

struct naming_result {
	uint64_t functions, places; // that have gained a name, or a line
	string_vec notices;         // which the trace has been given too
};

// Whether they can say anything that the module's symbols did not.
bool naming_has_use_for(const struct module_files *files);
// `files` has an entry for each of the trace's first modules. The records are for the end of that trace.
void naming_run(const struct trace *trace, const module_files_vec *files, struct trace_writer *writer,
		struct naming_result *result);
// The same for a trace that is being written. `records` are its chunks of those.
void naming_run_on_records(const byte_vec *records, const module_files_vec *files, struct trace_writer *writer,
			   struct naming_result *result);
