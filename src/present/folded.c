#include "present/folded.h"

#include <inttypes.h>
#include <xxhash.h>

#include "present/escape.h"
#include "present/stacks.h"

enum {
	MAX_FRAMES = 256
};

struct line {
	uint32_t node;
	uint64_t value;
};

typedef VEC(struct line) line_vec;

// Puts the node's innermost frames at the end of `frames`, outermost first. Returns where they start.
static const uint32_t *frames_of(const struct tree *tree, uint32_t node, uint32_t frames[MAX_FRAMES])
{
	uint32_t *at = frames + MAX_FRAMES;
	for (; node != NO_INDEX && at > frames; node = tree->nodes.items[node].parent)
		*--at = tree->nodes.items[node].function;
	return at;
}

static uint64_t amount_of(const struct tree *tree, uint32_t node, enum folded_value value)
{
	switch (value) {
	case FOLDED_CALLS:
		return tree->nodes.items[node].calls;
	case FOLDED_CPU_NS:
		return tree->cpu.items[node].own.ns;
	case FOLDED_SAMPLES:
		return tree->cpu.items[node].own.count;
	default:
		return tree->nodes.items[node].self_ns;
	}
}

// Stacks that read the same share a line: those cut to the same frames, and those of functions with one name.
static line_vec merge_lines(struct trace *trace, const struct tree *tree, enum folded_value value)
{
	line_vec lines = {0};
	AUTO(map_deinit) struct map line_by_hash = {0};
	AUTO_FREE uint64_t *name_hashes = NEW_ARRAY(uint64_t, trace->functions.count);
	for (uint32_t i = 0; i < trace->functions.count; i++)
		name_hashes[i] = hash_string(trace_function_name(trace, i)) + trace_is_inlined(trace, i);
	for (uint32_t node = 0; node < tree->nodes.count; node++) {
		uint64_t amount = amount_of(tree, node, value);
		uint64_t names[MAX_FRAMES];
		uint32_t frames[MAX_FRAMES];
		size_t count = 0;
		if (!amount)
			continue;
		for (const uint32_t *frame = frames_of(tree, node, frames); frame < frames + MAX_FRAMES; frame++)
			names[count++] = name_hashes[*frame];
		uint64_t hash = XXH3_64bits(names, count * sizeof(*names));
		uint32_t line = map_get(&line_by_hash, hash);
		if (line == NO_INDEX) {
			map_put(&line_by_hash, hash, (uint32_t)lines.count);
			VEC_PUSH(&lines, (struct line){node, amount});
		} else {
			lines.items[line].value += amount;
		}
	}
	return lines;
}

void folded_write(FILE *out, struct trace *trace, const struct tree *tree, enum folded_value value)
{
	AUTO_VEC line_vec lines = merge_lines(trace, tree, value);
	AUTO(strings_deinit) string_vec names = {0};
	for (uint32_t i = 0; i < trace->functions.count; i++) {
		AUTO_FREE char *name = escape_text(trace_function_name(trace, i), ";");
		// The makers of flame graphs know this mark.
		VEC_PUSH(&names, must_format("%s%s", name, trace_is_inlined(trace, i) ? "_[i]" : ""));
	}
	VEC_EACH(line, &lines) {
		uint32_t frames[MAX_FRAMES];
		for (const uint32_t *frame = frames_of(tree, line->node, frames); frame < frames + MAX_FRAMES;
		     frame++) {
			fputs_unlocked(names.items[*frame], out);
			putc_unlocked(frame + 1 < frames + MAX_FRAMES ? ';' : ' ', out);
		}
		fprintf(out, "%" PRIu64 "\n", line->value);
	}
}

void folded_write_json(struct json *json, struct trace *trace, const struct tree *tree, enum folded_value value)
{
	AUTO_VEC line_vec lines = merge_lines(trace, tree, value);
	VEC_EACH(line, &lines) {
		uint32_t frames[MAX_FRAMES];
		json_open(json, NULL, '{');
		const uint32_t *first = frames_of(tree, line->node, frames);
		stack_json_of(json, trace, "stack", first, (size_t)(frames + MAX_FRAMES - first));
		json_number(json, "value", line->value);
		json_close(json, '}');
	}
}
