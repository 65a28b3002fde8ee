#include "features/samples/listing.h"

#include "base/demangle.h"
#include "features/samples/arch.h"
#include "instructions/read.h"

enum {
	LINES_AROUND = 3,
	INSTRUCTIONS_AROUND = 4,
};

static int compare_listed(const void *left, const void *right)
{
	const struct listed_line *a = left, *b = right;
	int by_file = strcmp(a->file, b->file);
	return by_file ? by_file : COMPARE(a->line, b->line);
}

static void push_line(listed_line_vec *listed, struct listed_line line)
{
	struct listed_line *last = listed->count ? &VEC_LAST(listed) : NULL;
	bool is_same_file = last && !strcmp(last->file, line.file);
	if (is_same_file && last->line >= line.line) {
		// It is there already, as part of what lies around an earlier one.
		last -= last->line - line.line;
		tally_merge(&last->own, &line.own);
		tally_merge(&last->total, &line.total);
		return;
	}
	line.follows_gap = is_same_file && last->line + 1 < line.line;
	VEC_PUSH(listed, line);
}

listed_line_vec listing_of_lines(struct source_texts *texts, const struct line_totals *lines, size_t count)
{
	AUTO_VEC listed_line_vec marked = {0};
	for (const struct line_totals *line = lines; line < lines + count; line++) {
		const struct trace_function *function = &texts->trace->functions.items[line->where.function];
		if (!line->where.file)
			continue;
		VEC_PUSH(&marked, (struct listed_line){
					  .file = line->where.file,
					  .line = line->where.line,
					  .own = line->own,
					  .total = line->total,
				  });
		if (function->line && !strcmp(basename(function->file), basename(line->where.file)))
			VEC_PUSH(&marked, (struct listed_line){.file = line->where.file, .line = function->line});
	}
	VEC_SORT(&marked, compare_listed);

	listed_line_vec listed = {0};
	VEC_EACH(mark, &marked) {
		const struct source_file *file = source_texts_find(texts, mark->file);
		uint32_t around = mark->total.count && source_file_line(file, mark->line) ? LINES_AROUND : 0;
		for (uint64_t at = mark->line - MIN(around, mark->line - 1); at <= (uint64_t)mark->line + around;
		     at++) {
			struct listed_line line = at == mark->line ? *mark : (struct listed_line){.file = mark->file};
			line.line = (uint32_t)at;
			line.text = source_file_line(file, line.line);
			bool is_behind = listed.count && !strcmp(VEC_LAST(&listed).file, line.file) &&
					 VEC_LAST(&listed).line >= at;
			if (line.total.count || (line.text && !is_behind))
				push_line(&listed, line);
		}
	}
	return listed;
}

// An instruction that samples were at.
struct hit {
	uint32_t module, holder;
	uint64_t address;
	const struct instruction_totals *totals;
};

static int compare_hits(const void *left, const void *right)
{
	const struct hit *a = left, *b = right;
	return a->module != b->module ? COMPARE(a->module, b->module) : COMPARE(a->address, b->address);
}

// Adds the name of the function that a call or a jump leads to.
static char *describe_instruction(const struct binary *binary, uint64_t address)
{
	uint64_t target = 0;
	AUTO_FREE char *text = instruction_text(binary_at(binary, address), address, &target);
	uint32_t index = binary_function_at(binary, target);
	const struct function *function = index == NO_INDEX ? NULL : &binary->functions.items[index];
	if (!function || function->address != target || function->symbol == NO_INDEX)
		return must_strdup(text);
	AUTO_FREE char *name = demangle_name(binary->symbols.items[function->symbol].name);
	AUTO_FREE char *short_name = demangle_shorten(name);
	return must_format("%s <%s>", text, short_name);
}

// Decodes the first hit's function, without texts. Returns how many of the hits lie in that.
static size_t decode_function(const struct binary *binary, const struct hit *hits, size_t count,
			      listed_instruction_vec *all)
{
	uint32_t index = binary_function_at(binary, hits->address);
	const struct function *function = index == NO_INDEX ? NULL : &binary->functions.items[index];
	uint64_t end = MAX(function ? function->address + function->size : 0, hits->address + 1);
	size_t taken = 0;
	for (uint64_t at = function ? function->address : hits->address; at < end || !taken;) {
		bool has_hit = taken < count && hits[taken].module == hits->module;
		// Data among the code may have thrown the decoding off.
		at = has_hit ? MIN(at, hits[taken].address) : at;
		struct listed_instruction listed = {.holder = hits->holder, .address = at};
		if (has_hit && hits[taken].address == at)
			listed.totals = hits[taken++].totals;
		VEC_PUSH(all, listed);
		struct cursor bytes = binary_at(binary, at);
		struct instruction instruction;
		at += instruction_decode_at(bytes.at, 0, cursor_left(&bytes), &instruction) ? instruction.length : 1;
	}
	return taken;
}

static bool is_near_hit(const listed_instruction_vec *all, size_t index)
{
	for (size_t i = index - MIN(index, INSTRUCTIONS_AROUND); i <= index + INSTRUCTIONS_AROUND && i < all->count;
	     i++)
		if (all->items[i].totals)
			return true;
	return false;
}

static size_t list_function(const struct binary *binary, const struct hit *hits, size_t count,
			    listed_instruction_vec *out)
{
	AUTO_VEC listed_instruction_vec all = {0};
	size_t taken = decode_function(binary, hits, count, &all);
	bool has_gap = true;
	for (size_t i = 0; i < all.count; i++) {
		bool is_shown = is_near_hit(&all, i);
		if (is_shown) {
			all.items[i].text = describe_instruction(binary, all.items[i].address);
			all.items[i].follows_gap = has_gap && out->count;
			VEC_PUSH(out, all.items[i]);
		}
		has_gap = !is_shown;
	}
	return taken;
}

struct error *listing_of_instructions(struct originals *files, const struct instruction_totals *instructions,
				      size_t count, listed_instruction_vec *out)
{
	const struct trace *trace = files->trace;
	*out = (listed_instruction_vec){0};
	if (strcmp(trace->start.architecture, MACHINE_NAME) != 0)
		return error_create("%s is of a program for %s, whose instructions this weft cannot show", trace->path,
				    trace->start.architecture);
	AUTO_VEC VEC(struct hit) hits = {0};
	for (size_t i = 0; i < count; i++) {
		const struct trace_place *place = &trace->places.items[instructions[i].place];
		VEC_PUSH(&hits, (struct hit){
					.module = trace->functions.items[place->function].module,
					.holder = place->function,
					.address = place->address,
					.totals = &instructions[i],
				});
	}
	VEC_SORT(&hits, compare_hits);
	for (size_t at = 0; at < hits.count;) {
		const struct binary *binary;
		TRY(originals_find(files, hits.items[at].module, &binary));
		at += list_function(binary, hits.items + at, hits.count - at, out);
	}
	return NULL;
}

void listed_instructions_deinit(listed_instruction_vec *listed)
{
	VEC_EACH(instruction, listed)
		free(instruction->text);
	VEC_FREE(listed);
}
