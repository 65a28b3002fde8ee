// The viewer's page: the files in page/, with a trace's data as compressed JSON.
#pragma once

#include "viewer/reply.h"

// What a page that stands alone does not draw.
struct page_omissions {
	uint64_t grain_ns;
	uint64_t calls, others;
};

// Adds what a page that stands alone has in place of a server: the timeline and the trends, as far as they fit.
struct page_omissions page_add_detail(struct reply *rest);
// Its data is the viewer's head, and the rest, which this finishes.
void page_write(FILE *out, struct reply *rest);
