// The unwinding goes through the public entry points, so it works if another unwinder comes first in the program.
#include "unwinder/jump.h"

#include "unwinder/arch.h"
#include "unwinder/context.h"
#include "unwinder/fatal.h"
#include "unwinder/walk.h"

#pragma GCC visibility push(default)
#include "unwinder/weft-unwind.h"
#pragma GCC visibility pop

// The exception lives here, since the frames that it leaves are overwritten by their cleanups.
struct jump {
	struct exception exception;
	uint64_t registers[MACHINE_DWARF_REGISTERS];
	uint64_t cfa; // of the function that set it, or 0
	unsigned uncaught;
};

// The C++ ABI's own record of a thread's exceptions.
struct exception_counts {
	void *caught;
	unsigned uncaught;
};

EXPORT struct exception_counts *__cxa_get_globals(void) __attribute__((weak));

_Static_assert(sizeof(struct jump) <= sizeof(weft_jmp_buf), "a jump fits in its buffer");

// "WEFTJUMP"
static const uint64_t JUMP_KIND = 0x574546544a554d50;

int jump_save(void *target, const uint64_t *registers)
{
	struct jump *jump = target;
	for (size_t i = 0; i < ARRAY_SIZE(ROW_REGISTERS); i++)
		jump->registers[ROW_REGISTERS[i]] = registers[ROW_REGISTERS[i]];
	jump->registers[MACHINE_DWARF_SP] = registers[MACHINE_DWARF_SP];
	return 0;
}

// Or 0.
static uint64_t find_cfa(const uint64_t *registers, bool is_interrupted)
{
	struct stack_walk walk;
	walk_begin(&walk, registers);
	walk.context.flags |= is_interrupted ? CONTEXT_INTERRUPTED : 0;
	if (walk_look(&walk) != REASON_NONE)
		return 0;
	walk_step(&walk);
	return walk.context.sp;
}

static uint64_t cfa_of(struct context *context)
{
	static const uint8_t preserved[] = {MACHINE_PRESERVED_REGISTERS};
	uint64_t registers[MACHINE_DWARF_REGISTERS];
	for (size_t i = 0; i < ARRAY_SIZE(preserved); i++)
		registers[preserved[i]] = _Unwind_GetGR(context, preserved[i]);
	int is_interrupted;
	registers[MACHINE_DWARF_PC] = _Unwind_GetIPInfo(context, &is_interrupted);
	registers[MACHINE_DWARF_SP] = _Unwind_GetCFA(context);
	return find_cfa(registers, is_interrupted);
}

// The target's own cleanups must not run, and its stack pointer may have moved since it was saved. Addresses are only
// compared for equality, as a signal handler's stack may lie anywhere.
static bool has_arrived(const struct jump *jump, struct context *context)
{
	uint64_t sp = _Unwind_GetCFA(context);
	return sp == jump->registers[MACHINE_DWARF_SP] || sp == jump->cfa ||
	       (_Unwind_GetLanguageSpecificData(context) && cfa_of(context) == jump->cfa);
}

static enum reason stop_at_target(int version, int actions, uint64_t kind, struct exception *exception,
				  struct context *context, void *argument)
{
	(void)version, (void)kind, (void)exception;
	const struct jump *jump = argument;
	if (!(actions & ACTION_END_OF_STACK) && !has_arrived(jump, context))
		return REASON_NONE;
	// Each `throw;` on the way has counted an exception, which no catch will take off again.
	if (__cxa_get_globals)
		__cxa_get_globals()->uncaught = jump->uncaught;
	unwinder_install(jump->registers);
}

static void refuse_catch(enum reason reason, struct exception *exception)
{
	(void)reason, (void)exception;
	fatal("a catch (...) has swallowed a weft_longjmp; end it with 'throw;'");
}

void weft_longjmp(weft_jmp_buf target, int value)
{
	struct jump *jump = (struct jump *)target;
	jump->exception = (struct exception){.kind = JUMP_KIND, .destroy = refuse_catch};
	jump->registers[MACHINE_RESULT] = (uint64_t)(value ? value : 1);
	jump->uncaught = __cxa_get_globals ? __cxa_get_globals()->uncaught : 0;
	jump->cfa = find_cfa(jump->registers, false);
	_Unwind_ForcedUnwind(&jump->exception, stop_at_target, jump);
	fatal("weft_longjmp cannot unwind: the stack or its unwind entries are damaged");
}
