#include "index/call_list.h"

void call_list_deinit(struct call_list *list)
{
	VEC_FREE(&list->calls);
	VEC_FREE(&list->payloads);
}

void call_list_add(struct call_list *list, const struct call *call)
{
	const struct open_call *frame = call->frame;
	struct kept_call kept = {
		.id = call->id,
		.parent_id = frame > call->outermost ? call_id_of_shown(frame - 1, call->outermost) : 0,
		.task_id = task_runtime_id(call->task),
		.start_ns = frame->start_ns,
		.end_ns = call->time_ns,
		.duration_ns = call->duration_ns,
		.elapsed_ns = call->elapsed_ns,
		.self_ns = call->self_ns,
		.parked_ns = call->parked_ns,
		.off_cpu_ns = call->off_cpu_ns,
		.events = call->events,
		.function = call->function,
		.thread = call->thread,
		.stack = call->stack,
		.depth = call->depth,
		.payloads_offset = (uint32_t)list->payloads.count,
		.outcome = call->outcome,
		.recursive = call->recursive,
		.inherited = call->inherited,
	};
	payloads_pack(call->payloads, &list->payloads);
	kept.payloads_size = (uint32_t)list->payloads.count - kept.payloads_offset;
	VEC_PUSH(&list->calls, kept);
}

void call_list_copy(struct call_list *list, const struct call_list *from, const struct kept_call *call)
{
	VEC_PUSH(&list->calls, *call);
	VEC_LAST(&list->calls).payloads_offset = (uint32_t)list->payloads.count;
	bytes_append(&list->payloads, kept_call_payloads(from, call).at, call->payloads_size);
}

void call_list_compact(struct call_list *list)
{
	if (!list->payloads.count)
		return;
	AUTO(call_list_deinit) struct call_list old = *list;
	*list = (struct call_list){0};
	VEC_EACH(call, &old.calls)
		call_list_copy(list, &old, call);
}

void call_list_encode(const struct call_list *list, byte_vec *out)
{
	BYTES_APPEND_VEC(out, &list->calls);
	BYTES_APPEND_VEC(out, &list->payloads);
}

void call_list_decode(struct call_list *list, struct cursor *in)
{
	CURSOR_READ_VEC(in, &list->calls);
	CURSOR_READ_VEC(in, &list->payloads);
}

void payloads_pack(const struct call_payloads *payloads, byte_vec *out)
{
	if (!payloads)
		return;
	bytes_uleb(out, payloads->entry_size);
	bytes_uleb(out, payloads->entry_words);
	bytes_uleb(out, payloads->exit_words);
	bytes_append(out, payloads->bytes.items, payloads->bytes.count);
}

struct call_payloads payloads_unpack(struct cursor packed)
{
	struct call_payloads payloads = {.entry_size = (uint32_t)cursor_uleb(&packed)};
	payloads.entry_words = (uint8_t)cursor_uleb(&packed);
	payloads.exit_words = (uint8_t)cursor_uleb(&packed);
	payloads.bytes = (byte_vec){.items = (uint8_t *)packed.at, .count = cursor_left(&packed)};
	return payloads;
}

struct bar kept_call_bar(const struct kept_call *call)
{
	return (struct bar){
		.start_ns = call->start_ns,
		.end_ns = call->start_ns + call->elapsed_ns,
		.id = call->id,
		.duration_ns = call->duration_ns,
		.strand = call->stack,
		.depth = call->depth,
		.name = call->function,
		.kind = call->inherited ? BAR_OF_INHERITED : BAR_OF_CALL,
		.outcome = call->outcome,
	};
}
