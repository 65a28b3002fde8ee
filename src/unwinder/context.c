#include "unwinder/context.h"

#include <stdlib.h>

static uint64_t *find_register(struct context *context, int number)
{
	if ((unsigned)number >= MACHINE_CONTEXT_COLUMNS)
		abort();
	bool is_value = (context->flags & CONTEXT_HAS_VALUES) && context->is_value[number];
	return is_value ? &context->registers[number] : (uint64_t *)context->registers[number];
}

uint64_t _Unwind_GetGR(struct context *context, int number)
{
	return number == MACHINE_DWARF_SP ? context->sp : *find_register(context, number);
}

void _Unwind_SetGR(struct context *context, int number, uint64_t value)
{
	*find_register(context, number) = value;
}

uint64_t _Unwind_GetIPInfo(struct context *context, int *is_interrupted)
{
	*is_interrupted = (context->flags & CONTEXT_INTERRUPTED) != 0;
	return context->pc;
}

void _Unwind_SetIP(struct context *context, uint64_t pc)
{
	context->pc = pc;
}

uint64_t _Unwind_GetIP(struct context *context)
{
	return context->pc;
}

uint64_t _Unwind_GetCFA(struct context *context)
{
	return context->sp;
}

uint64_t _Unwind_GetLanguageSpecificData(struct context *context)
{
	return context->lsda;
}

uint64_t _Unwind_GetRegionStart(struct context *context)
{
	return context->bases.function;
}

uint64_t _Unwind_GetDataRelBase(struct context *context)
{
	return context->bases.data;
}

uint64_t _Unwind_GetTextRelBase(struct context *context)
{
	return context->bases.text;
}
