#include "arch/x86_64/layout/emitter.h"

#include "arch/x86_64/probe_state.h"

void emit_thunk(struct emitter *emitter, enum body body, uint32_t word, uint8_t sp_adjust)
{
	uint64_t continuation = emitter->out.address + emitter->out.size + THUNK_SIZE;
	assemble_store_thread_word(&emitter->out, PROBE_SITE, emitter->start + emitter->out.size + THUNK_SIZE);
	assemble_jump(&emitter->out, body == BODY_NONE ? continuation : emitter_body_address(emitter, body));
	assemble_bytes(&emitter->out, &sp_adjust, 1);
	assemble_bytes(&emitter->out, &word, sizeof(word));
}

void emit_load(struct assembler *out, const struct capture *value)
{
	uint64_t number = (uint32_t)value->offsets[0] | (uint64_t)value->offsets[1] << 32;
	if (value->reg == CAPTURE_CONSTANT)
		assemble_load_constant(out, number);
	else if (value->reg == CAPTURE_ADDRESS)
		assemble_load_address(out, number);
	else if (value->reg == DWARF_RAX)
		assemble_reload(out, REGISTER_RAX, PROBE_RAX);
	else
		assemble_load_register(out, value->reg);
	for (unsigned load = 0; load < value->load_count; load++)
		assemble_load_through_rax(out, value->offsets[load]);
}

static bool is_plain_register(const struct capture *value)
{
	return value->reg < DWARF_XMM0 && !value->load_count;
}

void emit_values(struct assembler *out, const struct capture *values, size_t count)
{
	assemble_spill(out, REGISTER_RAX, PROBE_RAX);
	// These come first, since the others overwrite rax.
	for (uint32_t i = 0; i < count; i++)
		if (is_plain_register(&values[i]))
			assemble_store_register(out, values[i].reg, PROBE_VALUES + 8 * i);
	for (uint32_t i = 0; i < count; i++) {
		if (is_plain_register(&values[i]))
			continue;
		emit_load(out, &values[i]);
		assemble_store_register(out, DWARF_RAX, PROBE_VALUES + 8 * i);
	}
}
