// What emit.c and emit_captures.c share while they write one function's stubs.
#pragma once

#include "arch/x86_64/assembler.h"
#include "arch/x86_64/layout.h"
#include "arch/x86_64/protocol/stub_area.h"
#include "features/values/capturing.h"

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

// `offset` is in the function.
void emit_run(struct emitter *emitter, enum run_kind kind, uint32_t offset);
// With BODY_NONE it only jumps over its own data.
void emit_thunk(struct emitter *emitter, enum body body, uint32_t word, uint8_t sp_adjust);

// Spills rax, and puts the values in the thread's area.
void emit_values(struct assembler *out, const struct capture *values, size_t count);
// The function's point with this kind of word that captures the user's values, or NULL.
const struct capturing *emit_find_capturing(const struct emitter *emitter, uint32_t kind);
// An entry or a static probe, after its tests.
void emit_tested_event(struct emitter *emitter, const struct capturing *capturing, uint32_t word, uint32_t offset);
// Comes before a return, and says whether it has recorded that.
bool emit_return_values(struct emitter *emitter, const struct move *move);
// Records a return that pops arguments, which cannot end in a body's own.
void emit_popping_exit(struct emitter *emitter, const struct move *move);
// Comes before a tail call's probe. Returns a jump that is to land after that, or 0.
uint32_t emit_tail_guard(struct emitter *emitter, uint32_t offset);
