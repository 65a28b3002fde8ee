#include "features/samples/annotation.h"

static uint32_t obtain_line(struct annotation *annotation, const struct source_line *where)
{
	bool is_known = where->file && where->line;
	uint64_t key = hash_mix(0, (uint64_t)where->function << 32 | (is_known ? where->line : 0));
	key = hash_mix(key, is_known ? hash_string(where->file) : 0);
	uint32_t index = map_get(&annotation->line_by_key, key);
	if (index != NO_INDEX)
		return index;
	index = (uint32_t)annotation->lines.count;
	map_put(&annotation->line_by_key, key, index);
	struct source_line kept = is_known ? *where : (struct source_line){.function = where->function};
	VEC_PUSH(&annotation->lines, (struct line_totals){.where = kept});
	VEC_PUSH(&annotation->marks, 0);
	return index;
}

static void add_instruction(struct annotation *annotation, const struct cpu_sample *sample,
			    const struct source_line *where)
{
	const struct trace *trace = annotation->trace;
	if (!sample->place || !trace_has_address(trace, trace->places.items[sample->place - 1].function))
		return;
	uint64_t key = (uint64_t)where->function << 32 | sample->place;
	if (map_get(&annotation->instruction_by_key, key) == NO_INDEX) {
		map_put(&annotation->instruction_by_key, key, (uint32_t)annotation->instructions.count);
		VEC_PUSH(&annotation->instructions, (struct instruction_totals){
							    .function = where->function,
							    .place = sample->place - 1,
							    .where = *where,
						    });
	}
	tally_add(&annotation->instructions.items[map_get(&annotation->instruction_by_key, key)].own, sample->ns);
}

static bool is_listed(const uint32_t *functions, size_t count, uint32_t function)
{
	while (count && functions[count - 1] != function)
		count--;
	return count;
}

static void add_sample(struct call_visitor *visitor, const struct cpu_sample *sample)
{
	struct annotation *annotation = (struct annotation *)visitor;
	cpu_summary_add(&annotation->cpu, sample);
	if (sample->flags & SAMPLE_IN_WEFT)
		return;
	uint32_t owners[MAX_INLINE_DEPTH];
	size_t owner_count = 0;
	bool is_involved = false;
	struct sample_lines lines;
	sample_lines_init(&lines, annotation->trace, sample);
	for (const struct source_line *where; (where = sample_lines_next(&lines));) {
		if (where->function == NO_INDEX || (annotation->wanted && !annotation->wanted[where->function]))
			continue;
		uint32_t index = obtain_line(annotation, where);
		struct line_totals *line = &annotation->lines.items[index];
		if (annotation->marks.items[index] != annotation->cpu.program.count)
			tally_add(&line->total, sample->ns);
		annotation->marks.items[index] = annotation->cpu.program.count;
		is_involved = true;
		// With several functions to show, a sample counts for the innermost. The viewer shows each by itself.
		bool is_taken = annotation->wanted ? owner_count : is_listed(owners, owner_count, where->function);
		if (lines.depth > 1 || (sample->flags & SAMPLE_IN_KERNEL) || is_taken)
			continue;
		owners[owner_count++] = where->function;
		tally_add(&line->own, sample->ns);
		if (lines.taken > 1)
			tally_add(&line->inlined, sample->ns);
		add_instruction(annotation, sample, where);
	}
	if (owner_count)
		tally_add(&annotation->own, sample->ns);
	if (is_involved)
		tally_add(&annotation->total, sample->ns);
}

int compare_line_heat(const void *left, const void *right)
{
	const struct line_totals *a = left, *b = right;
	if (a->own.ns != b->own.ns)
		return COMPARE(b->own.ns, a->own.ns);
	if (a->total.ns != b->total.ns)
		return COMPARE(b->total.ns, a->total.ns);
	return a->where.line != b->where.line ? COMPARE(a->where.line, b->where.line)
					      : COMPARE(a->where.function, b->where.function);
}

static int compare_lines(const void *left, const void *right)
{
	const struct line_totals *a = left, *b = right;
	return a->where.function != b->where.function ? COMPARE(a->where.function, b->where.function)
						      : compare_line_heat(a, b);
}

static int compare_instructions(const void *left, const void *right)
{
	const struct instruction_totals *a = left, *b = right;
	if (a->function != b->function)
		return COMPARE(a->function, b->function);
	return a->own.ns != b->own.ns ? COMPARE(b->own.ns, a->own.ns) : COMPARE(a->place, b->place);
}

static void finish(struct call_visitor *visitor, const struct walk_summary *summary)
{
	struct annotation *annotation = (struct annotation *)visitor;
	annotation->summary = *summary;
	annotation->period_ns = cpu_summary_period_ns(&annotation->cpu, annotation->trace);
	VEC_SORT(&annotation->lines, compare_lines);
	VEC_SORT(&annotation->instructions, compare_instructions);
}

struct call_visitor *annotation_begin(struct annotation *annotation, struct trace *trace, const bool *wanted)
{
	*annotation = (struct annotation){
		.visitor = {.sample = add_sample, .finish = finish},
		.trace = trace,
		.wanted = wanted,
	};
	return &annotation->visitor;
}

void annotation_deinit(struct annotation *annotation)
{
	VEC_FREE(&annotation->lines);
	VEC_FREE(&annotation->instructions);
	VEC_FREE(&annotation->marks);
	map_deinit(&annotation->line_by_key);
	map_deinit(&annotation->instruction_by_key);
}
