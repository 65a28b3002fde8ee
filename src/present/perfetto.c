// Perfetto's TrackEvent protocol, as one sequence of packets. A timestamp is weft's own time.
#include "present/formats.h"
#include "present/protobuf.h"
#include "present/scene_play.h"

enum field {
	TRACE_PACKET = 1,
	PACKET_CLOCKS = 6,
	PACKET_TIME = 8,
	PACKET_SEQUENCE = 10,
	PACKET_EVENT = 11,
	PACKET_INTERNED = 12,
	PACKET_FLAGS = 13,
	PACKET_TRACK = 60,
	CLOCKS_CLOCK = 1,
	CLOCK_ID = 1,
	CLOCK_TIME = 2,
	TRACK_UUID = 1,
	TRACK_NAME = 2,
	TRACK_PROCESS = 3,
	TRACK_THREAD = 4,
	TRACK_PARENT = 5,
	PROCESS_PID = 1,
	PROCESS_NAME = 6,
	THREAD_PID = 1,
	THREAD_TID = 2,
	THREAD_NAME = 5,
	EVENT_CATEGORY = 3,
	EVENT_NOTE = 4,
	EVENT_TYPE = 9,
	EVENT_NAME = 10,
	EVENT_TRACK = 11,
	EVENT_FLOW = 47,
	EVENT_FLOW_END = 48,
	NOTE_BOOL = 2,
	NOTE_UNSIGNED = 3,
	NOTE_SIGNED = 4,
	NOTE_REAL = 5,
	NOTE_TEXT = 6,
	NOTE_POINTER = 7,
	NOTE_KEY = 10,
	INTERNED_CATEGORY = 1,
	INTERNED_NAME = 2,
	ENTRY_ID = 1,
	ENTRY_TEXT = 2,
};

enum {
	TYPE_BEGIN = 1,
	TYPE_END = 2,
	TYPE_INSTANT = 3,
	STATE_CLEARED = 1,
	WALL_CLOCK = 1,
	DEFAULT_CLOCK = 6,
	CATEGORY_WAKE = SPAN_KIND_COUNT,
	FLUSH_SIZE = 1 << 18,
};

struct writer {
	struct scene_sink sink;
	byte_vec bytes;
	byte_vec interned; // a flag for each name
	uint64_t arrows;
	size_t packet, event; // the open ones
};

static void open_packet(struct writer *writer)
{
	writer->packet = proto_open(&writer->bytes, TRACE_PACKET);
	proto_number(&writer->bytes, PACKET_SEQUENCE, 1);
}

static void flush(struct writer *writer)
{
	fwrite(writer->bytes.items, 1, writer->bytes.count, writer->sink.out);
	writer->bytes.count = 0;
}

static void close_packet(struct writer *writer)
{
	proto_close(&writer->bytes, writer->packet);
	if (UNLIKELY(writer->bytes.count >= FLUSH_SIZE))
		flush(writer);
}

static void intern(struct writer *writer, enum field table, uint64_t id, const char *text)
{
	byte_vec *out = &writer->bytes;
	open_packet(writer);
	size_t interned = proto_open(out, PACKET_INTERNED);
	size_t entry = proto_open(out, table);
	proto_number(out, ENTRY_ID, id);
	proto_text(out, ENTRY_TEXT, text);
	proto_close(out, entry);
	proto_close(out, interned);
	close_packet(writer);
}

static void write_preamble(struct writer *writer, const struct trace *trace)
{
	byte_vec *out = &writer->bytes;
	open_packet(writer);
	proto_number(out, PACKET_FLAGS, STATE_CLEARED);
	size_t clocks = proto_open(out, PACKET_CLOCKS);
	for (int is_wall = 0; is_wall < 2; is_wall++) {
		size_t clock = proto_open(out, CLOCKS_CLOCK);
		proto_number(out, CLOCK_ID, is_wall ? WALL_CLOCK : DEFAULT_CLOCK);
		proto_number(out, CLOCK_TIME, is_wall ? trace->start.wall_ns : 0);
		proto_close(out, clock);
	}
	proto_close(out, clocks);
	close_packet(writer);
	for (unsigned kind = 0; kind <= CATEGORY_WAKE; kind++)
		intern(writer, INTERNED_CATEGORY, kind + 1, kind == CATEGORY_WAKE ? "wake" : span_category(kind));
}

static void write_track(struct scene_sink *sink, uint32_t index)
{
	struct writer *writer = (struct writer *)sink;
	const struct trace *trace = sink->scene->trace;
	const struct track *track = &sink->scene->tracks.items[index];
	AUTO_FREE char *title = scene_title(sink->scene, index);
	byte_vec *out = &writer->bytes;
	open_packet(writer);
	size_t descriptor = proto_open(out, PACKET_TRACK);
	proto_number(out, TRACK_UUID, index + 1);
	if (track->lane == LANE_CALLS && track->owner <= OWNER_THREAD) {
		bool is_thread = track->owner == OWNER_THREAD;
		size_t owner = proto_open(out, is_thread ? TRACK_THREAD : TRACK_PROCESS);
		proto_number(out, is_thread ? THREAD_PID : PROCESS_PID, trace->processes.items[track->process].pid);
		if (is_thread)
			proto_number(out, THREAD_TID, trace->threads.items[track->number].tid);
		proto_text(out, is_thread ? THREAD_NAME : PROCESS_NAME, title);
		proto_close(out, owner);
	} else {
		proto_text(out, TRACK_NAME, title);
	}
	if (track->parent != NO_INDEX)
		proto_number(out, TRACK_PARENT, track->parent + 1);
	proto_close(out, descriptor);
	close_packet(writer);
}

// An end needs neither a category nor a name.
ALWAYS_INLINE void open_event(struct writer *writer, unsigned type, uint32_t track, uint64_t time_ns, unsigned category,
			      uint32_t name)
{
	byte_vec *out = &writer->bytes;
	if (type != TYPE_END && UNLIKELY(name >= writer->interned.count || !writer->interned.items[name])) {
		VEC_EXTEND_TO(&writer->interned, (size_t)name + 1);
		writer->interned.items[name] = true;
		intern(writer, INTERNED_NAME, name + 1, scene_name(writer->sink.scene, name));
	}
	open_packet(writer);
	proto_number(out, PACKET_TIME, time_ns);
	writer->event = proto_open(out, PACKET_EVENT);
	proto_number(out, EVENT_TYPE, type);
	proto_number(out, EVENT_TRACK, track + 1);
	if (type != TYPE_END) {
		proto_number(out, EVENT_CATEGORY, category + 1);
		proto_number(out, EVENT_NAME, name + 1);
	}
}

static void close_event(struct writer *writer)
{
	proto_close(&writer->bytes, writer->event);
	close_packet(writer);
}

static void write_begin(struct scene_sink *sink, const struct span *span)
{
	open_event((struct writer *)sink, TYPE_BEGIN, span->track, span->start_ns, span->kind, span->name);
	close_event((struct writer *)sink);
}

static void write_note(void *context, const char *key, const struct datum *value)
{
	static const enum field fields[DATUM_TYPE_COUNT] = {
		[DATUM_SIGNED] = NOTE_SIGNED, [DATUM_UNSIGNED] = NOTE_UNSIGNED, [DATUM_POINTER] = NOTE_POINTER,
		[DATUM_BOOL] = NOTE_BOOL,     [DATUM_LENGTH] = NOTE_UNSIGNED,   [DATUM_HEX] = NOTE_POINTER};
	byte_vec *out = context;
	size_t note = proto_open(out, EVENT_NOTE);
	proto_text(out, NOTE_KEY, key);
	if (value->type == DATUM_FLOAT) {
		proto_fixed(out, NOTE_REAL, &value->real);
	} else if (fields[value->type] && !value->name) {
		proto_number(out, fields[value->type], value->number);
	} else {
		AUTO_FREE char *text = value->text ? datum_string(value) : datum_describe(value);
		proto_text(out, NOTE_TEXT, text);
	}
	proto_close(out, note);
}

// A flow joins two slices, so each of its ends gets an instant.
static void write_arrow(struct writer *writer, const struct span *span)
{
	struct scene *scene = writer->sink.scene;
	writer->arrows++;
	open_event(writer, TYPE_INSTANT, span->waker - 1, MIN(span->woken_ns, span->end_ns), CATEGORY_WAKE,
		   scene_text(scene, span_arrow_name(span, false)));
	proto_fixed(&writer->bytes, EVENT_FLOW, &writer->arrows);
	close_event(writer);
	open_event(writer, TYPE_INSTANT, span->track, span_arrival_ns(span), CATEGORY_WAKE,
		   scene_text(scene, span_arrow_name(span, true)));
	proto_fixed(&writer->bytes, EVENT_FLOW_END, &writer->arrows);
	close_event(writer);
}

static void write_end(struct scene_sink *sink, const struct span *span)
{
	struct writer *writer = (struct writer *)sink;
	open_event(writer, span->kind >= FIRST_INSTANT ? TYPE_INSTANT : TYPE_END, span->track, span->end_ns, span->kind,
		   span->name);
	if (UNLIKELY(span_has_notes(span)))
		scene_notes(sink->scene, span, write_note, &writer->bytes);
	close_event(writer);
	if (UNLIKELY(span->waker))
		write_arrow(writer, span);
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
	write_preamble(&writer, scene->trace);
	scene_play(scene, &writer.sink);
	flush(&writer);
	VEC_FREE(&writer.bytes);
	VEC_FREE(&writer.interned);
}

const struct timeline_format perfetto_format = {
	.prices = {.span = 44, .arrow = 72, .track = 32, .note = 16},
	.write = write_scene,
};
