#include "viewer/timeline.h"

#include <inttypes.h>

#include "base/string_table.h"
#include "model/hooks.h"
#include "viewer/calls.h"
#include "viewer/spans.h"

enum {
	// Of a merged bar's names.
	MOST_SHARES = 3
};

void timeline_init(struct timeline *timeline, const struct viewer *viewer, const struct window *window)
{
	*timeline = (struct timeline){.window = *window};
	struct bars *bars = &timeline->bars;
	window_add_calls(&viewer->index, window, bars);
	VEC_EACH(bar, &bars->all)
		bar->strand = viewer_track_of(viewer, bar->strand);

	uint64_t grain_ns = window->grain_ns;
	AUTO_VEC index_vec chosen = tiles_choose(&viewer->tiles, window->from_ns, window->to_ns, grain_ns);
	size_t next_fit = 2 * window->most_bars;
	VEC_EACH(number, &chosen) {
		tile_read(viewer->store, &viewer->tiles.items[*number], window->from_ns, window->to_ns, bars);
		if (bars->all.count <= next_fit)
			continue;
		bars_fit(bars, grain_ns, window->most_bars);
		grain_ns = bars->grain_ns;
		next_fit = MAX(next_fit, 2 * bars->all.count);
	}
	bars_fit(bars, grain_ns, window->most_bars);
}

void timeline_deinit(struct timeline *timeline)
{
	bars_deinit(&timeline->bars);
}

// One track's bars.
struct lane_bars {
	uint32_t group; // its place among those of the window
	uint32_t depths;
	size_t first, end;
};

struct group_bars {
	uint32_t number;
	uint64_t work_ns;
	size_t count;
	bool is_wanted, is_listed, has_bars;
};

struct painter {
	struct reply *reply;
	const struct timeline *timeline;
	VEC(struct lane_bars) lanes;
	VEC(struct group_bars) groups;
	struct map place_by_group;
	struct string_table notes;
	VEC(struct name_share) shares; // each merged bar's longest, and then one with no name
	address_vec arrows;            // fours of the waker's track and time, and the woken one's
};

static uint32_t place_of_group(struct painter *painter, uint32_t number)
{
	uint32_t place = map_get(&painter->place_by_group, number);
	if (place != NO_INDEX)
		return place;
	uint64_t work_ns = painter->reply->viewer->tracks.items[number].work_ns;
	map_put(&painter->place_by_group, number, (uint32_t)painter->groups.count);
	VEC_PUSH(&painter->groups, (struct group_bars){.number = number, .work_ns = work_ns});
	return (uint32_t)painter->groups.count - 1;
}

static void find_lanes(struct painter *painter)
{
	const struct bars *bars = &painter->timeline->bars;
	for (size_t i = 0; i < bars->all.count; i++) {
		const struct bar *bar = &bars->all.items[i];
		if (!i || bar->strand != bar[-1].strand) {
			uint32_t group =
				place_of_group(painter, painter->reply->viewer->tracks.items[bar->strand].group);
			VEC_PUSH(&painter->lanes, (struct lane_bars){.group = group, .first = i});
		}
		struct lane_bars *lane = &VEC_LAST(&painter->lanes);
		lane->end = i + 1;
		lane->depths = MAX(lane->depths, bar->depth + 1);
		painter->groups.items[lane->group].count++;
	}
}

static int most_wanted_first(const void *left, const void *right)
{
	const struct group_bars *a = *(struct group_bars *const *)left;
	const struct group_bars *b = *(struct group_bars *const *)right;
	if (a->is_wanted != b->is_wanted)
		return COMPARE(b->is_wanted, a->is_wanted);
	return a->work_ns != b->work_ns ? COMPARE(b->work_ns, a->work_ns) : COMPARE(a->number, b->number);
}

// Returns how many are not listed.
static size_t ration_groups(struct painter *painter, const struct timeline_ration *ration)
{
	for (size_t i = 0; ration->groups && i < ration->groups->count; i++) {
		uint32_t place = map_get(&painter->place_by_group,
					 painter->reply->viewer->tracks.items[ration->groups->items[i]].group);
		if (place != NO_INDEX)
			painter->groups.items[place].is_wanted = true;
	}
	AUTO_VEC VEC(struct group_bars *) order = {0};
	VEC_EACH(group, &painter->groups)
		VEC_PUSH(&order, group);
	VEC_SORT(&order, most_wanted_first);
	size_t listed = MIN(order.count, ration->most_groups);
	for (size_t i = 0, bars = 0; i < listed; i++) {
		struct group_bars *group = order.items[i];
		bars += group->count;
		group->is_listed = true;
		group->has_bars = group->is_wanted || !i || bars <= ration->most_bars;
	}
	// Each needs its process's heading.
	size_t count = painter->groups.count;
	for (size_t i = 0; i < count; i++) {
		if (!painter->groups.items[i].is_listed)
			continue;
		uint32_t process = painter->reply->viewer->tracks.items[painter->groups.items[i].number].process_group;
		uint32_t place = place_of_group(painter, process);
		painter->groups.items[place].is_listed = true;
		painter->groups.items[place].has_bars |= !painter->groups.items[place].count;
	}
	return order.count - listed;
}

static void write_groups(struct painter *painter)
{
	struct reply *reply = painter->reply;
	struct json *json = &reply->json;
	json_open(json, "groups", '[');
	VEC_EACH(group, &painter->groups) {
		const struct viewer_track *track = &reply->viewer->tracks.items[group->number];
		if (!group->is_listed)
			continue;
		json_open(json, NULL, '{');
		json_number(json, "id", group->number);
		json_number(json, "process", track->process_group);
		json_number(json, "place", track->place);
		json_number(json, "owner", track->owner);
		json_number(json, "tid", track->tid);
		reply_text(reply, "title", viewer_text(reply->viewer, track->title));
		json_number(json, "work", track->work_ns);
		json_bool(json, "is_on_path", track->is_on_path);
		json_bool(json, "has_bars", group->has_bars);
		json_close(json, '}');
	}
	json_close(json, ']');
}

// Returns where they begin among all.
static size_t add_shares(struct painter *painter, struct cursor extra)
{
	struct name_share longest[MOST_SHARES + 1] = {0};
	size_t count = 0;
	while (cursor_left(&extra)) {
		struct name_share share = share_read(&extra);
		size_t at = count;
		for (; at && longest[at - 1].ns <= share.ns; at--)
			longest[at] = longest[at - 1];
		longest[at] = share;
		count = MIN(count + 1, MOST_SHARES);
	}
	size_t first = painter->shares.count;
	for (size_t i = 0; i < count; i++)
		VEC_PUSH(&painter->shares, longest[i]);
	VEC_PUSH(&painter->shares, (struct name_share){.name = NO_INDEX});
	return first;
}

// Also notes its arrow.
static char *note_of_span(struct painter *painter, const struct bar *bar, struct cursor bytes)
{
	const struct viewer *viewer = painter->reply->viewer;
	struct span_extra extra = span_extra_read(bytes, bar);
	const uint64_t arrow[] = {
		extra.waker - 1, extra.woken_ns, bar->strand,
		span_arrival_ns(&(struct span){bar->kind, .start_ns = bar->start_ns, .end_ns = bar->end_ns})};
	for (size_t i = 0; extra.waker && i < ARRAY_SIZE(arrow); i++)
		VEC_PUSH(&painter->arrows, arrow[i]);

	AUTO_FREE char *task = extra.task_id ? must_format("%s: %" PRIu64, task_terms()->noun, extra.task_id) : NULL;
	if (!extra.stack)
		return task || *extra.note ? must_strdup(task ? task : extra.note) : NULL;
	const char *stack = viewer_text(viewer, extra.stack - 1 - (uint32_t)viewer->index.trace->functions.count);
	return must_format("stack: %s%s%s", stack, task ? ", " : "", task ? task : "");
}

// Returns the number of its note or of its first share, plus one; or 0.
static size_t add_note(struct painter *painter, const struct bar *bar)
{
	struct cursor extra = bar_extra(&painter->timeline->bars, bar);
	if (bar->count)
		return add_shares(painter, extra) + 1;
	char *note = bar->kind <= SPAN_INHERITED ? call_note_of_bar(painter->reply->viewer->index.trace, bar, extra)
						 : note_of_span(painter, bar, extra);
	return note ? string_table_take(&painter->notes, note) + 1 : 0;
}

static void write_bars(struct painter *painter, const struct lane_bars *lane)
{
	struct reply *reply = painter->reply;
	uint64_t last_start_ns = 0;
	int64_t last_id = 0;
	json_open(&reply->json, "bars", '[');
	for (size_t i = lane->first; i < lane->end; i++) {
		const struct bar *bar = &painter->timeline->bars.all.items[i];
		int64_t id = bar->count ? last_id : bar->id;
		int64_t length_ns = (int64_t)(bar->end_ns - bar->start_ns);
		int64_t note = (int64_t)add_note(painter, bar);
		reply_name(reply, NULL, bar->name);
		REPLY_NUMBERS(reply, bar->depth, (int64_t)(bar->start_ns - last_start_ns), length_ns,
			      length_ns - (int64_t)bar->duration_ns, id - last_id,
			      bar->kind + BAR_KINDS * bar->is_folded, (int64_t)bar->count, note);
		last_start_ns = bar->start_ns;
		last_id = id;
	}
	json_close(&reply->json, ']');
}

static void write_tracks(struct painter *painter)
{
	struct reply *reply = painter->reply;
	struct json *json = &reply->json;
	json_open(json, "tracks", '[');
	VEC_EACH(lane, &painter->lanes) {
		const struct group_bars *group = &painter->groups.items[lane->group];
		uint32_t number = painter->timeline->bars.all.items[lane->first].strand;
		const struct viewer_track *track = &reply->viewer->tracks.items[number];
		if (!group->is_listed)
			continue;
		json_open(json, NULL, '{');
		json_number(json, "id", number);
		json_number(json, "group", track->group);
		json_number(json, "lane", track->lane);
		reply_text(reply, "title",
			   track->lane == LANE_CALLS ? "Calls" : viewer_text(reply->viewer, track->title));
		json_number(json, "depths", lane->depths);
		if (group->has_bars)
			write_bars(painter, lane);
		json_close(json, '}');
	}
	json_close(json, ']');
}

static void write_lists(struct painter *painter)
{
	struct reply *reply = painter->reply;
	struct json *json = &reply->json;
	json_open(json, "shares", '[');
	VEC_EACH(share, &painter->shares) {
		if (share->name == NO_INDEX)
			json_signed(json, NULL, -1);
		else
			reply_name(reply, NULL, share->name);
		REPLY_NUMBERS(reply, share->kind, (int64_t)share->ns);
	}
	json_close(json, ']');
	json_open(json, "arrows", '[');
	VEC_EACH(number, &painter->arrows)
		json_number(json, NULL, *number);
	json_close(json, ']');
	json_open(json, "notes", '[');
	VEC_EACH(note, &painter->notes.texts)
		reply_text(reply, NULL, *note);
	json_close(json, ']');
}

void timeline_write(struct reply *reply, const struct timeline *timeline, const struct timeline_ration *ration)
{
	struct painter painter = {.reply = reply, .timeline = timeline};
	find_lanes(&painter);
	size_t unlisted = ration_groups(&painter, ration);
	struct json *json = &reply->json;
	json_open(json, "timeline", '{');
	json_number(json, "from", timeline->window.from_ns);
	json_number(json, "to", timeline->window.to_ns);
	json_number(json, "grain", timeline->bars.grain_ns);
	json_number(json, "first_depth", timeline->window.first_depth);
	json_bool(json, "lacks_groups", unlisted || timeline->bars.lacks_strands);
	write_groups(&painter);
	write_tracks(&painter);
	write_lists(&painter);
	json_close(json, '}');
	VEC_FREE(&painter.lanes);
	VEC_FREE(&painter.groups);
	map_deinit(&painter.place_by_group);
	string_table_deinit(&painter.notes);
	VEC_FREE(&painter.shares);
	VEC_FREE(&painter.arrows);
}
