#include "index/index.h"

#include "model/bookmark.h"
#include "model/chunks.h"
#include "model/steps.h"
#include "model/walk.h"

struct error *index_init(struct trace_index *index, struct trace *trace, struct filter *filter)
{
	*index = (struct trace_index){.trace = trace, .filter = filter};
	TRY(store_open(trace, filter, "calls", &index->store));
	if (!index_is_ready(index))
		return NULL;
	AUTO_VEC byte_vec buffer = {0};
	struct cursor in = store_get(index->store, store_last(index->store), &buffer);
	cursor_copy(&in, &index->facts, sizeof(index->facts));
	CURSOR_READ_VEC(&in, &index->stretches);
	CURSOR_READ_VEC(&in, &index->tiles);
	CURSOR_READ_VEC(&in, &index->slowest_blobs);
	// Damage among the events shows only to a walk.
	const char *damage = cursor_string(&in);
	if (*damage) {
		free(trace->damage);
		trace->damage = must_strdup(damage);
	}
	return store_check(index->store);
}

void index_deinit(struct trace_index *index)
{
	store_destroy(index->store);
	VEC_FREE(&index->stretches);
	VEC_FREE(&index->tiles);
	VEC_FREE(&index->slowest_blobs);
}

bool index_is_ready(const struct trace_index *index)
{
	return index->store && store_is_sealed(index->store);
}

struct error *index_seal(struct trace_index *index)
{
	AUTO_VEC byte_vec out = {0};
	bytes_append(&out, &index->facts, sizeof(index->facts));
	BYTES_APPEND_VEC(&out, &index->stretches);
	BYTES_APPEND_VEC(&out, &index->tiles);
	BYTES_APPEND_VEC(&out, &index->slowest_blobs);
	bytes_string(&out, index->trace->damage ? index->trace->damage : "");
	STORE_PUT_VEC(index->store, &out);
	return store_seal(index->store);
}

size_t index_stretch_of_id(const struct trace_index *index, int64_t id)
{
	if (id <= 0)
		return 0;
	size_t count = COUNT_UP_TO(index->stretches.items, index->stretches.count, first_chunk, call_chunk_of(id));
	return MAX(count, 1) - 1;
}

size_t index_stretch_at(const struct trace_index *index, uint64_t time_ns)
{
	size_t count = COUNT_UP_TO(index->stretches.items, index->stretches.count, begin_ns, time_ns);
	return MAX(count, 1) - 1;
}

void index_read_borders(const struct trace_index *index, size_t stretch, struct borders *borders)
{
	AUTO_VEC byte_vec buffer = {0};
	borders_decode(borders, store_get(index->store, index->stretches.items[stretch].borders, &buffer));
}

void index_read_profile(const struct trace_index *index, struct profile *profile)
{
	AUTO_VEC byte_vec buffer = {0};
	profile_decode(profile, index->trace, store_get(index->store, index->facts.profile, &buffer));
}

void index_find_profile(struct trace *trace, struct filter *filter, struct profile *profile)
{
	AUTO(index_deinit) struct trace_index index;
	if (!error_discard(index_init(&index, trace, filter)) && index_is_ready(&index)) {
		index_read_profile(&index, profile);
		if (!error_discard(store_check(index.store)))
			return;
		profile_deinit(profile);
	}
	profile_init(profile, trace, filter, false);
}

void index_read_sums(const struct trace_index *index, struct sums *sums)
{
	AUTO_VEC byte_vec buffer = {0};
	sums_init(sums);
	sums_decode(sums, store_get(index->store, index->facts.sums, &buffer));
}

void index_read_slowest(const struct trace_index *index, uint32_t function, struct call_list *list)
{
	AUTO_VEC byte_vec buffer = {0};
	struct cursor in = store_get(index->store, index->slowest_blobs.items[function / FUNCTIONS_PER_BLOB], &buffer);
	call_list_decode(list, &in);
}

static void walk_stretch(const struct trace_index *index, size_t number, uint64_t to_ns, struct call_visitor *visitor,
			 struct walk *walk)
{
	const struct stretch *stretch = &index->stretches.items[number];
	AUTO_VEC byte_vec buffer = {0};
	struct cursor bookmark = store_get(index->store, stretch->bookmark, &buffer);
	walk_init(walk, index->trace, index->filter, visitor);
	walk_apply_filter(walk);
	if (!cursor_left(&bookmark))
		return;
	bookmark_restore(walk, bookmark);
	walk->to_ns = MIN(walk->to_ns, MAX(to_ns, MAX(walk->from_ns, walk->summary.duration_ns)));
	walk->reads_on = to_ns != UINT64_MAX;
	walk_chunks(walk, stretch->first_chunk, stretch->end_chunk, NULL);
}

void index_replay(const struct trace_index *index, size_t stretch, struct call_visitor *visitor)
{
	struct walk walk;
	walk_stretch(index, stretch, UINT64_MAX, visitor, &walk);
	if (stretch + 1 == index->stretches.count)
		calls_finish_walk(&walk);
	else
		walk_discard(&walk);
}

void index_replay_until(const struct trace_index *index, size_t stretch, uint64_t to_ns, struct call_visitor *visitor,
			struct walk *walk)
{
	walk_stretch(index, stretch, to_ns, visitor, walk);
	walk_stall_ends(walk, index->stretches.items[stretch].end_chunk);
	walk->summary.duration_ns = MAX(walk->summary.duration_ns, MIN(walk->to_ns, index->facts.summary.duration_ns));
}

struct picker {
	struct call_visitor visitor;
	const bool *functions;
	call_callback *visit;
	void *context;
};

// Only a visitor that sees entries is told depths.
ALWAYS_INLINE uint32_t enter(struct call_visitor *visitor, const struct call *call)
{
	(void)visitor, (void)call;
	return 0;
}

ALWAYS_INLINE void leave(struct call_visitor *visitor, const struct call *call)
{
	struct picker *picker = (struct picker *)visitor;
	if (picker->functions && LIKELY(!picker->functions[call->function]))
		return;
	// Only a copy's address escapes, so nothing is put together for the calls that are left out.
	struct call wanted = *call;
	picker->visit(picker->context, &wanted);
}

static void run_ordinary(struct walk *walk, struct thread_state *thread, const struct event_chunk *chunk,
			 struct event_run *run)
{
	step_ordinary(walk, thread, chunk, run, enter, leave);
}

void index_visit_calls(const struct trace_index *index, size_t stretch, const bool *functions, call_callback *visit,
		       void *context)
{
	struct picker picker = {
		.visitor = {.enter = enter, .leave = leave, .run_ordinary = run_ordinary, .wants_payloads = true},
		.functions = functions,
		.visit = visit,
		.context = context,
	};
	index_replay(index, stretch, &picker.visitor);
}
