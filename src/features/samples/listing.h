// Puts a function's sampled lines and instructions in their order, with some of what lies around them.
#pragma once

#include "features/samples/annotation.h"
#include "features/samples/source_text.h"
#include "naming/originals.h"

struct listed_line {
	const char *file, *text; // the second is NULL if the file cannot be read
	uint32_t line;
	bool follows_gap;
	struct tally own, total;
};

struct listed_instruction {
	uint32_t holder; // the function that has the code
	uint64_t address;
	char *text;
	bool follows_gap;
	const struct instruction_totals *totals; // NULL if no sample was there
};

typedef VEC(struct listed_line) listed_line_vec;
typedef VEC(struct listed_instruction) listed_instruction_vec;

listed_line_vec listing_of_lines(struct source_texts *texts, const struct line_totals *lines, size_t count);
// Call listed_instructions_deinit() whatever this returns.
struct error *listing_of_instructions(struct originals *files, const struct instruction_totals *instructions,
				      size_t count, listed_instruction_vec *out);
void listed_instructions_deinit(listed_instruction_vec *listed);
