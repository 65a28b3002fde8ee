#include "index/borders.h"

void borders_deinit(struct borders *borders)
{
	call_list_deinit(&borders->carried);
	VEC_FREE(&borders->parent_ids);
	VEC_FREE(&borders->threads);
}

void borders_encode(const struct borders *borders, byte_vec *out)
{
	call_list_encode(&borders->carried, out);
	BYTES_APPEND_VEC(out, &borders->parent_ids);
	BYTES_APPEND_VEC(out, &borders->threads);
}

void borders_decode(struct borders *borders, struct cursor in)
{
	call_list_decode(&borders->carried, &in);
	CURSOR_READ_VEC(&in, &borders->parent_ids);
	CURSOR_READ_VEC(&in, &borders->threads);
}
