// Chrome's Trace Event JSON. It knows only threads, so every other track is one too, with an id above any real one.
//
// speedscope pairs beginnings and ends by name, and guesses their order where times are equal. So an end repeats its
// name, and the events of one nanosecond are set picoseconds apart, which other readers round away.
#include <inttypes.h>

#include "model/hooks.h"
#include "present/escape.h"
#include "present/formats.h"
#include "present/scene_play.h"

enum {
	FIRST_UNREAL_TID = 1 << 23,
	// An arrow's ends come after all else in their nanosecond.
	LAST_SPAN_PS = 400,
	ARROW_PS = 450,
};

// A track's latest beginning or end.
struct edge {
	uint64_t time_ns;
	unsigned extra_ps;
	char phase;
};

struct writer {
	struct scene_sink sink;
	uint64_t events, arrows;
	VEC(struct edge) edges; // by track
};

// Beginnings that follow one another keep their order anyway, and so do ends.
static unsigned set_apart(struct writer *writer, char phase, uint32_t track, uint64_t time_ns)
{
	VEC_EXTEND_TO(&writer->edges, (size_t)track + 1);
	struct edge *edge = &writer->edges.items[track];
	if (!edge->phase || edge->time_ns != time_ns)
		edge->extra_ps = 0;
	else if (edge->phase != phase && edge->extra_ps < LAST_SPAN_PS)
		edge->extra_ps++;
	edge->time_ns = time_ns;
	edge->phase = phase;
	return edge->extra_ps;
}

static void open_event(struct writer *writer, char phase, uint32_t index, uint64_t time_ns)
{
	const struct trace *trace = writer->sink.scene->trace;
	const struct track *track = &writer->sink.scene->tracks.items[index];
	bool is_thread = track->owner == OWNER_THREAD && track->lane == LANE_CALLS;
	fprintf(writer->sink.out, "%s\n{\"ph\":\"%c\",\"pid\":%u,\"tid\":%u,\"ts\":%" PRIu64 ".%03u",
		writer->events++ ? "," : "", phase, trace->processes.items[track->process].pid,
		is_thread ? trace->threads.items[track->number].tid : FIRST_UNREAL_TID + index, time_ns / NS_PER_US,
		(unsigned)(time_ns % NS_PER_US));
	unsigned extra_ps = 0;
	if (phase == 'B' || phase == 'E')
		extra_ps = set_apart(writer, phase, index, time_ns);
	else if (phase == 'X')
		extra_ps = ARROW_PS;
	if (extra_ps)
		fprintf(writer->sink.out, "%03u", extra_ps);
}

static void write_category(struct writer *writer, const struct span *span)
{
	fprintf(writer->sink.out, ",\"cat\":\"%s\"", span_category(span->kind));
}

static void write_name(struct writer *writer, const struct span *span)
{
	fputs(",\"name\":", writer->sink.out);
	escape_print_json(writer->sink.out, scene_name(writer->sink.scene, span->name));
}

static char *full_title(struct scene *scene, uint32_t index)
{
	const struct track *track = &scene->tracks.items[index];
	if (track->lane == LANE_CALLS || track->owner == OWNER_PROCESS)
		return scene_title(scene, index);
	AUTO_FREE char *title = scene_title(scene, index);
	if (track->owner == OWNER_THREAD)
		return must_format("thread %u: %s", scene->trace->threads.items[track->number].tid, title);
	uint64_t id = scene->lives.lives.items[track->number].who.id;
	return must_format("%s %" PRIu64 ": %s", task_terms()->noun, id, title);
}

static void write_track(struct scene_sink *sink, uint32_t index)
{
	AUTO_FREE char *title = full_title(sink->scene, index);
	open_event((struct writer *)sink, 'M', index, 0);
	fprintf(sink->out, ",\"name\":\"%s_name\",\"args\":{\"name\":",
		sink->scene->tracks.items[index].parent == NO_INDEX ? "process" : "thread");
	escape_print_json(sink->out, title);
	fputs("}}", sink->out);
}

static void write_begin(struct scene_sink *sink, const struct span *span)
{
	open_event((struct writer *)sink, 'B', span->track, span->start_ns);
	write_category((struct writer *)sink, span);
	write_name((struct writer *)sink, span);
	putc_unlocked('}', sink->out);
}

static void write_note(void *json, const char *key, const struct datum *value)
{
	datum_json(json, key, value);
}

// Each end of a flow needs a slice to hold on to.
static void write_arrow_end(struct writer *writer, uint32_t track, uint64_t time_ns, const char *name,
			    const char *direction)
{
	open_event(writer, 'X', track, time_ns);
	fprintf(writer->sink.out,
		",\"dur\":0.00001,\"cat\":\"wake\",\"name\":\"%s\",\"bind_id\":%" PRIu64 ",\"flow_%s\":true}", name,
		writer->arrows, direction);
}

static void write_end(struct scene_sink *sink, const struct span *span)
{
	struct writer *writer = (struct writer *)sink;
	open_event(writer, span->kind >= FIRST_INSTANT ? 'i' : 'E', span->track, span->end_ns);
	if (span->kind >= FIRST_INSTANT)
		write_category(writer, span);
	write_name(writer, span);
	if (span_has_notes(span)) {
		struct json json = json_inline(sink->out);
		fputs(",\"args\":", sink->out);
		json_open(&json, NULL, '{');
		scene_notes(sink->scene, span, write_note, &json);
		json_close(&json, '}');
	}
	putc_unlocked('}', sink->out);
	if (!span->waker)
		return;
	writer->arrows++;
	write_arrow_end(writer, span->waker - 1, MIN(span->woken_ns, span->end_ns), span_arrow_name(span, false),
			"out");
	write_arrow_end(writer, span->track, span_arrival_ns(span), span_arrow_name(span, true), "in");
}

static void write_scene(FILE *out, struct scene *scene)
{
	struct writer writer = {
		.sink =
			{
				.scene = scene,
				.out = out,
				.track = write_track,
				.begin = write_begin,
				.end = write_end,
			},
	};
	fputs("{\"displayTimeUnit\":\"ns\",\"traceEvents\":[", out);
	scene_play(scene, &writer.sink);
	fputs("\n]}\n", out);
	VEC_FREE(&writer.edges);
}

const struct timeline_format chrome_format = {
	.prices = {.span = 162, .arrow = 298, .track = 128, .note = 40, .name_copies = 2},
	.write = write_scene,
};
