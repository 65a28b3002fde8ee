// Writes the probes around a system call under a budget.
#include "arch/x86_64/layout/emitter.h"
#include "features/sched/probes_arch.h"

static void emit(struct emitter *emitter, const struct point *point, uint32_t word, uint32_t offset)
{
	enum body body = point->place == POINT_AFTER_OFFSET ? BODY_AFTER_SYSCALL : BODY_BEFORE_SYSCALL;
	emit_run(emitter, RUN_CAPTURE, offset);
	emit_values(&emitter->out, point->values, point->value_count);
	emit_thunk(emitter, body, word, point->value_count * SLOT_SIZE);
	emitter->run_end = NO_INDEX;
}

const struct custom_probe_ops QUICK_SYSCALL_PROBE_OPS = {.emit = emit};
