// One function's stubs while they are written, and the pieces that every probe is made of. A feature's own probes are
// written with these too.
#pragma once

#include "arch/x86_64/layout/assembler.h"
#include "arch/x86_64/protocol/stub_area.h"
#include "layout/arch.h"

struct emitter {
	struct assembler out;
	struct stub_writer *writer; // NULL while measuring
	const struct code *code;
	const struct layout *layout;
	const uint8_t *bytes;
	uint64_t function_address;
	const struct stub_area_header *header;
	struct run *runs;
	struct probe_role role;
	uint32_t start; // of its stubs in the area
	uint32_t run_count, entry_size;
	uint32_t run_end; // where the open run's next instruction would be in the function, or NO_INDEX
};

// Begins a run that stands for the instruction at `offset` in the function.
static inline void emit_run(struct emitter *emitter, enum run_kind kind, uint32_t offset)
{
	if (emitter->writer) {
		struct run *run = &emitter->runs[emitter->run_count];
		uint64_t code_offset = emitter->function_address + offset - emitter->writer->binary->code_start;
		*run = (struct run){
			.stub_offset = (emitter->start + emitter->out.size) & RUN_OFFSET_MASK,
			.code_offset = code_offset & RUN_OFFSET_MASK,
			.kind = kind & 7,
		};
		if (emitter->run_count)
			run[-1].continued = emitter->run_end == offset;
	}
	emitter->run_count++;
	emitter->run_end = offset;
}

static inline uint64_t emitter_body_address(const struct emitter *emitter, enum body body)
{
	return emitter->writer ? emitter->writer->address + emitter->header->bodies[body].start : 0;
}

// With BODY_NONE it only jumps over its own data.
void emit_thunk(struct emitter *emitter, enum body body, uint32_t word, uint8_t sp_adjust);
// Into rax, which has been spilled.
void emit_load(struct assembler *out, const struct capture *value);
// Spills rax, and puts the values in the thread's area.
void emit_values(struct assembler *out, const struct capture *values, size_t count);
