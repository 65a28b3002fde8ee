// CPython: its functions among the native frames of samples and waits, and its global lock. The features that take
// stacks and follow locks ask this one.
#include "control/hooks.h"
#include "control/process.h"
#include "features/python/interpreter.h"
#include "features/python/reading.h"

static void admit(struct process *process, pid_t tid, struct load *load)
{
	(void)tid;
	const struct python_module *python = python_module(load->module->plan);
	if (python && !python->layout && process->session->needs.stacks)
		session_notice(
			process->session,
			"%s is %s, and weft knows the frames only of 3.9 to 3.14 with the GIL, so its stacks have only "
			"native functions",
			load->module->binary->name, python->version);
}

static const struct control_hooks CONTROL_HOOKS = {.admit = admit};

const struct feature python_feature = {
	.name = "python",
	.probes = &python_probe_hooks,
	.capture = &python_capture_hooks,
	.control = &CONTROL_HOOKS,
	.present = &python_present_hooks,
};
