// The one-file viewer: the files in viewer/, with a trace's data as compressed JSON.
#pragma once

#include "present/page_data.h"

// Adds what the page needs to the pass, to which the caller may add more.
void page_init(struct page *page, struct pass *pass);
// Once the pass has been run: adds the functions, the flame graph and the timeline, for which it walks twice more.
void page_fill(struct page *page);
void page_write(struct page *page, FILE *out);
void page_deinit(struct page *page);
