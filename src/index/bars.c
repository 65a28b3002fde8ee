#include "index/bars.h"

enum {
	LEAST_GRAIN_NS = 16,
	// Past so few grains, a timeline would say nothing.
	FEWEST_GRAINS = 32,
	BARS_PER_STRAND = 8,
};

void bars_deinit(struct bars *bars)
{
	VEC_FREE(&bars->all);
	VEC_FREE(&bars->extra);
}

void bars_add(struct bars *bars, struct bar bar, struct cursor extra)
{
	bar.extra_offset = (uint32_t)bars->extra.count;
	bar.extra_size = (uint32_t)cursor_left(&extra);
	bytes_append(&bars->extra, extra.at, bar.extra_size);
	VEC_PUSH(&bars->all, bar);
}

void bars_add_all(struct bars *bars, const struct bars *more)
{
	VEC_EACH(bar, &more->all)
		bars_add(bars, *bar, bar_extra(more, bar));
	bars->grain_ns = MAX(bars->grain_ns, more->grain_ns);
	bars->lacks_strands |= more->lacks_strands;
}

struct name_share share_read(struct cursor *extra)
{
	uint64_t key = cursor_uleb(extra);
	return (struct name_share){
		.ns = cursor_uleb(extra), .name = (uint32_t)(key / BAR_KINDS), .kind = key % BAR_KINDS};
}

void merging_deinit(struct merging *merging)
{
	VEC_FREE(&merging->shares);
	VEC_FREE(&merging->place_by_name);
}

void merging_add_share(struct merging *merging, struct name_share share)
{
	VEC_EXTEND_TO(&merging->place_by_name, (size_t)share.name + 1);
	uint32_t *place = &merging->place_by_name.items[share.name];
	if (*place < merging->shares.count && merging->shares.items[*place].name == share.name) {
		merging->shares.items[*place].ns += share.ns;
		return;
	}
	*place = (uint32_t)merging->shares.count;
	VEC_PUSH(&merging->shares, share);
}

void merging_end(struct merging *merging, struct bars *bars)
{
	struct bar bar = merging->bar;
	uint64_t most_ns = 0;
	bar.extra_offset = (uint32_t)bars->extra.count;
	bar.id = 0;
	bar.duration_ns = bar.outcome = bar.is_folded = 0;
	VEC_EACH(share, &merging->shares) {
		bytes_uleb(&bars->extra, (uint64_t)share->name * BAR_KINDS + share->kind);
		bytes_uleb(&bars->extra, share->ns);
		bar.duration_ns += share->ns;
		if (share->ns < most_ns)
			continue;
		most_ns = share->ns;
		bar.name = share->name;
		bar.kind = share->kind;
	}
	bar.extra_size = (uint32_t)bars->extra.count - bar.extra_offset;
	VEC_PUSH(&bars->all, bar);
	merging->shares.count = 0;
}

static int compare_bars(const void *left, const void *right)
{
	const struct bar *a = left;
	const struct bar *b = right;
	if (a->strand != b->strand)
		return COMPARE(a->strand, b->strand);
	if (a->start_ns != b->start_ns)
		return COMPARE(a->start_ns, b->start_ns);
	if (a->depth != b->depth)
		return COMPARE(a->depth, b->depth);
	return a->end_ns != b->end_ns ? COMPARE(a->end_ns, b->end_ns) : COMPARE(a->id, b->id);
}

struct coarsening {
	const struct bars *fine;
	struct bars coarse;
	struct merging merging;
	address_vec ends_ns; // of the strand's latest long bar at each depth
};

static bool is_short(const struct bar *bar, uint64_t grain_ns)
{
	return bar->count || bar->end_ns - bar->start_ns < grain_ns;
}

static bool is_inside(const struct bar *bar, const struct bar *outer)
{
	bool is_below = bar->strand == outer->strand && bar->depth > outer->depth;
	return is_below && (bar->start_ns < outer->end_ns || bar->end_ns <= outer->end_ns);
}

static const struct bar *skip_inside(const struct bar *outer, const struct bar *end)
{
	const struct bar *bar = outer + 1;
	while (bar < end && is_inside(bar, outer))
		bar++;
	return bar;
}

static void merge_bar(struct coarsening *coarsening, const struct bar *bar)
{
	struct merging *merging = &coarsening->merging;
	merging->bar.end_ns = MAX(merging->bar.end_ns, bar->end_ns);
	merging->bar.count += MAX(bar->count, 1);
	if (!bar->count)
		merging_add_share(merging, (struct name_share){bar->end_ns - bar->start_ns, bar->name, bar->kind});
	for (struct cursor extra = bar_extra(coarsening->fine, bar); bar->count && cursor_left(&extra);)
		merging_add_share(merging, share_read(&extra));
}

// When a run that begins with this bar must have ended. The next caller may be missing, if it ends elsewhere.
static uint64_t run_limit_ns(const struct coarsening *coarsening, const struct bar *first)
{
	uint64_t limit_ns = first->start_ns + coarsening->coarse.grain_ns;
	if (!first->depth || first->depth > coarsening->ends_ns.count)
		return limit_ns;
	uint64_t callers_end_ns = coarsening->ends_ns.items[first->depth - 1];
	return callers_end_ns >= first->end_ns ? MIN(limit_ns, callers_end_ns + 1) : limit_ns;
}

static bool continues_run(const struct bar *bar, const struct bar *first, uint64_t limit_ns)
{
	return bar->strand == first->strand && bar->depth == first->depth && bar->end_ns < limit_ns;
}

// Returns the bar after the run.
static const struct bar *add_run(struct coarsening *coarsening, const struct bar *first, const struct bar *end)
{
	uint64_t limit_ns = run_limit_ns(coarsening, first);
	const struct bar *next = skip_inside(first, end);
	if (next == end || !continues_run(next, first, limit_ns)) {
		struct bar alone = *first;
		alone.is_folded |= !alone.count && next > first + 1;
		bars_add(&coarsening->coarse, alone, bar_extra(coarsening->fine, first));
		return next;
	}
	coarsening->merging.bar = *first;
	coarsening->merging.bar.count = 0;
	merge_bar(coarsening, first);
	for (; next < end && continues_run(next, first, limit_ns); next = skip_inside(next, end))
		merge_bar(coarsening, next);
	merging_end(&coarsening->merging, &coarsening->coarse);
	return next;
}

static void coarsen_sorted(struct bars *bars, uint64_t grain_ns)
{
	struct coarsening coarsening = {
		.fine = bars,
		.coarse = {.grain_ns = grain_ns, .lacks_strands = bars->lacks_strands},
	};
	const struct bar *bar = bars->all.items;
	const struct bar *end = bar ? bar + bars->all.count : NULL;
	for (uint32_t strand = NO_INDEX; bar != end;) {
		if (bar->strand != strand)
			coarsening.ends_ns.count = 0;
		strand = bar->strand;
		if (is_short(bar, grain_ns)) {
			bar = add_run(&coarsening, bar, end);
			continue;
		}
		VEC_EXTEND_TO(&coarsening.ends_ns, (size_t)bar->depth + 1);
		coarsening.ends_ns.items[bar->depth] = bar->end_ns;
		bars_add(&coarsening.coarse, *bar, bar_extra(bars, bar));
		bar++;
	}
	coarsening.coarse.grain_ns = MAX(grain_ns, bars->grain_ns);
	bars_deinit(bars);
	*bars = coarsening.coarse;
	merging_deinit(&coarsening.merging);
	VEC_FREE(&coarsening.ends_ns);
}

void bars_coarsen(struct bars *bars, uint64_t grain_ns)
{
	VEC_SORT(&bars->all, compare_bars);
	coarsen_sorted(bars, grain_ns);
}

struct strand_weight {
	uint64_t ns;
	size_t first, end;
};

typedef VEC(struct strand_weight) weight_vec;

// Each has the time that its outermost bars take.
static weight_vec weigh_strands(const struct bars *bars)
{
	weight_vec weights = {0};
	uint64_t covered_ns = 0;
	for (size_t i = 0; i < bars->all.count; i++) {
		const struct bar *bar = &bars->all.items[i];
		if (!i || bar->strand != bar[-1].strand) {
			VEC_PUSH(&weights, (struct strand_weight){.first = i});
			covered_ns = 0;
		}
		if (bar->start_ns >= covered_ns)
			VEC_LAST(&weights).ns += bar->count ? bar->duration_ns : bar->end_ns - bar->start_ns;
		covered_ns = MAX(covered_ns, bar->end_ns);
		VEC_LAST(&weights).end = i + 1;
	}
	return weights;
}

static int heaviest_first(const void *left, const void *right)
{
	const struct strand_weight *a = left;
	const struct strand_weight *b = right;
	return a->ns != b->ns ? COMPARE(b->ns, a->ns) : COMPARE(a->first, b->first);
}

static int in_order_of_bars(const void *a, const void *b)
{
	return COMPARE(((const struct strand_weight *)a)->first, ((const struct strand_weight *)b)->first);
}

static void keep_busiest_strands(struct bars *bars, size_t most)
{
	AUTO_VEC weight_vec weights = weigh_strands(bars);
	if (weights.count <= most)
		return;
	VEC_SORT(&weights, heaviest_first);
	weights.count = most;
	VEC_SORT(&weights, in_order_of_bars);
	bars->all.count = 0;
	VEC_EACH(weight, &weights)
		for (size_t i = weight->first; i < weight->end; i++)
			bars->all.items[bars->all.count++] = bars->all.items[i];
	bars->lacks_strands = true;
}

void bars_fit(struct bars *bars, uint64_t grain_ns, size_t most)
{
	bars_coarsen(bars, grain_ns);
	if (bars->all.count <= most)
		return;
	keep_busiest_strands(bars, most / BARS_PER_STRAND);
	uint64_t first_ns = UINT64_MAX;
	uint64_t last_ns = 0;
	VEC_EACH(bar, &bars->all) {
		first_ns = MIN(first_ns, bar->start_ns);
		last_ns = MAX(last_ns, bar->end_ns);
	}
	while (bars->all.count > most && grain_ns < (last_ns - first_ns) / FEWEST_GRAINS) {
		grain_ns = MAX(grain_ns * MAX(bars->all.count / most, 2), LEAST_GRAIN_NS);
		coarsen_sorted(bars, grain_ns);
	}
}

void bars_encode(const struct bars *bars, byte_vec *out)
{
	bytes_uleb(out, bars->grain_ns);
	bytes_uleb(out, bars->lacks_strands);
	struct bar last = {0};
	VEC_EACH(bar, &bars->all) {
		uint64_t length_ns = bar->end_ns - bar->start_ns;
		bytes_sleb(out, (int64_t)bar->strand - last.strand);
		bytes_uleb(out, bar->depth);
		bytes_uleb(out, (bar->outcome * 2U + bar->is_folded) * BAR_KINDS + bar->kind);
		bytes_uleb(out, bar->name);
		bytes_sleb(out, (int64_t)(bar->start_ns - last.start_ns));
		bytes_uleb(out, length_ns);
		bytes_sleb(out, (int64_t)(length_ns - bar->duration_ns));
		bytes_uleb(out, bar->count);
		bytes_sleb(out, bar->count ? 0 : bar->id - last.id);
		bytes_uleb(out, bar->extra_size);
		bytes_append(out, bar_extra(bars, bar).at, bar->extra_size);
		last.strand = bar->strand;
		last.start_ns = bar->start_ns;
		last.id = bar->count ? last.id : bar->id;
	}
}

void bars_decode(struct bars *bars, struct cursor in, uint64_t from_ns, uint64_t to_ns)
{
	uint64_t grain_ns = cursor_uleb(&in);
	bars->grain_ns = MAX(bars->grain_ns, grain_ns);
	bars->lacks_strands |= cursor_uleb(&in) != 0;
	for (struct bar bar = {0}; cursor_left(&in);) {
		bar.strand += (uint32_t)cursor_sleb(&in);
		bar.depth = (uint32_t)cursor_uleb(&in);
		uint64_t flags = cursor_uleb(&in);
		bar.kind = flags % BAR_KINDS;
		bar.is_folded = flags / BAR_KINDS % 2;
		bar.outcome = (uint8_t)(flags / BAR_KINDS / 2);
		bar.name = (uint32_t)cursor_uleb(&in);
		bar.start_ns += (uint64_t)cursor_sleb(&in);
		uint64_t length_ns = cursor_uleb(&in);
		bar.end_ns = bar.start_ns + length_ns;
		bar.duration_ns = length_ns - (uint64_t)cursor_sleb(&in);
		bar.count = cursor_uleb(&in);
		bar.id += cursor_sleb(&in);
		struct cursor extra = cursor_slice(&in, cursor_uleb(&in));
		if (bar.start_ns <= to_ns && bar.end_ns >= from_ns)
			bars_add(bars, bar, extra);
	}
}
