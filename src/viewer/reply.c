#include "viewer/reply.h"

#include "base/demangle.h"
#include "present/datum.h"

enum {
	MAX_TEXT_SIZE = 300,
};

void reply_init(struct reply *reply, const struct viewer *viewer)
{
	*reply = (struct reply){.viewer = viewer};
	FILE *out = open_memstream(&reply->text, &reply->size);
	if (!out)
		out_of_memory();
	reply->json = json_inline(out);
	json_open(&reply->json, NULL, '{');
}

// The trace's own cache of names is not for several threads.
static char *spell_name(const struct viewer *viewer, uint32_t name)
{
	const struct trace *trace = viewer->index.trace;
	if (name >= trace->functions.count)
		return must_strdup(viewer_text(viewer, name - (uint32_t)trace->functions.count));
	AUTO_FREE char *whole = demangle_name(trace->functions.items[name].symbols);
	AUTO_FREE char *brief = demangle_shorten(whole);
	return must_format("%s%s", brief, trace_function_mark(trace, name));
}

void reply_finish(struct reply *reply)
{
	json_open(&reply->json, "names", '[');
	VEC_EACH(name, &reply->names) {
		AUTO_FREE char *text = spell_name(reply->viewer, *name);
		json_number(&reply->json, NULL, *name);
		reply_text(reply, NULL, text);
	}
	json_close(&reply->json, ']');
	json_close(&reply->json, '}');
	if (fflush(reply->json.out))
		out_of_memory();
}

void reply_deinit(struct reply *reply)
{
	fclose(reply->json.out);
	free(reply->text);
	VEC_FREE(&reply->names);
	map_deinit(&reply->has_name);
}

void reply_name(struct reply *reply, const char *key, uint32_t name)
{
	json_number(&reply->json, key, name);
	if (map_get(&reply->has_name, name) != NO_INDEX)
		return;
	map_put(&reply->has_name, name, 0);
	VEC_PUSH(&reply->names, name);
}

void reply_text(struct reply *reply, const char *key, const char *text)
{
	AUTO_FREE char *cut =
		text && strlen(text) > MAX_TEXT_SIZE ? must_format("%.*s" ELLIPSIS, MAX_TEXT_SIZE, text) : NULL;
	json_string(&reply->json, key, cut ? cut : text);
}

void reply_numbers(struct reply *reply, const int64_t *numbers, size_t count)
{
	for (size_t i = 0; i < count; i++)
		json_signed(&reply->json, NULL, numbers[i]);
}
