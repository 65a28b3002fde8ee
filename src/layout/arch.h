// What laying out asks of the machine, and the writing of stubs and patches. The machine's folder implements this.
#pragma once

#include "base/bytes.h"
#include "code/binary.h"
#include "layout/layout.h"
#include "layout/patch.h"

// What an instruction near a function's entry does, as far as an entry probe after it must know.
struct instruction_effect {
	int stack_growth; // how far it moves the stack pointer down, or -1 if that is unknown
	bool may_fault;
};

// In these two, `bytes` is the function's.
struct instruction_effect layout_effect_of(const struct instruction *instruction, const uint8_t *bytes);
// Whether the call can be made to lead to a stub, and the stub then go on to the call's target.
bool layout_can_divert_call(const struct instruction *call, const uint8_t *bytes);

// Sets the stub offsets and sizes.
void layout_measure(struct layout *layout, const struct binary *binary, uint32_t function, const struct code *code);

enum probe_style {
	PROBES_FENCED = 1, // no work overlaps the clock
	PROBES_GATED = 2,  // a thread's calls can be muted
};

// The offsets of a stub area's parts.
struct stub_area_shape {
	uint64_t stubs, runs, end;
};

#define RUN_SIZE 8
#define MAX_STUB_AREA_SIZE (UINT64_C(1) << 30)

struct stub_area_shape stub_area_measure(enum probe_style style, uint64_t stub_size, uint64_t run_count);
// Appends what comes before the stubs, and after the functions' runs.
void stub_area_write_ends(enum probe_style style, uint64_t stub_size, uint64_t run_count, byte_vec *head,
			  byte_vec *tail);

// Some consecutive functions' share of a stub area. It starts zeroed, and can be begun again.
struct stub_writer {
	const struct binary *binary;
	enum probe_style style;
	uint64_t address; // the area's, less the module's load bias
	uint32_t offset;  // of `stubs` in it
	byte_vec stubs, runs;
	patch_vec patches;
};

// One layout serves them all, so a function can change while the program is paused anywhere.
enum probe_mode {
	PROBE_TIMES,
	PROBE_COUNTS,
	PROBE_OFF,
};

struct probe_role {
	uint32_t id;
	uint8_t mode;
	bool silent_exits; // although it is not timed
	bool root;         // its calls end the thread's being muted, while they last
};

void stub_writer_begin(struct stub_writer *writer, const struct binary *binary, enum probe_style style,
		       uint64_t address, uint32_t offset);
// Functions must come in the order of their addresses.
void stub_writer_add(struct stub_writer *writer, uint32_t function, struct probe_role role, const struct code *code,
		     const struct layout *layout);
// Appends what a struct stub_map needs as its copy, to find places in the functions that have been added.
void stub_writer_map(const struct stub_writer *writer, byte_vec *out);
void stub_writer_deinit(struct stub_writer *writer);
