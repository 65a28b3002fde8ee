// The viewer's timeline.
#pragma once

#include "present/page_data.h"

// The functions must have been added.
void page_add_timeline(struct page *page);
