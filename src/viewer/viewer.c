#include "viewer/viewer.h"

struct error *viewer_init(struct viewer *viewer, struct trace *trace, struct filter *filter, bool is_special)
{
	*viewer = (struct viewer){0};
	TRY(index_init(&viewer->index, trace, filter));
	TRY(store_open(trace, filter, is_special ? NULL : "viewer", &viewer->store));
	if (!viewer_is_ready(viewer))
		return NULL;
	AUTO_VEC byte_vec buffer = {0};
	struct cursor in = store_get(viewer->store, store_last(viewer->store), &buffer);
	cursor_copy(&in, &viewer->facts, sizeof(viewer->facts));
	CURSOR_READ_VEC(&in, &viewer->tracks);
	CURSOR_READ_VEC(&in, &viewer->strands);
	CURSOR_READ_VEC(&in, &viewer->tiles);
	CURSOR_READ_VEC(&in, &viewer->texts);
	CURSOR_READ_VEC(&in, &viewer->text_offsets);
	CURSOR_READ_VEC(&in, &viewer->featured);
	return viewer_check(viewer);
}

void viewer_deinit(struct viewer *viewer)
{
	index_deinit(&viewer->index);
	store_destroy(viewer->store);
	VEC_FREE(&viewer->tracks);
	VEC_FREE(&viewer->strands);
	VEC_FREE(&viewer->tiles);
	VEC_FREE(&viewer->texts);
	VEC_FREE(&viewer->text_offsets);
	VEC_FREE(&viewer->featured);
}

bool viewer_is_ready(const struct viewer *viewer)
{
	return store_is_sealed(viewer->store);
}

struct error *viewer_seal(struct viewer *viewer)
{
	AUTO_VEC byte_vec out = {0};
	bytes_append(&out, &viewer->facts, sizeof(viewer->facts));
	BYTES_APPEND_VEC(&out, &viewer->tracks);
	BYTES_APPEND_VEC(&out, &viewer->strands);
	BYTES_APPEND_VEC(&out, &viewer->tiles);
	BYTES_APPEND_VEC(&out, &viewer->texts);
	BYTES_APPEND_VEC(&out, &viewer->text_offsets);
	BYTES_APPEND_VEC(&out, &viewer->featured);
	STORE_PUT_VEC(viewer->store, &out);
	return store_seal(viewer->store);
}

struct error *viewer_check(const struct viewer *viewer)
{
	TRY(store_check(viewer->index.store));
	return store_check(viewer->store);
}

uint32_t viewer_track_of(const struct viewer *viewer, uint32_t stack)
{
	size_t count = COUNT_UP_TO(viewer->strands.items, viewer->strands.count, stack, stack);
	return count ? viewer->strands.items[count - 1].track : 0;
}

uint32_t viewer_add_text(struct viewer *viewer, const char *text)
{
	VEC_PUSH(&viewer->text_offsets, viewer->texts.count);
	bytes_string(&viewer->texts, text);
	return (uint32_t)viewer->text_offsets.count - 1;
}

const char *viewer_text(const struct viewer *viewer, uint32_t text)
{
	return (const char *)viewer->texts.items + viewer->text_offsets.items[text];
}
