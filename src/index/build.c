#include "index/build.h"

#include "base/parallel.h"
#include "index/digest.h"
#include "model/bookmark.h"

enum {
	// Of stacks: those that the whole trace keeps, and the fewest that a stretch may.
	MOST_STACKS = 1 << 18,
	MOST_STACKS_OF_STRETCH = 1 << 13,
};

struct builder {
	struct trace_index *index;
	progress_callback *progress;
	VEC(struct digest) finished; // packed once there is one for each core
	struct profile profile;
	struct sums sums;
	struct edges edges;
	struct slowest slowest;
	struct pyramid pyramid;
	VEC(struct strand) strands;
	struct map strand_by_stack;
};

// The visitor of the whole walk, or of a part.
struct indexer {
	struct digest digest;
	struct builder *builder;
	bool has_begun;
};

static void begin_digest(struct indexer *indexer)
{
	struct builder *builder = indexer->builder;
	struct call_visitor *profile = builder->profile.visitor.split(&builder->profile.visitor);
	digest_init(&indexer->digest, (struct profile *)profile, &builder->slowest);
}

// The profile is added to the whole trace's only if it `counts`.
static void end_digest(struct builder *builder, struct digest *digest, bool counts)
{
	struct call_visitor *whole = &builder->profile.visitor;
	whole->merge(whole, &digest->profile->visitor, counts ? &(int64_t){0} : NULL);
	digest_deinit(digest);
}

static void pack_digests(void *context, size_t begin, size_t end)
{
	struct builder *builder = context;
	size_t stretches = builder->index->trace->checkpoints.count + 1;
	for (size_t i = begin; i < end; i++)
		digest_pack(&builder->finished.items[i], builder->index->store,
			    MAX(MOST_STACKS / stretches, MOST_STACKS_OF_STRETCH));
}

static void add_strands(struct builder *builder, const struct digest *digest)
{
	VEC_EACH(seen, &digest->sightings) {
		if (map_get(&builder->strand_by_stack, seen->stack) != NO_INDEX)
			continue;
		map_put(&builder->strand_by_stack, seen->stack, (uint32_t)builder->strands.count);
		VEC_PUSH(&builder->strands,
			 (struct strand){.task_id = seen->task_id, .stack = seen->stack, .thread = seen->thread});
	}
	VEC_EACH(bar, &digest->bars.all)
		if (!bar->depth)
			builder->strands.items[map_get(&builder->strand_by_stack, bar->strand)].outer_ns +=
				bar->duration_ns;
}

static int compare_strands(const void *a, const void *b)
{
	return COMPARE(((const struct strand *)a)->stack, ((const struct strand *)b)->stack);
}

static void absorb(struct builder *builder, struct digest *digest)
{
	struct index_facts *facts = &builder->index->facts;
	const struct stretch *stretch = &digest->stretch;
	VEC_PUSH(&builder->index->stretches, *stretch);
	facts->first_ns = MIN(facts->first_ns, MIN(stretch->first_ns, stretch->first_carried_ns));
	facts->counted_calls += digest->counted_calls;
	add_strands(builder, digest);
	pyramid_add(&builder->pyramid, digest->tile, &digest->bars);
	slowest_add_all(&builder->slowest, &digest->slowest);
	VEC_EACH(edge, &digest->edges.all) {
		edges_add(&builder->edges, edge);
		facts->timed_calls += edge->calls;
	}
	sums_add_all(&builder->sums, &digest->sums);
	bool is_pruned = builder->sums.nodes.count > 2 * MOST_STACKS && sums_prune(&builder->sums, MOST_STACKS);
	facts->has_all_stacks &= !is_pruned && !digest->was_pruned;
	end_digest(builder, digest, true);
}

static void absorb_finished(struct builder *builder)
{
	parallel_for(builder->finished.count, 1, pack_digests, builder);
	VEC_EACH(digest, &builder->finished)
		absorb(builder, digest);
	builder->finished.count = 0;
}

// From the times of the checkpoints around it.
static uint64_t grain_of_stretch(const struct walk *walk, size_t chunk)
{
	const struct trace *trace = walk->trace;
	const struct checkpoint_place *checkpoints = trace->checkpoints.items;
	size_t before = COUNT_UP_TO(checkpoints, trace->checkpoints.count, next_events, chunk);
	uint64_t from_ns = MAX(before ? checkpoints[before - 1].time_ns : 0, walk->from_ns);
	uint64_t to_ns = before < trace->checkpoints.count ? checkpoints[before].time_ns : trace->end.duration_ns;
	to_ns = MIN(to_ns, walk->to_ns);
	return (to_ns - MIN(from_ns, to_ns)) / TILE_GRAINS;
}

static void begin_stretch(struct call_visitor *visitor, const struct walk *walk, size_t chunk)
{
	struct indexer *indexer = (struct indexer *)visitor;
	struct builder *builder = indexer->builder;
	if (indexer->has_begun) {
		indexer->digest.stretch.end_chunk = chunk;
		VEC_PUSH(&builder->finished, indexer->digest);
		if (builder->finished.count >= usable_cores())
			absorb_finished(builder);
		begin_digest(indexer);
	}
	indexer->has_begun = true;
	digest_begin(&indexer->digest, chunk, grain_of_stretch(walk, chunk));
	if (walk->is_part)
		return;

	AUTO_VEC byte_vec bookmark = {0};
	bookmark_save(walk, &bookmark);
	indexer->digest.stretch.bookmark = STORE_PUT_VEC(builder->index->store, &bookmark);
	indexer->digest.stretch.begin_ns = walk->summary.duration_ns;
	if (builder->progress && chunk)
		builder->progress((double)chunk / (double)walk->trace->event_chunks.count);
}

static struct call_visitor *split(const struct call_visitor *visitor)
{
	struct indexer *part = NEW(struct indexer);
	part->digest.visitor = *visitor;
	part->builder = ((const struct indexer *)visitor)->builder;
	begin_digest(part);
	return &part->digest.visitor;
}

// The whole walk has just begun the part's stretch, so it takes over the part's digest for its own empty one.
static void merge(struct call_visitor *visitor, struct call_visitor *other, const int64_t *ids)
{
	struct digest *whole = (struct digest *)visitor;
	AUTO_FREE struct indexer *part = (struct indexer *)other;
	struct digest unused = part->digest;
	if (ids) {
		unused = *whole;
		*whole = part->digest;
		whole->visitor = unused.visitor;
		whole->stretch.bookmark = unused.stretch.bookmark;
		whole->stretch.begin_ns = unused.stretch.begin_ns;
		digest_rename_calls(whole, ids);
	}
	end_digest(part->builder, &unused, false);
}

static void write_slowest(struct builder *builder)
{
	struct trace_index *index = builder->index;
	const struct call_list *all = &builder->slowest.list;
	slowest_finish(&builder->slowest);
	size_t next = 0;
	for (size_t first = 0; first < index->trace->functions.count; first += FUNCTIONS_PER_BLOB) {
		AUTO(call_list_deinit) struct call_list some = {0};
		for (; next < all->calls.count && all->calls.items[next].function < first + FUNCTIONS_PER_BLOB; next++)
			call_list_copy(&some, all, &all->calls.items[next]);
		AUTO_VEC byte_vec bytes = {0};
		call_list_encode(&some, &bytes);
		VEC_PUSH(&index->slowest_blobs, STORE_PUT_VEC(index->store, &bytes));
	}
}

static void write_totals(struct builder *builder)
{
	struct trace_index *index = builder->index;
	struct index_facts *facts = &index->facts;
	builder->profile.visitor.finish(&builder->profile.visitor, &facts->summary);
	// The walk did not take the totals of the calls that were too short.
	if (index->trace->start.min_duration_ns) {
		profile_deinit(&builder->profile);
		profile_init(&builder->profile, index->trace, index->filter, false);
	}
	AUTO_VEC byte_vec bytes = {0};
	profile_encode(&builder->profile, &bytes);
	facts->profile = STORE_PUT_VEC(index->store, &bytes);
	bytes.count = 0;
	sums_encode(&builder->sums, &bytes);
	facts->sums = STORE_PUT_VEC(index->store, &bytes);
	facts->edges = STORE_PUT_VEC(index->store, &builder->edges.all);
	VEC_SORT(&builder->strands, compare_strands);
	facts->strands = STORE_PUT_VEC(index->store, &builder->strands);
}

static void builder_deinit(struct builder *builder)
{
	VEC_FREE(&builder->finished);
	profile_deinit(&builder->profile);
	sums_deinit(&builder->sums);
	edges_deinit(&builder->edges);
	slowest_deinit(&builder->slowest);
	pyramid_deinit(&builder->pyramid);
	VEC_FREE(&builder->strands);
	map_deinit(&builder->strand_by_stack);
}

struct error *index_build(struct trace_index *index, progress_callback *progress)
{
	if (index_is_ready(index))
		return NULL;
	struct trace *trace = index->trace;
	AUTO(builder_deinit)
	struct builder builder = {
		.index = index,
		.progress = progress,
		.pyramid = {.store = index->store, .tiles = &index->tiles},
	};
	index->facts = (struct index_facts){.first_ns = UINT64_MAX, .has_all_stacks = true};
	profile_begin(&builder.profile, trace, index->filter, false);
	sums_init(&builder.sums);
	slowest_init(&builder.slowest, trace->functions.count, NULL);

	struct indexer indexer = {.digest = {.visitor = digest_visitor(trace)}, .builder = &builder};
	struct call_visitor *visitor = &indexer.digest.visitor;
	visitor->begin_stretch = begin_stretch;
	visitor->split = split;
	visitor->merge = merge;
	begin_digest(&indexer);
	index->facts.summary = calls_walk(trace, index->filter, visitor);
	indexer.digest.stretch.end_chunk = trace->event_chunks.count;
	VEC_PUSH(&builder.finished, indexer.digest);
	absorb_finished(&builder);

	write_slowest(&builder);
	write_totals(&builder);
	if (progress)
		progress(1);
	return index_seal(index);
}
