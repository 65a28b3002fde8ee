#include "features/go/task_list.h"

#include "code/go/module.h"
#include "features/go/plan.h"
#include "instructions/references.h"
#include "probes/decode.h"
#include "probes/store.h"

enum {
	MAX_GOROUTINES = 1 << 24,
	SAVED_SP_TO_TASK = 16, // in runtime.gobuf
};

static bool fetch(const struct remote *remote, uint64_t address, void *bytes, size_t size)
{
	return !error_discard(remote_read(remote, address, bytes, size));
}

// runtime.allgs has no name in a stripped file. Of the variables that allgadd uses, it is the slice that begins
// with a goroutine, whose saved context points back to it. In a library the first has ended, and may have a new id.
bool go_list_tasks(struct plan *plan, uint64_t bias, const struct remote *remote, address_vec *tasks)
{
	uint32_t adder = go_plan_find(plan, "runtime.allgadd");
	AUTO_VEC address_vec variables = {0};
	plan_want(plan, adder);
	plan_decode(plan);
	if (adder != NO_INDEX) {
		struct code code = plan_code(plan, adder);
		code_variables(plan->binary, adder, &code, &variables);
	}
	VEC_EACH(variable, &variables) {
		uint64_t slice[3], first, self;
		if (!fetch(remote, bias + *variable, slice, sizeof(slice)) || !slice[1] || slice[1] > slice[2] ||
		    slice[2] > MAX_GOROUTINES || !fetch(remote, slice[0], &first, sizeof(first)) ||
		    !fetch(remote, first + go_module(plan->binary)->layout.saved_sp + SAVED_SP_TO_TASK, &self,
			   sizeof(self)) ||
		    self != first)
			continue;
		VEC_EXTEND_TO(tasks, slice[1]);
		return fetch(remote, slice[0], tasks->items, tasks->count * sizeof(uint64_t));
	}
	return false;
}
