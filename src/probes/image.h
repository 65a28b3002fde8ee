// What one load of a module needs written to its process.
#pragma once

#include "layout/pages.h"
#include "probes/probe_set.h"

struct image_spec {
	const struct plan *plan;
	const struct probe_set *set;
	enum probe_style style;
	uint64_t address;  // the stub area's, less the load bias
	uint32_t first_id; // function n's events carry the id `first_id + n`
};

// 0 if the module needs no probes.
uint64_t image_size(const struct plan *plan, enum probe_style style);
// The offsets of what follows the stubs, or 0.
void image_find_tables(const struct plan *plan, enum probe_style style, uint32_t *unwind_table,
		       uint32_t feature_tables[MAX_FEATURES]);

// Takes an image a piece at a time, from several threads at once.
struct image_sink {
	struct error *(*write_stubs)(struct image_sink *sink, uint64_t offset, const void *bytes, size_t size);
	// The range is whole pages, and no other call's overlaps it. Some of the patches lie outside it.
	struct error *(*write_patches)(struct image_sink *sink, uint64_t from, uint64_t to, const patch_vec *patches);
};

struct error *image_write(struct image_spec spec, struct image_sink *sink);

// A whole one in memory.
struct image {
	uint8_t *stubs;
	uint64_t size;
	patch_vec patches;
};

void image_init(struct image *image, struct image_spec spec);
void image_deinit(struct image *image);
// As image_write() with its spec. Its patches must be sorted.
struct error *image_copy(const struct image *image, struct image_sink *sink);

// Where a function's stubs went, and by which layout. The plan may come to have another.
struct image_place {
	uint32_t layout, stub_offset;
};

// One for each function. The caller frees them.
struct image_place *image_places(const struct plan *plan, enum probe_style style);
// Writes one function again, as the spec's set has it. If its patches are to be undone instead, returns how.
enum page_order image_revise(struct image_spec spec, uint32_t function, struct image_place place,
			     struct stub_writer *writer);
