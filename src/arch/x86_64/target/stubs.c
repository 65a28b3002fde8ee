// Tells the program's own instructions in a stub area from weft's.
#include <string.h>

#include "arch/x86_64/protocol/stub_area.h"
#include "target/arch.h"

// 0 if it cannot be read.
static uint64_t read_number(const struct unwind_memory *area, uint64_t offset, unsigned size)
{
	uint64_t value;
	return area->read(area->context, offset, size, &value) ? value : 0;
}

#define HEADER_FIELD(area, field) read_number(area, offsetof(struct stub_area_header, field), sizeof(uint32_t))

// The last run that starts at or before `offset`.
static bool find_run(const struct unwind_memory *area, uint64_t offset, struct run *found)
{
	_Static_assert(sizeof(struct run) == sizeof(uint64_t), "a run is read as one word");
	uint64_t runs = HEADER_FIELD(area, runs);
	uint64_t low = 0, high = HEADER_FIELD(area, run_count);
	while (low < high) {
		uint64_t middle = low + (high - low) / 2, word;
		if (!area->read(area->context, runs + middle * sizeof(word), sizeof(word), &word))
			return false;
		struct run run;
		memcpy(&run, &word, sizeof(run));
		if (run.stub_offset <= offset) {
			*found = run;
			low = middle + 1;
		} else {
			high = middle;
		}
	}
	return low > 0;
}

static enum stub_place find_place(const struct unwind_memory *area, uint64_t offset, uint64_t *code_offset)
{
	struct run run = {0};
	if (offset < HEADER_FIELD(area, bodies_end) || !find_run(area, offset, &run))
		return STUB_PLACE_UNKNOWN;
	uint64_t depth = offset - run.stub_offset;
	uint64_t probe_size = run.kind == RUN_PROBED ? THUNK_SIZE : 0;
	*code_offset = run.code_offset;
	if ((run.kind != RUN_COPY && run.kind != RUN_PROBED) || depth < probe_size)
		return run.kind == RUN_CALLED || run.kind == RUN_SHIFT ? STUB_PLACE_UNKNOWN : STUB_PLACE_PROBE;
	*code_offset += depth - probe_size;
	return STUB_PLACE_MOVED;
}

enum stub_place stub_area_find_original(const struct unwind_memory *area, uint64_t offset, uint64_t *code_offset)
{
	enum {
		SYSCALL_BYTES = 0x050f
	};
	enum stub_place place = find_place(area, offset, code_offset);
	uint64_t before;
	// An interrupt that falls due as the kernel returns is taken here, before the probe has done anything.
	if (place == STUB_PLACE_MOVED || offset < SYSCALL_SIZE ||
	    read_number(area, offset - SYSCALL_SIZE, SYSCALL_SIZE) != SYSCALL_BYTES ||
	    find_place(area, offset - SYSCALL_SIZE, &before) != STUB_PLACE_MOVED)
		return place;
	*code_offset = before + SYSCALL_SIZE;
	return STUB_PLACE_MOVED;
}
