// A range has the calls that end in it, and those that are open at its end as far as they have come, less what the
// calls that were open at its start had come to then. Only the two stretches at its ends are read again.
#include "index/range.h"

#include "base/parallel.h"
#include "model/steps.h"
#include "model/walk.h"

enum {
	MOST_STACKS = 1 << 17
};

// One replay.
struct piece {
	struct call_visitor visitor;
	const struct trace_index *index;
	struct sums sums;
	size_t stretch;
	uint64_t from_ns; // what ends before that is left out
	uint64_t to_ns;   // UINT64_MAX for all of the stretch
	bool subtracts;   // it has only the calls that are open at `to_ns`
};

ALWAYS_INLINE uint32_t enter(struct call_visitor *visitor, const struct call *call)
{
	struct piece *piece = (struct piece *)visitor;
	return sums_enter(&piece->sums, piece->index->trace, call);
}

ALWAYS_INLINE void leave(struct call_visitor *visitor, const struct call *call)
{
	struct piece *piece = (struct piece *)visitor;
	if (call->time_ns >= piece->from_ns)
		sums_leave(&piece->sums, call);
}

static void run_ordinary(struct walk *walk, struct thread_state *thread, const struct event_chunk *chunk,
			 struct event_run *run)
{
	step_ordinary(walk, thread, chunk, run, enter, leave);
}

static void add_sample(struct call_visitor *visitor, const struct cpu_sample *sample)
{
	struct piece *piece = (struct piece *)visitor;
	if (sample->time_ns >= piece->from_ns)
		sums_add_sample(&piece->sums, sample);
}

static void negate(struct sums *sums)
{
	VEC_EACH(node, &sums->nodes) {
		node->calls = 0;
		node->total_ns = -node->total_ns;
		node->self_ns = -node->self_ns;
	}
}

static void read_pieces(void *context, size_t begin, size_t end)
{
	for (struct piece *piece = (struct piece *)context + begin; piece < (struct piece *)context + end; piece++) {
		piece->visitor = (struct call_visitor){
			.enter = enter,
			.leave = leave,
			.sample = add_sample,
			.run_ordinary = run_ordinary,
		};
		sums_init(&piece->sums);
		if (piece->to_ns == UINT64_MAX) {
			index_replay(piece->index, piece->stretch, &piece->visitor);
			continue;
		}
		struct walk walk;
		piece->from_ns = piece->subtracts ? UINT64_MAX : piece->from_ns;
		index_replay_until(piece->index, piece->stretch, piece->to_ns, &piece->visitor, &walk);
		// A suspended stack's calls end as of when it was last seen.
		piece->from_ns = 0;
		walk_finish(&walk);
		if (piece->subtracts)
			negate(&piece->sums);
	}
}

static void add_piece(struct range *range, const struct sums *sums)
{
	sums_add_all(&range->sums, sums);
	for (size_t i = 1; i < sums->nodes.count; i++) {
		const struct sum *node = &sums->nodes.items[i];
		const struct sum_detail *detail = &sums->details.items[i];
		struct function_tally *tally = &range->functions[node->function];
		tally->calls += node->calls;
		tally->total_ns += detail->recursive ? 0 : node->total_ns;
		tally->self_ns += node->self_ns;
		tally->cpu_ns += detail->cpu_ns;
	}
}

static void add_stretch(struct range *range, const struct trace_index *index, const struct stretch *stretch)
{
	AUTO_VEC byte_vec buffer = {0};
	sums_decode(&range->sums, store_get(index->store, stretch->sums, &buffer));
	if (range->sums.nodes.count > 2 * MOST_STACKS)
		sums_prune(&range->sums, MOST_STACKS);
	struct cursor in = store_get(index->store, stretch->tallies, &buffer);
	for (struct function_tally tally = {0}; tallies_next(&in, &tally);) {
		struct function_tally *sum = &range->functions[tally.function];
		sum->calls += tally.calls;
		sum->total_ns += tally.total_ns;
		sum->self_ns += tally.self_ns;
		sum->cpu_ns += tally.cpu_ns;
	}
}

// A stack may have given way where its call ended, and a probe's cost may fall on either side of a moment.
static void raise_to_zero(uint64_t *ns)
{
	*ns = (int64_t)*ns < 0 ? 0 : *ns;
}

void range_init(struct range *range, const struct trace_index *index, uint64_t from_ns, uint64_t to_ns)
{
	size_t function_count = index->trace->functions.count;
	range->functions = NEW_ARRAY(struct function_tally, function_count);
	sums_init(&range->sums);
	size_t first = index_stretch_at(index, from_ns);
	size_t last = index_stretch_at(index, to_ns);
	for (size_t i = first + 1; i < last; i++)
		add_stretch(range, index, &index->stretches.items[i]);

	struct piece pieces[] = {
		{.index = index, .stretch = last, .from_ns = from_ns, .to_ns = to_ns},
		{.index = index, .stretch = first, .from_ns = from_ns, .to_ns = from_ns, .subtracts = true},
		{.index = index, .stretch = first, .from_ns = from_ns, .to_ns = UINT64_MAX},
	};
	size_t count = ARRAY_SIZE(pieces) - (first == last);
	parallel_for(count, 1, read_pieces, pieces);
	for (size_t i = 0; i < count; i++) {
		add_piece(range, &pieces[i].sums);
		sums_deinit(&pieces[i].sums);
	}

	VEC_EACH(node, &range->sums.nodes) {
		raise_to_zero(&node->total_ns);
		raise_to_zero(&node->self_ns);
	}
	for (uint32_t i = 0; i < function_count; i++) {
		range->functions[i].function = i;
		raise_to_zero(&range->functions[i].total_ns);
		raise_to_zero(&range->functions[i].self_ns);
	}
}

void range_deinit(struct range *range)
{
	sums_deinit(&range->sums);
	free(range->functions);
}
