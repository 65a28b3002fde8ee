// The viewer's table of functions, and its flame graph.
#pragma once

#include "present/page_data.h"

// These use up the page's profile and its tree.
void page_add_functions(struct page *page);
void page_add_flame(struct page *page);
