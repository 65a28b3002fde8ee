// Writes the probes at the functions that take and release a lock.
#include "arch/x86_64/layout/emitter.h"
#include "arch/x86_64/probe_state.h"
#include "features/locks/probes_arch.h"

static void emit_lock(struct emitter *emitter, const struct point *point, uint32_t word, uint32_t offset)
{
	(void)point;
	emit_run(emitter, RUN_CAPTURE, offset);
	assemble_spill(&emitter->out, REGISTER_RAX, PROBE_RAX);
	emit_thunk(emitter, BODY_LOCK, word, 0);
	emitter->run_end = NO_INDEX;
}

static void emit_unlock(struct emitter *emitter, const struct point *point, uint32_t word, uint32_t offset)
{
	emit_run(emitter, RUN_CAPTURE, offset);
	emit_values(&emitter->out, point->values, 1);
	assemble_store_thread_word(&emitter->out, PROBE_LAST_LOCK, 0);
	emit_thunk(emitter, BODY_SINGLE, word, SLOT_SIZE);
	emitter->run_end = NO_INDEX;
}

const struct custom_probe_ops LOCK_PROBE_OPS = {.emit = emit_lock};
const struct custom_probe_ops UNLOCK_PROBE_OPS = {.emit = emit_unlock};
