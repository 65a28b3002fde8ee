#include "query/indexed.h"

enum {
	// A trace with fewer is read in a moment.
	FEWEST_CHECKPOINTS = 8
};

bool index_source_can_give(struct index_source *source)
{
	if (source->has_looked)
		return source->is_usable;
	source->has_looked = true;
	struct trace_index *index = &source->index;
	if (error_discard(index_init(index, source->trace, source->filter)))
		return false;
	bool is_large = source->trace->checkpoints.count >= FEWEST_CHECKPOINTS;
	source->is_usable = index_is_ready(index) || (is_large && store_is_cached(index->store));
	return source->is_usable;
}

struct error *index_source_give(struct index_source *source, enum index_need need, const struct trace_index **out)
{
	*out = NULL;
	if (need == INDEX_UNUSED || !index_source_can_give(source))
		return NULL;
	if (need == INDEX_WORTH_BUILDING)
		TRY(index_build(&source->index, source->progress));
	if (index_is_ready(&source->index))
		*out = &source->index;
	return NULL;
}

struct error *index_source_check(const struct index_source *source)
{
	return source->is_usable ? store_check(source->index.store) : NULL;
}

void index_source_deinit(struct index_source *source)
{
	index_deinit(&source->index);
}
