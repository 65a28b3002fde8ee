// What the commands that read a trace share: options, opening it, and saying how far it can be trusted.
#pragma once

#include "cli/command.h"
#include "model/calls.h"
#include "present/table.h"

enum reading_flags {
	READ_FILTERS = 1,
	READ_LIMIT = 2,
	READ_CSV = 4,
	READ_STACKS = 8, // a trace of counts is of no use
	// The filters that mean nothing to a command. It takes them, and says so.
	READ_NO_FUNCTIONS = 16, // -F and -N
	READ_NO_UNDER = 32,
	READ_NO_THREADS = 64,
	READ_SAMPLES = 128, // it shows samples, so those will do where a trace or a function has no timed calls
	READ_TABLE = READ_LIMIT | READ_CSV,
};

// Of a long list, in text.
#define USUAL_ROWS 10

struct reading {
	struct trace *trace;
	struct filter filter;
	enum output_format format;
	struct json json; // the result's object is open, for OUTPUT_JSON
	uint64_t limit;   // UINT64_MAX if none was asked for
	unsigned flags;
	uint32_t *hints; // from hints_find(), or NULL
	bool is_native_only, shows_elapsed;
};

// Parses the command line and opens the trace. Call reading_deinit() whatever happens.
struct error *reading_init(struct reading *reading, const struct command *command, int argc, char **argv,
			   const struct option_spec *own, unsigned flags);
// Its two halves, for a command that has other operands. The first returns the index of the first.
int reading_parse(struct reading *reading, const struct command *command, int argc, char **argv,
		  const struct option_spec *own, unsigned flags);
struct error *reading_open(struct reading *reading, const struct command *command, int count, char **operands,
			   unsigned flags);
// Only opens a trace, as the options ask.
struct error *reading_open_trace(struct reading *reading, const char *path);
void reading_deinit(struct reading *reading);
// Starts the JSON result, if that is the format.
void reading_begin(struct reading *reading, FILE *out);
// Ends it, and warns of anything that the numbers leave out.
void reading_end(struct reading *reading, const struct walk_summary *summary);
// The same for a result from two traces.
void reading_end_both(struct reading *reading, const struct walk_summary *summary, const struct reading *other,
		      const struct walk_summary *other_summary);
// The warnings that reading_end() gives.
string_vec reading_caveats(const struct reading *reading, const struct walk_summary *summary);
// Why the trace is not complete, or NULL. The caller frees it.
char *reading_shortfall(const struct trace *trace, const struct walk_summary *summary);
// What was asked for, or else a screenful on a terminal.
uint64_t reading_row_limit(const struct reading *reading);
// How many of `count` rows to show, where text has `usual` unless more were asked for.
uint64_t reading_rows(const struct reading *reading, uint64_t count, uint64_t usual);
// Says so if rows were left out.
void reading_print_cut(uint64_t shown, uint64_t count, const char *order);
// Ends a result that is empty because the trace has no such thing, or the filters left none.
void reading_say_none(const struct reading *reading, const char *what, bool any_before_filters);
// A line for people on how times were corrected.
void reading_print_accuracy(const struct reading *reading);
// An elapsed time, if weft's cost is a large enough part of it that people should see it beside the corrected one; and
// otherwise CELL_NULL. Call this only for what is shown.
uint64_t reading_notable_elapsed_ns(struct reading *reading, uint64_t elapsed_ns, uint64_t corrected_ns);
// Says which time is which, if there has been such a one.
void reading_print_elapsed_legend(const struct reading *reading);
// The short form, for text. The caller frees it.
char *reading_short_name(const struct reading *reading, uint32_t function);
// Says which patterns matched nothing.
void say_misses(const pattern_vec *patterns, const char *option, const char *noun);
// From the two flags. Exits if both are set.
enum output_format choose_format(const struct command *command, bool json, bool csv);
