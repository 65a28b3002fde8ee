#include "unwinder/phases.h"

#include "unwinder/arch.h"
#include "unwinder/fatal.h"
#include "unwinder/walk.h"

// A function that a signal interrupts may have the same stack pointer as its caller.
ALWAYS_INLINE uint64_t identify(const struct stack_walk *walk)
{
	return walk->context.sp - walk_is_interrupted(walk);
}

ALWAYS_INLINE enum reason consult(struct stack_walk *walk, int actions, struct exception *exception)
{
	if (!walk->personality)
		return REASON_CONTINUE;
	return walk->personality(ABI_VERSION, actions, exception->kind, exception, &walk->context);
}

static _Noreturn void land(struct context *context)
{
	context->registers[MACHINE_DWARF_SP] = context->sp + context->arguments_size;
	context->registers[MACHINE_DWARF_PC] = context->pc;
	unwinder_install(context->registers);
}

static enum reason search(struct exception *exception, const uint64_t *registers)
{
	struct stack_walk walk;
	for (walk_begin(&walk, registers);; walk_step(&walk)) {
		enum reason reason = walk_look(&walk);
		if (reason != REASON_NONE)
			return reason;
		reason = consult(&walk, ACTION_SEARCH, exception);
		if (reason == REASON_HANDLER_FOUND) {
			exception->stop = NULL;
			exception->handler_frame = identify(&walk);
			return reason;
		}
		if (reason != REASON_CONTINUE)
			return REASON_SEARCH_FAILED;
	}
}

static enum reason clean_up(struct exception *exception, const uint64_t *registers)
{
	struct stack_walk walk;
	for (walk_begin(&walk, registers); walk_look(&walk) == REASON_NONE; walk_step(&walk)) {
		bool is_handler = identify(&walk) == exception->handler_frame;
		enum reason reason =
			consult(&walk, ACTION_CLEAN_UP | (is_handler ? ACTION_HANDLER_FRAME : 0), exception);
		if (reason == REASON_INSTALL)
			land(&walk.context);
		if (reason != REASON_CONTINUE || is_handler)
			break;
	}
	return REASON_CLEANUP_FAILED;
}

static enum reason clean_up_by_force(struct exception *exception, const uint64_t *registers)
{
	const int actions = ACTION_FORCED | ACTION_CLEAN_UP;
	struct stack_walk walk;
	for (walk_begin(&walk, registers);; walk_step(&walk)) {
		enum reason reason = walk_look(&walk);
		bool is_end = reason == REASON_END_OF_STACK;
		if ((reason != REASON_NONE && !is_end) ||
		    exception->stop(ABI_VERSION, actions | (is_end ? ACTION_END_OF_STACK : 0), exception->kind,
				    exception, &walk.context, exception->stop_argument) != REASON_NONE)
			return REASON_CLEANUP_FAILED;
		if (is_end)
			return reason;
		reason = consult(&walk, actions, exception);
		if (reason == REASON_INSTALL)
			land(&walk.context);
		if (reason != REASON_CONTINUE)
			return REASON_CLEANUP_FAILED;
	}
}

enum reason phases_raise(struct exception *exception, const uint64_t *registers)
{
	enum reason reason = search(exception, registers);
	return reason == REASON_HANDLER_FOUND ? clean_up(exception, registers) : reason;
}

enum reason phases_force(struct exception *exception, stop_function *stop, void *argument, const uint64_t *registers)
{
	exception->stop = stop;
	exception->stop_argument = argument;
	return clean_up_by_force(exception, registers);
}

void phases_resume(struct exception *exception, const uint64_t *registers)
{
	if (exception->stop)
		clean_up_by_force(exception, registers);
	else
		clean_up(exception, registers);
	fatal("cannot go on unwinding after a cleanup: the stack or its unwind entries are damaged");
}

enum reason phases_rethrow(struct exception *exception, const uint64_t *registers)
{
	if (exception->stop)
		phases_resume(exception, registers);
	return phases_raise(exception, registers);
}

void _Unwind_DeleteException(struct exception *exception)
{
	if (exception->destroy)
		exception->destroy(REASON_FOREIGN_CAUGHT, exception);
}
