#include "model/call.h"

const char *outcome_name(enum outcome outcome)
{
	static const char *const names[OUTCOME_COUNT] = {"returned", "estimated", "unwound", "unfinished"};
	return names[outcome];
}

const char *demotion_name(enum demotion demotion)
{
	static const char *const names[] = {NULL, "counted", "unpatched"};
	return names[demotion];
}

struct payload call_entry_payload(const struct call_payloads *payloads)
{
	if (!payloads)
		return (struct payload){0};
	return (struct payload){payloads->entry_words, cursor_over(payloads->bytes.items, payloads->entry_size)};
}

struct payload call_exit_payload(const struct call_payloads *payloads)
{
	size_t size = payloads ? payloads->bytes.count - payloads->entry_size : 0;
	if (!size)
		return (struct payload){0};
	return (struct payload){payloads->exit_words, cursor_over(payloads->bytes.items + payloads->entry_size, size)};
}

int64_t call_id_of_shown(const struct open_call *call, const struct open_call *outermost)
{
	while (call > outermost && !call->shown)
		call--;
	return call->shown ? call->id : 0;
}

size_t call_list_inlined(const struct trace *trace, const struct open_call *calls, size_t index,
			 uint32_t functions[MAX_INLINE_DEPTH])
{
	bool has_caller = index && calls[index - 1].shown;
	return has_caller ? places_between(trace, calls[index - 1].function, calls[index].function, functions) : 0;
}
