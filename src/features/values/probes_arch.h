// The code of the probes that capture values. The machine's folder implements this.
#pragma once

#include "layout/point.h"

// As struct custom_probe_ops describes them, for a point whose custom data is a struct capturing.
void capturing_emit(struct emitter *emitter, const struct point *point, uint32_t word, uint32_t offset);
bool capturing_emit_exit(struct emitter *emitter, const struct point *point, uint32_t offset);
uint32_t capturing_emit_exit_guard(struct emitter *emitter, const struct point *point, uint32_t offset, bool is_silent,
				   bool may_return);
