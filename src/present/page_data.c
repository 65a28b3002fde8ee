#include "present/page_data.h"

#include <string.h>

enum {
	MAX_TEXT_SIZE = 300,
};

uint32_t page_name(struct page *page, uint32_t name)
{
	uint32_t place = map_get(&page->place_by_name, name);
	if (place == NO_INDEX) {
		place = (uint32_t)page->names.count;
		map_put(&page->place_by_name, name, place);
		VEC_PUSH(&page->names, name);
	}
	return place;
}

void page_text(struct page *page, const char *key, const char *text)
{
	AUTO_FREE char *cut =
		text && strlen(text) > MAX_TEXT_SIZE ? must_format("%.*s" ELLIPSIS, MAX_TEXT_SIZE, text) : NULL;
	json_string(&page->json, key, cut ? cut : text);
}
