#include "features/samples/commands.h"

#include "cli/reading.h"
#include "features/samples/annotate_command.h"
#include "features/samples/listing.h"

// So much goes into the page.
enum {
	MOST_FUNCTIONS = 100,
	MOST_LINES = 30,
	MOST_INSTRUCTIONS = 20,
};

// One function's part of an annotation.
struct share {
	uint64_t own_ns, total_ns;
	const struct line_totals *lines;
	size_t line_count;
};

static void *begin_section(struct pass *pass)
{
	if (!trace_has_samples(pass->trace) || !pass->trace->places.count)
		return NULL;
	struct annotation *annotation = NEW(struct annotation);
	pass_add(pass, annotation_begin(annotation, pass->trace, NULL));
	return annotation;
}

static int compare_shares(const void *left, const void *right)
{
	const struct share *a = left, *b = right;
	return a->own_ns != b->own_ns ? COMPARE(b->own_ns, a->own_ns) : COMPARE(b->total_ns, a->total_ns);
}

static void write_lines(struct json *json, struct source_texts *texts, const struct share *share)
{
	AUTO_VEC listed_line_vec listed = listing_of_lines(texts, share->lines, MIN(share->line_count, MOST_LINES));
	const char *problem = NULL;
	json_open(json, "lines", '[');
	VEC_EACH(line, &listed) {
		json_open(json, NULL, '{');
		if (line == listed.items || strcmp(line[-1].file, line->file) != 0) {
			json_string(json, "file", line->file);
			problem = problem ? problem : source_texts_find(texts, line->file)->problem;
		}
		json_number(json, "line", line->line);
		json_string(json, "text", line->text);
		json_number(json, "own", line->own.ns);
		json_number(json, "total", line->total.ns);
		json_bool(json, "gap", line->follows_gap);
		json_close(json, '}');
	}
	json_close(json, ']');
	json_string(json, "lines_problem", problem);
}

static void write_instructions(struct json *json, struct originals *files, const struct annotation *annotation,
			       uint32_t function)
{
	const struct instruction_totals *all = annotation->instructions.items;
	size_t first = function ? COUNT_UP_TO(all, annotation->instructions.count, function, function - 1) : 0;
	size_t count = COUNT_UP_TO(all, annotation->instructions.count, function, function) - first;
	AUTO(listed_instructions_deinit) listed_instruction_vec listed = {0};
	struct error *error =
		count ? listing_of_instructions(files, all + first, MIN(count, MOST_INSTRUCTIONS), &listed) : NULL;
	json_open(json, "instructions", '[');
	VEC_EACH(instruction, &listed) {
		json_open(json, NULL, '{');
		json_number(json, "address", instruction->address);
		json_string(json, "text", instruction->text);
		json_number(json, "own", instruction->totals ? instruction->totals->own.ns : 0);
		json_number(json, "line", instruction->totals ? instruction->totals->where.line : 0);
		json_bool(json, "gap", instruction->follows_gap);
		json_close(json, '}');
	}
	json_close(json, ']');
	json_string(json, "instructions_problem", error ? error->message : NULL);
	json_bool(json, "has_more_instructions", count > MOST_INSTRUCTIONS);
	error_destroy(error);
}

static void write_section(struct reading *reading, void *state)
{
	AUTO_FREE struct annotation *annotation = state;
	AUTO_VEC VEC(struct share) shares = {0};
	VEC_EACH(line, &annotation->lines) {
		if (!shares.count || VEC_LAST(&shares).lines->where.function != line->where.function)
			VEC_PUSH(&shares, (struct share){.lines = line});
		VEC_LAST(&shares).own_ns += line->own.ns;
		VEC_LAST(&shares).total_ns += line->total.ns;
		VEC_LAST(&shares).line_count++;
	}
	VEC_SORT(&shares, compare_shares);

	struct json *json = &reading->json;
	AUTO(source_texts_deinit) struct source_texts texts = {.trace = reading->trace};
	AUTO(originals_deinit) struct originals files = {.trace = reading->trace};
	json_open(json, "annotations", '[');
	for (size_t i = 0; i < MIN(shares.count, MOST_FUNCTIONS); i++) {
		const struct share *share = &shares.items[i];
		json_open(json, NULL, '{');
		json_number(json, "name", share->lines->where.function);
		json_number(json, "own", share->own_ns);
		json_bool(json, "has_more_lines", share->line_count > MOST_LINES);
		write_lines(json, &texts, share);
		write_instructions(json, &files, annotation, share->lines->where.function);
		json_close(json, '}');
	}
	json_close(json, ']');
	annotation_deinit(annotation);
}

static const struct command *const COMMANDS[] = {&annotate_command, NULL};

const struct command_hooks samples_command_hooks = {
	.commands = COMMANDS,
	.listed_after = "tree",
	.begin_section = begin_section,
	.write_section = write_section,
};
