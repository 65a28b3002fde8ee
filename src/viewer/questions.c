#include "viewer/questions.h"

#include <errno.h>
#include <inttypes.h>

#include "base/parallel.h"
#include "index/search.h"
#include "index/sketch.h"
#include "viewer/calls.h"
#include "viewer/functions.h"

enum {
	MOST_PIXELS = 8192,
	MOST_BARS = 200000,
	MOST_BARS_UNASKED = 12000,
	MOST_GROUPS = 1000,
	MOST_REPLAYS_FOR_TIMELINE = 6,
	MOST_REPLAYS_FOR_TREND = 16,
	TREND_PERIODS = 160,
	MOST_RANK = 100000,
};

// Times must also be exact as the page's numbers.
static const int64_t LATEST_NS = INT64_C(1) << 53;

// Returns what follows the number, or NULL.
static const char *parse_number(const char *text, int64_t least, int64_t most, int64_t *out)
{
	char *end;
	errno = 0;
	*out = strtoll(text, &end, 10);
	return errno || end == text || *out < least || *out > most ? NULL : end;
}

// Leaves `*out` alone if the field is not there.
static struct error *read_number(const struct question_form *form, const char *key, int64_t least, int64_t most,
				 int64_t *out)
{
	const char *text = form->field(form->context, key);
	const char *end = text ? parse_number(text, least, most, out) : "";
	if (end && !*end)
		return NULL;
	return error_create("'%s' must be a whole number from %" PRId64 " to %" PRId64, key, least, most);
}

static struct error *read_list(const struct question_form *form, const char *key, size_t limit, index_vec *out)
{
	const char *text = form->field(form->context, key);
	while (text && *text) {
		int64_t number;
		text = parse_number(text, 0, (int64_t)limit - 1, &number);
		if (!text || (*text && *text++ != ','))
			return error_create("'%s' must be numbers below %zu, with commas between them", key, limit);
		VEC_PUSH(out, (uint32_t)number);
	}
	return NULL;
}

static struct error *read_range(const struct viewer *viewer, const struct question_form *form, uint64_t *from_ns,
				uint64_t *to_ns)
{
	int64_t from = (int64_t)viewer->facts.first_ns;
	TRY(read_number(form, "from", 0, LATEST_NS, &from));
	int64_t to = MAX(from, (int64_t)viewer->facts.last_ns);
	TRY(read_number(form, "to", from, LATEST_NS, &to));
	*from_ns = (uint64_t)from;
	*to_ns = (uint64_t)to;
	return NULL;
}

// The caller frees the flags, whatever happens.
static struct error *read_functions(const struct viewer *viewer, const struct question_form *form, bool **flags)
{
	size_t count = viewer->index.trace->functions.count;
	AUTO_VEC index_vec functions = {0};
	*flags = NEW_ARRAY(bool, count);
	TRY(read_list(form, "names", count, &functions));
	VEC_EACH(function, &functions)
		(*flags)[*function] = true;
	return NULL;
}

static bool is_same_window(const struct window *a, const struct window *b)
{
	return a->from_ns == b->from_ns && a->to_ns == b->to_ns && a->grain_ns == b->grain_ns &&
	       a->first_depth == b->first_depth;
}

static struct error *answer_timeline(struct answerer *answerer, const struct question_form *form, struct reply *reply)
{
	struct window window = {.most_bars = MOST_BARS, .most_replays = MOST_REPLAYS_FOR_TIMELINE};
	int64_t pixels = TILE_GRAINS;
	int64_t depth = 0;
	AUTO_VEC index_vec groups = {0};
	TRY(read_range(answerer->viewer, form, &window.from_ns, &window.to_ns));
	TRY(read_number(form, "pixels", 1, MOST_PIXELS, &pixels));
	TRY(read_number(form, "depth", 0, INT32_MAX, &depth));
	TRY(read_list(form, "groups", answerer->viewer->tracks.count, &groups));
	window.grain_ns = (window.to_ns - window.from_ns) / (uint64_t)pixels;
	window.first_depth = depth < SKETCH_DEPTHS ? 0 : (uint32_t)depth - SKETCH_DEPTHS / 2;

	LOCK_SCOPE(&answerer->timeline_lock);
	if (!answerer->has_timeline || !is_same_window(&answerer->timeline.window, &window)) {
		timeline_deinit(&answerer->timeline);
		timeline_init(&answerer->timeline, answerer->viewer, &window);
		answerer->has_timeline = true;
	}
	timeline_write(reply, &answerer->timeline, &(struct timeline_ration){&groups, MOST_BARS_UNASKED, MOST_GROUPS});
	return NULL;
}

static void write_call(struct reply *reply, const struct call_list *found, size_t place)
{
	if (place < found->calls.count)
		call_write(reply, "call", found, &found->calls.items[place]);
	else
		json_string(&reply->json, "call", NULL);
}

static struct error *answer_call(struct answerer *answerer, const struct question_form *form, struct reply *reply)
{
	int64_t id = 0;
	TRY(read_number(form, "id", -LATEST_NS, LATEST_NS, &id));
	AUTO(call_list_deinit) struct call_list found = {0};
	LOCK_SCOPE(&answerer->search_lock);
	search_id(&answerer->viewer->index, id, &found);
	write_call(reply, &found, 0);
	return NULL;
}

// The call after or before the one with that start and id, among those that take from `least` to `most`.
static struct error *answer_next(struct answerer *answerer, const struct question_form *form, struct reply *reply)
{
	AUTO_FREE bool *functions = NULL;
	int64_t start_ns = 0, id = -LATEST_NS, backwards = 0, least_ns = 0, most_ns = LATEST_NS;
	TRY(read_functions(answerer->viewer, form, &functions));
	TRY(read_number(form, "start", 0, LATEST_NS, &start_ns));
	TRY(read_number(form, "id", -LATEST_NS, LATEST_NS, &id));
	TRY(read_number(form, "backwards", 0, 1, &backwards));
	TRY(read_number(form, "least", 0, LATEST_NS, &least_ns));
	TRY(read_number(form, "most", 0, LATEST_NS, &most_ns));
	struct call_test test = ANY_CALL;
	test.functions = functions;
	test.least_duration_ns = (uint64_t)least_ns;
	test.most_duration_ns = (uint64_t)most_ns;
	AUTO(call_list_deinit) struct call_list found = {0};
	LOCK_SCOPE(&answerer->search_lock);
	search_next(&answerer->viewer->index, test, &(struct kept_call){.id = id, .start_ns = (uint64_t)start_ns},
		    backwards, &found);
	write_call(reply, &found, 0);
	return NULL;
}

static struct error *answer_slowest(struct answerer *answerer, const struct question_form *form, struct reply *reply)
{
	AUTO_FREE bool *functions = NULL;
	int64_t rank = 1;
	TRY(read_functions(answerer->viewer, form, &functions));
	TRY(read_number(form, "rank", 1, MOST_RANK, &rank));
	AUTO(call_list_deinit) struct call_list found = {0};
	LOCK_SCOPE(&answerer->search_lock);
	search_slowest(&answerer->viewer->index, &(struct ranking){.functions = functions, .count = (size_t)rank},
		       &found);
	write_call(reply, &found, (size_t)rank - 1);
	return NULL;
}

static struct error *answer_trend(struct answerer *answerer, const struct question_form *form, struct reply *reply)
{
	AUTO_VEC index_vec functions = {0};
	TRY(read_list(form, "names", answerer->viewer->index.trace->functions.count, &functions));
	if (functions.count != 1)
		return error_create("'names' must be one function");
	struct trend_wish wish = {
		.functions = functions.items,
		.function_count = 1,
		.periods = TREND_PERIODS,
		.most_replays = MOST_REPLAYS_FOR_TREND,
	};
	TRY(read_range(answerer->viewer, form, &wish.from_ns, &wish.to_ns));
	LOCK_SCOPE(&answerer->search_lock);
	functions_write_trends(reply, &wish);
	return NULL;
}

static struct error *answer_range(struct answerer *answerer, const struct question_form *form, struct reply *reply)
{
	uint64_t from_ns, to_ns;
	TRY(read_range(answerer->viewer, form, &from_ns, &to_ns));
	LOCK_SCOPE(&answerer->search_lock);
	functions_write_range(reply, from_ns, to_ns);
	return NULL;
}

static struct error *answer_path(struct answerer *answerer, const struct question_form *form, struct reply *reply)
{
	int64_t id = 0;
	TRY(read_number(form, "id", -LATEST_NS, LATEST_NS, &id));
	LOCK_SCOPE(&answerer->explain_lock);
	return answerer->explain(answerer->context, id, &reply->json);
}

static const struct topic {
	const char *name;
	struct error *(*answer)(struct answerer *answerer, const struct question_form *form, struct reply *reply);
} TOPICS[] = {
	{"timeline", answer_timeline}, {"call", answer_call},   {"next", answer_next}, {"slowest", answer_slowest},
	{"trend", answer_trend},       {"range", answer_range}, {"path", answer_path},
};

static const struct topic *find_topic(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(TOPICS); i++)
		if (!strcmp(TOPICS[i].name, name))
			return &TOPICS[i];
	return NULL;
}

void answerer_init(struct answerer *answerer, const struct viewer *viewer, explain_callback *explain, void *context)
{
	*answerer = (struct answerer){
		.viewer = viewer,
		.explain = explain,
		.context = context,
		.timeline_lock = PTHREAD_MUTEX_INITIALIZER,
		.search_lock = PTHREAD_MUTEX_INITIALIZER,
		.explain_lock = PTHREAD_MUTEX_INITIALIZER,
	};
}

void answerer_deinit(struct answerer *answerer)
{
	timeline_deinit(&answerer->timeline);
}

bool answerer_knows(const char *topic)
{
	return find_topic(topic) != NULL;
}

struct error *answerer_answer(struct answerer *answerer, const struct question_form *form, struct reply *reply)
{
	TRY(find_topic(form->topic)->answer(answerer, form, reply));
	return viewer_check(answerer->viewer);
}
