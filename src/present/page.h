// The one-file viewer: src/viewer/, with a trace's data as compressed JSON. Each part is bounded, so the page is too.
#pragma once

#include "present/json.h"
#include "present/scene.h"

// What the timeline is fitted to, before compression.
#define PAGE_TIMELINE_SIZE (4 << 20)

struct page {
	struct json json; // the data's object is open, for the caller to add to
	char *data;
	size_t data_size;
	struct scene scene;
	// The data refers to the scene's names by their places here.
	index_vec names;
	struct map place_by_name;
	uint64_t *slowest_end_ns; // for each function; 0 unless it is in the table
};

// Gathers the functions, the flame graph and the timeline.
void page_init(struct page *page, struct trace *trace, struct filter *filter);
void page_write(struct page *page, FILE *out);
void page_deinit(struct page *page);

// For the parts.
uint32_t page_name(struct page *page, uint32_t name);
// As json_string(), cut to a length that a person would read.
void page_text(struct page *page, const char *key, const char *text);
// page_functions.c
void page_add_functions(struct page *page);
void page_add_flame(struct page *page);
// page_timeline.c
void page_add_timeline(struct page *page);
