#include "model/cpu_sample.h"

enum {
	MOST_FRAMES = 4096
};

void cpu_sample_list_stack(const struct trace *trace, const struct cpu_sample *sample, size_t most,
			   index_vec *functions)
{
	functions->count = 0;
	for (size_t i = sample->frame_count; i-- > 0 && functions->count < most;)
		VEC_PUSH(functions, sample->frames[i]);
	for (size_t i = sample->call_count; i-- > 0 && functions->count < most;) {
		if (!sample->calls[i].shown)
			continue;
		VEC_PUSH(functions, sample->calls[i].function);
		uint32_t inlined[MAX_INLINE_DEPTH];
		size_t count = call_list_inlined(trace, sample->calls, i, inlined);
		while (count && functions->count < most)
			VEC_PUSH(functions, inlined[--count]);
	}
}

void sample_lines_init(struct sample_lines *lines, const struct trace *trace, const struct cpu_sample *sample)
{
	lines->trace = trace;
	lines->next_frame = sample->unwound;
	lines->next_place = sample->place;
	lines->depth = 0;
	lines->count = lines->taken = 0;
}

const struct source_line *sample_lines_next(struct sample_lines *lines)
{
	for (uint32_t steps = 0; lines->taken == lines->count; steps++) {
		if (!lines->next_frame || lines->depth + steps >= MOST_FRAMES)
			return NULL;
		const struct unwound_frame *frame = &lines->trace->unwound.items[lines->next_frame - 1];
		uint32_t place = lines->next_place ? lines->next_place : frame->place;
		lines->count = places_expand(lines->trace, frame->function, place, lines->lines);
		lines->taken = 0;
		lines->depth += lines->count > 0;
		lines->next_frame = frame->caller;
		lines->next_place = 0;
	}
	return &lines->lines[lines->taken++];
}

struct source_line cpu_sample_line(const struct trace *trace, const struct cpu_sample *sample)
{
	struct sample_lines lines;
	sample_lines_init(&lines, trace, sample);
	for (const struct source_line *line; sample->function != NO_INDEX && (line = sample_lines_next(&lines));)
		if (line->function == sample->function)
			return *line;
	return (struct source_line){0};
}
