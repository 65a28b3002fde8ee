// A timeline at one level of detail. A span that is at least as long as its grain is a bar of its own. Shorter ones
// that lie side by side within a grain are merged into one bar, and what lies inside them is left out.
#pragma once

#include "base/bytes.h"
#include "base/cursor.h"

struct bar {
	uint64_t start_ns, end_ns;
	int64_t id;           // of a call
	uint64_t duration_ns; // of a call, without the probes' cost; of merged spans, the sum of their lengths
	uint64_t count;       // of the spans merged into it; otherwise 0
	uint32_t strand;      // bars nest within one of these: a stack, or a track
	uint32_t depth;
	uint32_t name; // of merged spans, the one with the most time
	uint32_t extra_offset, extra_size;
	uint8_t kind; // below BAR_KINDS
	uint8_t outcome;
	bool is_folded; // the bars inside it are left out
};

#define BAR_KINDS 16

// The time that one name has in a merged bar, whose extra bytes list them all.
struct name_share {
	uint64_t ns;
	uint32_t name;
	uint8_t kind;
};

// A zeroed one is empty.
struct bars {
	VEC(struct bar) all;
	byte_vec extra;
	uint64_t grain_ns;
	bool lacks_strands; // the least busy have been left out
};

// Merges one run of spans after another. A zeroed one is empty.
struct merging {
	struct bar bar;
	VEC(struct name_share) shares;
	index_vec place_by_name; // good only where `shares` agrees
};

void bars_deinit(struct bars *bars);
void bars_add(struct bars *bars, struct bar bar, struct cursor extra);
void bars_add_all(struct bars *bars, const struct bars *more);
// Puts them in order of strand and time, with each before those inside it, and gives them at least this grain.
void bars_coarsen(struct bars *bars, uint64_t grain_ns);
// The same, and then gives up detail until there are about so many at most.
void bars_fit(struct bars *bars, uint64_t grain_ns, size_t most);
void bars_encode(const struct bars *bars, byte_vec *out);
// Adds those that touch the window.
void bars_decode(struct bars *bars, struct cursor in, uint64_t from_ns, uint64_t to_ns);
struct name_share share_read(struct cursor *extra);

void merging_deinit(struct merging *merging);
// The caller keeps the rest of `bar` up to date.
void merging_add_share(struct merging *merging, struct name_share share);
// Adds the bar, and is empty again.
void merging_end(struct merging *merging, struct bars *bars);

static inline struct cursor bar_extra(const struct bars *bars, const struct bar *bar)
{
	return cursor_over(bar->extra_size ? bars->extra.items + bar->extra_offset : NULL, bar->extra_size);
}
