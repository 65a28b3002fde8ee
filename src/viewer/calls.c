#include "viewer/calls.h"

#include <assert.h>

#include "present/scene.h"

static_assert((int)BAR_OF_CALL == SPAN_CALL && (int)BAR_OF_INHERITED == SPAN_INHERITED && SPAN_KIND_COUNT <= BAR_KINDS,
	      "a bar's kind is a span's");

static void add_note(void *context, const char *key, const struct datum *value)
{
	char **line = context;
	AUTO_FREE char *before = *line;
	AUTO_FREE char *text = datum_describe(value);
	*line = must_format("%s%s%s: %s", before ? before : "", before ? ", " : "", key, text);
}

char *call_note(const struct trace *trace, const struct call *call, bool is_instant)
{
	char *line = NULL;
	scene_call_notes(trace, call, is_instant, add_note, &line);
	return line;
}

char *call_note_of_bar(const struct trace *trace, const struct bar *bar, struct cursor extra)
{
	if (!cursor_left(&extra) && bar->outcome == OUTCOME_RETURNED && bar->id > 0)
		return NULL;
	struct call_payloads payloads = payloads_unpack(extra);
	struct call call = {
		.function = bar->name,
		.inherited = bar->kind == BAR_OF_INHERITED,
		.outcome = bar->outcome,
		.time_ns = bar->end_ns,
		.id = bar->id,
		.payloads = cursor_left(&extra) ? &payloads : NULL,
	};
	return call_note(trace, &call, false);
}

void call_write(struct reply *reply, const char *key, const struct call_list *list, const struct kept_call *call)
{
	const struct viewer *viewer = reply->viewer;
	struct bar bar = kept_call_bar(call);
	AUTO_FREE char *note = call_note_of_bar(viewer->index.trace, &bar, kept_call_payloads(list, call));
	json_open(&reply->json, key, '[');
	reply_name(reply, NULL, call->function);
	REPLY_NUMBERS(reply, call->id, call->parent_id, bar.kind, viewer_track_of(viewer, call->stack), call->depth,
		      (int64_t)call->start_ns, (int64_t)call->elapsed_ns, (int64_t)call->duration_ns,
		      (int64_t)call->self_ns, (int64_t)call->events);
	reply_text(reply, NULL, note);
	json_close(&reply->json, ']');
}
