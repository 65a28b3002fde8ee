#include "viewer/page.h"

#include "present/gzip.h"
#include "present/span.h"
#include "viewer/functions.h"
#include "viewer/timeline.h"

extern const char page_image[], style_image[], script_image[];
extern const uint64_t page_image_size, style_image_size, script_image_size;

enum {
	// A timeline with no more spans than the first is whole. Any other is fitted to the second.
	MOST_SPANS_IN_FULL = 1000000,
	MOST_BARS = 300000,
	MOST_REPLAYS = 32,
	TREND_PERIODS = 96,
};

// The grain at which the bars would about fit, if calls were as dense everywhere as where they are densest.
static uint64_t guess_grain_ns(const struct trace_index *index)
{
	uint64_t shortest_ns = UINT64_MAX;
	for (size_t i = 1; i + 1 < index->stretches.count; i++) {
		const struct stretch *stretch = &index->stretches.items[i];
		shortest_ns = MIN(shortest_ns, stretch[1].begin_ns - stretch->begin_ns);
	}
	return shortest_ns == UINT64_MAX ? 0 : shortest_ns / MOST_BARS * index->stretches.count;
}

static struct page_omissions count_omissions(const struct viewer *viewer, const struct bars *bars)
{
	struct page_omissions omitted = {bars->grain_ns, viewer->index.facts.timed_calls, viewer->facts.spans};
	VEC_EACH(bar, &bars->all) {
		omitted.calls -= !bar->count && bar->kind == SPAN_CALL && omitted.calls;
		omitted.others -= !bar->count && bar->kind > SPAN_INHERITED && omitted.others;
	}
	return omitted;
}

struct page_omissions page_add_detail(struct reply *rest)
{
	const struct viewer *viewer = rest->viewer;
	const struct trace_index *index = &viewer->index;
	bool fits = index->facts.timed_calls + viewer->facts.spans <= MOST_SPANS_IN_FULL;
	struct window window = {
		.to_ns = viewer->facts.last_ns,
		.grain_ns = fits ? 0 : guess_grain_ns(index),
		.most_bars = fits ? 2 * MOST_SPANS_IN_FULL : MOST_BARS,
		.most_replays = fits ? SIZE_MAX : MOST_REPLAYS,
	};
	AUTO(timeline_deinit) struct timeline timeline;
	timeline_init(&timeline, viewer, &window);
	timeline_write(rest, &timeline, &(struct timeline_ration){.most_bars = SIZE_MAX, .most_groups = SIZE_MAX});
	struct page_omissions omitted = count_omissions(viewer, &timeline.bars);
	json_number(&rest->json, "omitted", omitted.calls + omitted.others);

	struct trend_wish wish = {
		.functions = viewer->featured.items,
		.function_count = viewer->featured.count,
		.from_ns = viewer->facts.first_ns,
		.to_ns = viewer->facts.last_ns,
		.periods = TREND_PERIODS,
		.most_replays = MOST_REPLAYS,
	};
	functions_write_trends(rest, &wish);
	return omitted;
}

static void write_base64(FILE *out, const byte_vec *bytes)
{
	static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
	for (size_t at = 0; at < bytes->count; at += 3) {
		uint32_t group = 0;
		for (size_t i = at; i < at + 3; i++)
			group = group << 8 | (i < bytes->count ? bytes->items[i] : 0);
		for (size_t i = 0; i < 4; i++)
			putc_unlocked(at + i <= bytes->count ? digits[group >> (18 - 6 * i) & 63] : '=', out);
	}
}

// Writes the template up to the placeholder, and returns what follows that.
static const char *write_until(FILE *out, const char *rest, const char *placeholder)
{
	const char *end = page_image + page_image_size;
	const char *at = memmem(rest, (size_t)(end - rest), placeholder, strlen(placeholder));
	fwrite(rest, 1, (size_t)(at - rest), out);
	return at + strlen(placeholder);
}

// No text of the trace's is in the page as such, so none can become markup.
void page_write(FILE *out, struct reply *rest)
{
	AUTO_VEC byte_vec head = {0};
	AUTO_VEC byte_vec data = {0};
	AUTO_VEC byte_vec packed = {0};
	store_get(rest->viewer->store, rest->viewer->facts.head, &head);
	reply_finish(rest);
	VEC_PUSH(&data, '[');
	bytes_append(&data, head.items, head.count);
	VEC_PUSH(&data, ',');
	bytes_append(&data, rest->text, rest->size);
	VEC_PUSH(&data, ']');
	gzip_append(&packed, data.items, data.count);

	const char *template = write_until(out, page_image, "@STYLE@");
	fwrite(style_image, 1, style_image_size, out);
	template = write_until(out, template, "@DATA@");
	write_base64(out, &packed);
	template = write_until(out, template, "@SCRIPT@");
	fwrite(script_image, 1, script_image_size, out);
	fwrite(template, 1, (size_t)(page_image + page_image_size - template), out);
}
