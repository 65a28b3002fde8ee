#include "cli/hints.h"

#include "model/calls.h"

// A hint is not worth a second reading of the whole trace, so a few parts of it must do.
enum {
	PARTS = 4,
	CALLS_IN_PART = 100000,
};

struct hinter {
	struct call_visitor visitor;
	const bool *wanted;
	bool *has_name;
	uint32_t *hints;
	int64_t *leads; // of each hint, in a vote for the commonest
	size_t missing, calls;
};

static void vote(struct hinter *hinter, uint32_t function, uint32_t caller)
{
	if (!hinter->wanted[function] || caller == NO_INDEX)
		return;
	hinter->missing -= hinter->hints[function] == NO_INDEX;
	if (!hinter->leads[function])
		hinter->hints[function] = caller;
	hinter->leads[function] += hinter->hints[function] == caller ? 1 : -1;
}

// A call's tag is the nearest function with a name.
static uint32_t enter(struct call_visitor *visitor, const struct call *call)
{
	struct hinter *hinter = (struct hinter *)visitor;
	vote(hinter, call->function, call->tag);
	visitor->done |= ++hinter->calls >= CALLS_IN_PART;
	return hinter->has_name[call->function] ? call->function : call->tag;
}

static void vote_by_frames(struct hinter *hinter, const struct trace *trace)
{
	AUTO_FREE uint32_t *nearest = NEW_ARRAY(uint32_t, trace->frames.count + 1);
	nearest[0] = NO_INDEX;
	for (size_t i = 0; i < trace->frames.count; i++) {
		const struct trace_frame *frame = &trace->frames.items[i];
		bool is_known = frame->function != NO_INDEX;
		nearest[i + 1] =
			is_known && hinter->has_name[frame->function] ? frame->function : nearest[frame->caller];
		if (is_known)
			vote(hinter, frame->function, nearest[frame->caller]);
	}
}

uint32_t *hints_find(struct trace *trace, const bool *wanted)
{
	size_t count = trace->functions.count;
	AUTO_FREE bool *has_name = NEW_ARRAY(bool, count);
	AUTO_FREE int64_t *leads = NEW_ARRAY(int64_t, count);
	struct hinter hinter = {
		.wanted = wanted, .has_name = has_name, .hints = NEW_ARRAY(uint32_t, count), .leads = leads};
	for (uint32_t i = 0; i < count; i++) {
		has_name[i] = !trace_function_is_nameless(trace, i);
		hinter.hints[i] = NO_INDEX;
		hinter.missing += wanted[i];
	}
	if (hinter.missing)
		vote_by_frames(&hinter, trace);
	// The middle of a recording is the most like the rest.
	static const unsigned quarters[PARTS] = {2, 1, 3, 0};
	size_t checkpoints = trace->snapshot_cause ? 0 : trace->checkpoints.count;
	for (size_t i = checkpoints ? 0 : PARTS - 1; i < PARTS && hinter.missing; i++) {
		struct filter filter = FILTER_EVERYTHING;
		if (quarters[i])
			filter.from_ns = trace->checkpoints.items[checkpoints * quarters[i] / PARTS].time_ns + 1;
		hinter.visitor = (struct call_visitor){.enter = enter};
		hinter.calls = 0;
		calls_walk(trace, &filter, &hinter.visitor);
	}
	return hinter.hints;
}
