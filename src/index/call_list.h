// Calls that have ended, kept with all that a reader can ask of them.
#pragma once

#include "index/bars.h"
#include "model/call.h"

struct kept_call {
	int64_t id, parent_id; // the second is 0 for none
	uint64_t task_id, start_ns, end_ns, duration_ns, elapsed_ns, self_ns, parked_ns, off_cpu_ns, events;
	uint32_t function, thread, stack, depth;
	uint32_t payloads_offset, payloads_size;
	uint8_t outcome;
	bool recursive, inherited;
};

// A zeroed one is empty.
struct call_list {
	VEC(struct kept_call) calls;
	byte_vec payloads;
};

// The kinds of a call's bar.
enum {
	BAR_OF_CALL,
	BAR_OF_INHERITED,
};

void call_list_deinit(struct call_list *list);
// The call's visitor has `enter`, so that its depth is known.
void call_list_add(struct call_list *list, const struct call *call);
// The call is one of `from`.
void call_list_copy(struct call_list *list, const struct call_list *from, const struct kept_call *call);
// Frees the payloads of calls that have been removed.
void call_list_compact(struct call_list *list);
void call_list_encode(const struct call_list *list, byte_vec *out);
// Replaces the list.
void call_list_decode(struct call_list *list, struct cursor *in);

// Payloads as bytes, which are also the extra bytes of a call's bar. None have no bytes.
void payloads_pack(const struct call_payloads *payloads, byte_vec *out);
// The result borrows the bytes.
struct call_payloads payloads_unpack(struct cursor packed);

struct bar kept_call_bar(const struct kept_call *call);

static inline struct cursor kept_call_payloads(const struct call_list *list, const struct kept_call *call)
{
	return cursor_over(call->payloads_size ? list->payloads.items + call->payloads_offset : NULL,
			   call->payloads_size);
}
