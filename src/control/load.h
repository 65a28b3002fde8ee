// A load is a module in one process.
#pragma once

#include "control/catalog.h"
#include "probes/image.h"
#include "protocol/state.h"
#include "target/text.h"

enum load_stage {
	LOAD_FOUND,
	LOAD_PLANNED,
	LOAD_RESERVED, // it has memory for its stubs
	LOAD_FILLED,   // they have been written
	LOAD_PATCHED,
};

struct load {
	struct module *module;
	uint64_t bias;
	enum load_stage stage;
	bool moved;      // the program copied its code to other memory, at the same address, before weft came
	uint8_t runtime; // its number among the process's runtimes, plus one; or 0

	struct stub_area_entry area; // its `size` is 0 if the module needs no probes
	uint32_t slot;               // in the agent's table
	struct staging staging;
	struct image image; // once patched, only its patches are kept, and only if the code has foreign changes

	// From here on it has been filled.
	struct bitmap planned_coverage;
	struct probe_set live;      // what its probes do. Only reconcile.c changes this
	struct image_place *places; // NULL unless they may come to do something else
};

// For a forked child.
struct load *load_copy(const struct load *original);
void load_destroy(struct load *load);

static inline struct placement load_placement(const struct load *load)
{
	return (struct placement){load->module->binary, load->bias};
}
