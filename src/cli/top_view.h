// Shows the table of `weft top`: on a terminal in place, and otherwise one after another.
#pragma once

#include "analysis/rates.h"
#include "present/table.h"

enum top_order {
	TOP_BY_SELF,
	TOP_BY_TOTAL,
	TOP_BY_CALLS,
	TOP_BY_P50,
	TOP_BY_P99,
	TOP_BY_MAX,
	TOP_BY_NAME,
	TOP_BY_CPU,
	TOP_ORDER_COUNT,
	TOP_BY_WHAT_SUITS, // CPU time once there are samples, and self time until then
};

// With NULL after them.
extern const char *const TOP_ORDERS[];

struct top_frame {
	rate_row_vec rows;
	uint64_t time_ns, span_ns, lost_events;
	bool is_sampled;
	uint64_t weft_cpu_ns;
};

struct top_view {
	enum output_format format;
	int order;
	uint64_t limit;
	const char *title;
	void *screen; // NULL unless it has the terminal
	FILE *keys;
	bool paused;
};

// Takes the terminal over, if the output is text for one.
void top_view_open(struct top_view *view);
void top_view_close(struct top_view *view);
void top_view_draw(struct top_view *view, struct top_frame *frame);
// Acts on the keys that have been pressed. Returns false if the user wants to leave.
bool top_view_take_keys(struct top_view *view, struct top_frame *frame);
