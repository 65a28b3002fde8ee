// Spans that are too short for the timeline are merged with their neighbours, so that a busy stretch never looks idle,
// and each function's slowest call is there however short it is.
#include "present/page_timeline.h"

#include "present/scene_fit.h"
#include "present/scene_play.h"

enum {
	// A merged bar is about a pixel wide when the whole timeline is in view.
	GRAINS = 2000,
	// After so many more, merged bars must be twice as long.
	MERGED_PER_DOUBLING = 50000,
	MAX_BARS = 600000,
	// Added to a bar's kind.
	IS_SLOWEST = 16,
};

struct bar {
	uint32_t track, depth, name, kind;
	uint32_t note;  // plus one
	uint64_t count; // of the spans merged into it; otherwise 0
	uint64_t start_ns, end_ns;
};

// The short spans so far at one depth of a track.
struct gathering {
	struct bar bar;
	uint64_t lead_ns; // by which its name has outweighed the others
};

typedef VEC(struct gathering) gathering_vec;

struct painter {
	struct scene_sink sink;
	struct page *page;
	VEC(struct bar) bars;
	VEC(gathering_vec) gatherings; // by track, and then depth
	address_vec arrows;            // fours of the waker's track and time, and the woken one's
	struct string_table notes;
	uint64_t grain_ns, least_ns, merged;
};

static void end_gathering(struct painter *painter, struct gathering *gathering)
{
	if (gathering->bar.count && gathering->bar.end_ns - gathering->bar.start_ns >= painter->least_ns) {
		VEC_PUSH(&painter->bars, gathering->bar);
		if (++painter->merged % MERGED_PER_DOUBLING == 0) {
			painter->least_ns *= 2;
			painter->grain_ns = MAX(painter->grain_ns, painter->least_ns);
		}
	}
	gathering->bar.count = 0;
}

// The one below it follows.
static struct gathering *gathering_for(struct painter *painter, const struct span *span)
{
	VEC_EXTEND_TO(&painter->gatherings, (size_t)span->track + 1);
	VEC_EXTEND_TO(&painter->gatherings.items[span->track], (size_t)span->depth + 2);
	return &painter->gatherings.items[span->track].items[span->depth];
}

static bool is_slowest(const struct painter *painter, const struct span *span)
{
	return span->kind == SPAN_CALL && painter->page->slowest_end_ns[span->name] == span->call->time_ns;
}

static bool gather(struct scene_sink *sink, const struct span *span)
{
	struct painter *painter = (struct painter *)sink;
	if (is_slowest(painter, span) && painter->bars.count < MAX_BARS)
		return true;
	struct gathering *gathering = gathering_for(painter, span);
	struct bar *bar = &gathering->bar;
	uint64_t ns = span->end_ns - span->start_ns;
	gathering[1].bar.count = 0;
	if (bar->count && span->end_ns - bar->start_ns > 2 * painter->grain_ns)
		end_gathering(painter, gathering);
	if (!bar->count)
		*gathering = (struct gathering){
			.bar =
				{
					.track = span->track,
					.depth = span->depth,
					.name = span->name,
					.kind = span->kind,
					.start_ns = span->start_ns,
				},
		};
	if (span->name != bar->name && ns > gathering->lead_ns) {
		gathering->lead_ns = ns - gathering->lead_ns;
		bar->name = span->name;
		bar->kind = span->kind;
	} else {
		gathering->lead_ns += span->name == bar->name ? ns : -ns;
	}
	bar->count++;
	bar->end_ns = span->end_ns;
	// Its caller is then long enough to be drawn.
	if (bar->end_ns - bar->start_ns >= painter->grain_ns)
		end_gathering(painter, gathering);
	return false;
}

static void add_note(void *context, const char *key, const struct datum *value)
{
	char **line = context;
	AUTO_FREE char *before = *line;
	AUTO_FREE char *text = datum_describe(value);
	*line = must_format("%s%s%s: %s", before ? before : "", before ? ", " : "", key, text);
}

static void add_span(struct scene_sink *sink, const struct span *span)
{
	struct painter *painter = (struct painter *)sink;
	struct gathering *gathering = gathering_for(painter, span);
	char *note = NULL;
	end_gathering(painter, &gathering[1]);
	end_gathering(painter, gathering);
	scene_notes(sink->scene, span, add_note, &note);
	VEC_PUSH(&painter->bars, (struct bar){
					 .track = span->track,
					 .depth = span->depth,
					 .name = span->name,
					 .kind = span->kind + (is_slowest(painter, span) ? IS_SLOWEST : 0),
					 .note = note ? string_table_take(&painter->notes, note) + 1 : 0,
					 .count = 0,
					 .start_ns = span->start_ns,
					 .end_ns = span->end_ns,
				 });
	if (!span->waker)
		return;
	const uint64_t arrow[] = {span->waker - 1, span->woken_ns, span->track, span_arrival_ns(span)};
	for (size_t i = 0; i < ARRAY_SIZE(arrow); i++)
		VEC_PUSH(&painter->arrows, arrow[i]);
}

static int compare_bars(const void *left, const void *right)
{
	const struct bar *a = left;
	const struct bar *b = right;
	if (a->track != b->track)
		return COMPARE(a->track, b->track);
	if (a->depth != b->depth)
		return COMPARE(a->depth, b->depth);
	if (a->start_ns != b->start_ns)
		return COMPARE(a->start_ns, b->start_ns);
	return COMPARE(a->end_ns, b->end_ns);
}

// A row is its depth's bars: sixes of the time since the last began, the length, name, kind, count and note.
static const struct bar *write_row(struct painter *painter, const struct bar *bar)
{
	struct json *json = &painter->page->json;
	const struct bar *first = bar;
	const struct bar *end = painter->bars.items + painter->bars.count;
	json_open(json, NULL, '[');
	for (uint64_t last_ns = 0; bar < end && bar->track == first->track && bar->depth == first->depth;
	     last_ns = bar++->start_ns) {
		const uint64_t fields[] = {bar->start_ns - last_ns,
					   bar->end_ns - MIN(bar->start_ns, bar->end_ns),
					   page_name(painter->page, bar->name),
					   bar->kind,
					   bar->count,
					   bar->note};
		for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
			json_number(json, NULL, fields[i]);
	}
	json_close(json, ']');
	return bar;
}

static void write_tracks(struct painter *painter)
{
	struct json *json = &painter->page->json;
	struct scene *scene = &painter->page->scene;
	VEC_SORT(&painter->bars, compare_bars);
	VEC_EACH(bar, &painter->bars)
		scene_tell_track(scene, bar->track);
	json_open(json, "tracks", '[');
	for (uint32_t i = 0, at = 0; i < scene->tracks.count; i++) {
		const struct track *track = &scene->tracks.items[i];
		if (!track->told)
			continue;
		AUTO_FREE char *title = scene_title(scene, i);
		json_open(json, NULL, '{');
		json_number(json, "id", i);
		json_optional(json, "parent", track->parent == NO_INDEX ? JSON_NULL : track->parent);
		json_number(json, "owner", track->owner);
		json_number(json, "lane", track->lane);
		page_text(painter->page, "title", title);
		if (track->owner <= OWNER_THREAD)
			json_number(json, "tid",
				    track->owner == OWNER_THREAD ? scene->trace->threads.items[track->number].tid
								 : scene->trace->processes.items[track->process].pid);
		json_open(json, "rows", '[');
		while (at < painter->bars.count && painter->bars.items[at].track == i)
			at = (uint32_t)(write_row(painter, &painter->bars.items[at]) - painter->bars.items);
		json_close(json, ']');
		json_close(json, '}');
	}
	json_close(json, ']');
}

void page_add_timeline(struct page *page)
{
	struct scene *scene = &page->scene;
	struct json *json = &page->json;
	scene_fit(scene, (struct scene_prices){.span = 20, .arrow = 20, .track = 100, .note = 4}, PAGE_TIMELINE_SIZE);
	struct painter painter = {
		.sink = {.end = add_span, .wants_short = gather},
		.page = page,
		.grain_ns = MAX((scene->last_ns - scene->first_ns) / GRAINS, scene->min_ns),
		.least_ns = scene->min_ns,
	};
	scene_play(scene, &painter.sink);
	VEC_EACH(depths, &painter.gatherings) {
		if (depths->count)
			end_gathering(&painter, depths->items);
		VEC_FREE(depths);
	}
	write_tracks(&painter);
	json_number(json, "first_ns", scene->first_ns);
	json_number(json, "timeline_min_ns", scene->min_ns);
	json_number(json, "too_deep", scene->omitted.too_deep);
	json_open(json, "arrows", '[');
	VEC_EACH(number, &painter.arrows)
		json_number(json, NULL, *number);
	json_close(json, ']');
	json_open(json, "notes", '[');
	VEC_EACH(note, &painter.notes.texts)
		page_text(page, NULL, *note);
	json_close(json, ']');
	VEC_FREE(&painter.bars);
	VEC_FREE(&painter.gatherings);
	VEC_FREE(&painter.arrows);
	string_table_deinit(&painter.notes);
}
