// Plays a scene without drawing it, and adds up what spans of each length would cost.
#include "present/scene_fit.h"

#include "base/histogram.h"
#include "present/scene_play.h"

enum {
	// For what a format writes before and after the spans.
	FIXED_SIZE = 2048,
	NAME_OVERHEAD = 16,
};

struct bill {
	struct scene_sink sink;
	struct scene_prices prices;
	struct histogram sizes[2]; // of ordinary spans and of landmarks, by length
	uint64_t size;             // of the span in hand
	VEC(struct billed_name {
		uint64_t longest_ns; // plus one
		uint64_t size;
	}) names;
};

// Escaping for one of the formats makes it no longer than this.
static uint64_t size_of(const char *text)
{
	uint64_t size = 0;
	for (; *text; text++) {
		if (*text == '"' || *text == '\\')
			size += 2;
		else if (*text >= ' ' && *text <= '~')
			size += 1;
		else
			size += strlen("\\u0000");
	}
	return size;
}

static void bill_note(void *context, const char *key, const struct datum *value)
{
	struct bill *bill = context;
	AUTO_FREE char *text = value->text ? datum_string(value) : NULL;
	const char *words = text ? text : value->name;
	bill->size += bill->prices.note + size_of(key) + (words ? size_of(words) : 0);
}

static void lengthen(struct scene *scene, uint32_t track, uint64_t ns)
{
	for (; track != NO_INDEX && scene->tracks.items[track].longest_ns <= ns;
	     track = scene->tracks.items[track].parent)
		scene->tracks.items[track].longest_ns = ns + 1;
}

// Every span comes here, as too short.
static void bill_span(struct scene_sink *sink, const struct span *span)
{
	struct bill *bill = (struct bill *)sink;
	uint64_t ns = span->end_ns - span->start_ns;
	uint64_t weight_ns = span->kind >= FIRST_LANDMARK ? INT64_MAX : ns;
	VEC_EXTEND_TO(&bill->names, (size_t)span->name + 1);
	struct billed_name *name = &bill->names.items[span->name];
	if (UNLIKELY(!name->size))
		name->size = size_of(scene_name(sink->scene, span->name)) + 1;
	name->longest_ns = MAX(name->longest_ns, weight_ns + 1);
	sink->scene->first_ns = MIN(sink->scene->first_ns, span->start_ns);
	sink->scene->last_ns = MAX(sink->scene->last_ns, span->end_ns);
	lengthen(sink->scene, span->track, weight_ns);
	bill->size = bill->prices.span + bill->prices.name_copies * name->size;
	if (UNLIKELY(span->waker)) {
		bill->size += bill->prices.arrow;
		lengthen(sink->scene, span->waker - 1, weight_ns);
	}
	if (UNLIKELY(span_has_notes(span)))
		scene_notes(sink->scene, span, bill_note, bill);
	histogram_add(&bill->sizes[span->kind >= FIRST_LANDMARK], ns, bill->size);
}

// A name or a track is written once, if its longest span is.
static void bill_the_rest(struct bill *bill, struct scene *scene)
{
	VEC_EACH(name, &bill->names)
		if (name->longest_ns && !bill->prices.name_copies)
			histogram_add(bill->sizes, name->longest_ns - 1, name->size + NAME_OVERHEAD);
	for (uint32_t i = 0; i < scene->tracks.count; i++) {
		AUTO_FREE char *title = scene_title(scene, i);
		if (scene->tracks.items[i].longest_ns)
			histogram_add(bill->sizes, scene->tracks.items[i].longest_ns - 1,
				      bill->prices.track + size_of(title));
	}
}

static uint64_t sum_of(const struct histogram *histogram)
{
	uint64_t sum = 0;
	for (uint32_t i = 0; i < histogram->size; i++)
		sum += histogram->counts[i];
	return sum;
}

void scene_fit(struct scene *scene, struct scene_prices prices, uint64_t size)
{
	struct bill bill = {.sink = {.too_short = bill_span}, .prices = prices};
	scene->min_ns = scene->first_ns = UINT64_MAX;
	scene->keeps_landmarks = false;
	scene_play(scene, &bill.sink);
	scene->first_ns = MIN(scene->first_ns, scene->last_ns);
	bill_the_rest(&bill, scene);
	struct histogram *sizes = &bill.sizes[0];
	struct histogram *landmarks = &bill.sizes[1];
	uint64_t left = scene->whole_size = FIXED_SIZE + sum_of(sizes) + sum_of(landmarks);
	scene->keeps_landmarks = left <= size || sum_of(landmarks) <= size / 2;
	for (uint32_t i = 0; !scene->keeps_landmarks && i < landmarks->size; i++)
		histogram_add(sizes, histogram_bucket_start(landmarks->first + i), landmarks->counts[i]);
	scene->min_ns = 0;
	for (uint32_t i = 0; left > size && i < sizes->size; i++) {
		left -= sizes->counts[i];
		scene->min_ns = histogram_bucket_start(MIN(sizes->first + i + 1, histogram_bucket(INT64_MAX)));
	}
	histogram_deinit(sizes);
	histogram_deinit(landmarks);
	VEC_FREE(&bill.names);
}
