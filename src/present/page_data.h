// The data of the one-file viewer, as its parts gather it. Each part is bounded, so the page is too.
#pragma once

#include "analysis/profile.h"
#include "analysis/tree.h"
#include "present/json.h"
#include "present/scene.h"

// What the timeline is fitted to, before compression.
#define PAGE_TIMELINE_SIZE (4 << 20)

struct page {
	struct json json; // the data's object is open, for the caller to add to
	char *data;
	size_t data_size;
	struct profile profile;
	struct tree tree;
	struct scene scene;
	// The data refers to the scene's names by their places here.
	index_vec names;
	struct map place_by_name;
	uint64_t *slowest_end_ns; // for each function; 0 unless it is in the table
};

// Returns the place in the data of one of the scene's names.
uint32_t page_name(struct page *page, uint32_t name);
// As json_string(), cut to a length that a person would read.
void page_text(struct page *page, const char *key, const char *text);
