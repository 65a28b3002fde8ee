#include "features/inlined/points.h"

#include "base/demangle.h"
#include "base/units.h"
#include "code/source.h"
#include "code/spots.h"
#include "features/go/settings.h"
#include "features/inlined/plan.h"
#include "features/inlined/regions.h"
#include "probes/decode.h"
#include "probes/requests.h"
#include "probes/store.h"

enum {
	// So many stack pointers lie between a call's and its callee's.
	DEEPEST_COPY = MACHINE_CALL_FRAME_SIZE - 2,
	MOST_SITES = 1 << POINT_ARGUMENT_BITS,
	HOLDERS_NAMED = 3,
};

struct inlined_settings {
	name_vec patterns; // the texts of those that have matched only inlined functions
};

struct search {
	struct plan *plan;
	struct selection *selection;
	struct sources *sources;
	struct spots spots;
	pattern_vec patterns;
	struct map verdict_by_symbol;
	const char *obstacle; // why no copy is to be timed, or NULL

	index_vec holders;
	uint64_t copies, timed_copies;
};

// One copy in the function in hand.
struct copy {
	struct source_frame frame;
	uint32_t depth; // in other copies that are wanted
	bool *is_in;    // for each instruction
};

typedef VEC(struct copy) copy_vec;

static bool is_wanted(struct search *search, const char *symbol)
{
	uint32_t verdict = map_get(&search->verdict_by_symbol, (uintptr_t)symbol);
	if (verdict != NO_INDEX)
		return verdict;
	AUTO_FREE char *plain = demangle_name(symbol);
	verdict = patterns_visit(&search->patterns, PASS_MATCH, symbol, plain) &&
		  !patterns_visit(&search->selection->never, PASS_MATCH, symbol, plain);
	map_put(&search->verdict_by_symbol, (uintptr_t)symbol, verdict);
	return verdict;
}

static struct copy *obtain_copy(copy_vec *copies, const struct source_frame *frame, uint32_t depth, uint32_t count)
{
	VEC_EACH(copy, copies)
		if (copy->frame.copy == frame->copy)
			return copy;
	VEC_PUSH(copies, (struct copy){.frame = *frame, .depth = depth, .is_in = NEW_ARRAY(bool, count)});
	return &VEC_LAST(copies);
}

static void list_copies(struct search *search, uint64_t address, const struct code *code, copy_vec *copies)
{
	AUTO_VEC source_frame_vec frames = {0};
	for (uint32_t i = 0; i < code->instruction_count; i++) {
		sources_find_frames(search->sources, address + code->instructions[i].offset, &frames);
		uint32_t depth = 0;
		while (frames.count) {
			struct source_frame frame = VEC_POP(&frames);
			if (frame.symbol && is_wanted(search, frame.symbol))
				obtain_copy(copies, &frame, depth++, code->instruction_count)->is_in[i] = true;
		}
	}
}

static uint32_t obtain_function(struct plan *plan, uint32_t holder, const struct source_frame *frame)
{
	if (!inlined_plan(plan))
		plan->features[FEATURE_INLINED] = NEW(struct inlined_plan);
	struct inlined_plan *own = inlined_plan(plan);
	AUTO_FREE char *signature = demangle_signature(frame->symbol);
	VEC_EACH(known, &own->functions) {
		AUTO_FREE char *other = known->line == frame->first_line ? demangle_signature(known->symbol) : NULL;
		if (other && !strcmp(signature, other))
			return (uint32_t)(known - own->functions.items);
	}
	VEC_PUSH(&own->functions, (struct inlined_function){
					  .symbol = must_strdup(frame->symbol),
					  .file = frame->first_file ? must_strdup(frame->first_file) : NULL,
					  .line = frame->first_line,
					  .holder = holder,
				  });
	return (uint32_t)own->functions.count - 1;
}

// A point that has yet to be added.
struct border {
	uint32_t id, offset, depth;
	bool is_after;
	uint8_t base; // the register that the frame is found by
	struct inlined_site site;
};

typedef VEC(struct border) border_vec;

// Returns false if nothing says where the frame is at that address.
static bool find_frame(struct search *search, uint64_t address, struct border *border)
{
	const struct spot *spot = spots_find(&search->spots, search->plan->binary, address);
	bool has_rule = spot->step == STEP_BY_RULES && spot->row.cfa.kind == CFI_IN_REGISTER;
	int64_t size = has_rule ? spot->row.cfa_offset : spot->frame_size;
	border->base = has_rule ? (uint8_t)spot->row.cfa.source_register : MACHINE_DWARF_SP;
	border->site.distance = (int32_t)(size - MACHINE_CALL_FRAME_SIZE - 1 - border->depth);
	return (has_rule || spot->step == STEP_BY_SIZE) &&
	       (border->base == MACHINE_DWARF_SP || border->base == MACHINE_DWARF_FP);
}

// No probe fits at a call, so the instruction before it must do. Returns NO_INDEX if there are other ways to it.
static uint32_t avoid_call(const struct flow_graph *graph, uint32_t index)
{
	uint8_t kind = graph->instructions[index].kind;
	if (kind != KIND_CALL && kind != KIND_CALL_INDIRECT)
		return index;
	const index_vec *before = &graph->predecessors[index];
	bool has_one_way = before->count == 1 && before->items[0] + 1 == index;
	return has_one_way && graph->instructions[index - 1].kind <= KIND_PADDING ? index - 1 : NO_INDEX;
}

// Returns false, and adds none, if the copy cannot be timed.
static bool add_borders(struct search *search, uint32_t holder, const struct flow_graph *graph, const struct copy *copy,
			border_vec *borders)
{
	uint64_t address = search->plan->binary->functions.items[holder].address;
	uint32_t stated = instruction_find(graph->instructions, graph->count, copy->frame.entry - address);
	struct region region;
	bool is_possible = region_find(&region, graph, copy->is_in, stated) && copy->depth <= DEEPEST_COPY;
	AUTO_VEC index_vec exits = region.exits;
	size_t before = borders->count;
	for (size_t i = 0; is_possible && i <= exits.count; i++) {
		uint32_t wanted = i ? exits.items[i - 1] : region.entry, index = avoid_call(graph, wanted);
		is_possible = index != NO_INDEX && (!i || index == wanted || index != region.entry);
		if (!is_possible)
			break;
		const struct instruction *at = &graph->instructions[index];
		struct border border = {
			.id = i ? POINT_COPY_ENDS : POINT_COPY_BEGINS,
			.offset = at->offset,
			.depth = copy->depth,
			.is_after = !i && region.begins_after,
			.site = {.function = obtain_function(search->plan, holder, &copy->frame)},
		};
		is_possible =
			find_frame(search, address + (border.is_after ? instruction_end(at) : at->offset), &border);
		VEC_PUSH(borders, border);
	}
	is_possible = is_possible && inlined_plan(search->plan)->sites.count + borders->count <= MOST_SITES;
	borders->count = is_possible ? borders->count : before;
	return is_possible;
}

// At one instruction, calls end before others begin, and inner ones lie within outer ones.
static int compare_borders(const void *left, const void *right)
{
	const struct border *a = left, *b = right;
	if (a->id != b->id)
		return COMPARE(b->id, a->id);
	if (a->depth != b->depth)
		return a->id == POINT_COPY_ENDS ? COMPARE(b->depth, a->depth) : COMPARE(a->depth, b->depth);
	return COMPARE(a->offset, b->offset);
}

static void add_point(struct plan *plan, uint32_t holder, const struct border *border)
{
	struct inlined_plan *own = inlined_plan(plan);
	struct point point = point_of(border->id, border->is_after ? POINT_AFTER_OFFSET : POINT_AT_OFFSET);
	point.word = POINT_WORD(border->id, own->sites.count);
	point.offset = border->offset;
	point_capture(&point, capture_number(CAPTURE_ADDRESS, plan->binary->functions.items[holder].address));
	if (border->base != MACHINE_DWARF_SP) {
		point_capture(&point, capture_register(border->base));
		point_capture(&point, capture_register(MACHINE_DWARF_SP));
	}
	VEC_PUSH(&own->sites, border->site);
	plan_add_point(plan, holder, point, false);
}

static void search_function(struct search *search, uint32_t index)
{
	struct plan *plan = search->plan;
	const struct function *function = &plan->binary->functions.items[index];
	plan_want(plan, index);
	plan_decode(plan);
	struct code code = plan_code(plan, index);
	AUTO_VEC copy_vec copies = {0};
	list_copies(search, function->address, &code, &copies);
	AUTO(flow_graph_deinit) struct flow_graph graph;
	flow_graph_init(&graph, plan, index, &code);
	AUTO_VEC border_vec borders = {0};
	bool may_time = !search->obstacle && !function->fragment && !function->in_blob && !code.problem;
	VEC_EACH(copy, &copies) {
		search->timed_copies += may_time && add_borders(search, index, &graph, copy, &borders);
		free(copy->is_in);
	}
	search->copies += copies.count;
	if (copies.count)
		VEC_PUSH(&search->holders, index);
	VEC_SORT(&borders, compare_borders);
	VEC_EACH(border, &borders)
		add_point(plan, index, border);
}

static void search_module(struct search *search)
{
	const struct binary *binary = search->plan->binary;
	AUTO_VEC name_vec symbols = {0};
	for (uint32_t i = 0; i < binary->functions.count; i++) {
		sources_list_inlined(search->sources, binary->functions.items[i].address, &symbols);
		bool has_any = false;
		VEC_EACH(symbol, &symbols)
			has_any |= is_wanted(search, *symbol);
		if (has_any)
			search_function(search, i);
		plan_report_progress(search->plan, "looking for inlined functions in", i + 1, binary->functions.count);
	}
}

// As in "parse, emit and 2 other functions". The caller frees it.
static char *list_holders(const struct search *search)
{
	const struct binary *binary = search->plan->binary;
	char *text = must_strdup("");
	for (size_t i = 0; i < MIN(search->holders.count, HOLDERS_NAMED + 1); i++) {
		AUTO_FREE char *symbol =
			binary_function_symbol(binary, &binary->functions.items[search->holders.items[i]]);
		AUTO_FREE char *name = demangle_name(symbol);
		AUTO_FREE char *before = text;
		bool is_last = i && (i == HOLDERS_NAMED || i + 1 == search->holders.count);
		text = must_format("%s%s%s", before,
				   is_last ? " and "
				   : i     ? ", "
					   : "",
				   i < HOLDERS_NAMED ? name
						     : label_things(search->holders.count - i, "other function").text);
	}
	return text;
}

static char *describe_outcome(const struct search *search)
{
	if (search->obstacle)
		return must_format("its copies are not traced with %s, but samples give its CPU time",
				   search->obstacle);
	if (!search->timed_copies)
		return must_strdup(
			"its instructions are too mixed with theirs to be timed, but --sample HZ gives its CPU time");
	if (search->timed_copies == search->copies)
		return must_strdup("its calls and times are estimates");
	return must_format(
		"only %s of its %s copies can be timed, so its calls and times are estimates that may be too low",
		label_count(search->timed_copies).text, label_count(search->copies).text);
}

static const char *find_obstacle(const struct selection *selection)
{
	if (selection->purpose != PLAN_TO_TIME)
		return selection->purpose == PLAN_TO_COUNT ? "--count" : "a budget";
	if (goroutine_choice_is_made(&go_settings(selection)->choice))
		return "--goroutine or --label";
	return selection->roots.count ? "--under" : NULL;
}

// A library that is yet to come will have such a function.
static bool is_imported(const struct binary *binary, const char *text)
{
	VEC_EACH(import, &binary->imports) {
		AUTO_FREE char *plain = import->name ? demangle_name(import->name) : NULL;
		if (plain && (!strcmp(plain, text) || !strcmp(import->name, text)))
			return true;
	}
	return false;
}

static bool is_only_inlined(const struct inlined_settings *settings, const struct pattern *pattern)
{
	VEC_EACH(text, &settings->patterns)
		if (*text == pattern->text)
			return true;
	return false;
}

static void report(struct search *search)
{
	struct inlined_settings *settings = search->selection->features[FEATURE_INLINED];
	AUTO_FREE char *subject = must_strdup("");
	VEC_EACH(asked, &search->selection->only) {
		VEC_EACH(pattern, &search->patterns) {
			if (pattern->text != asked->text || !pattern->matched)
				continue;
			asked->matched = true;
			VEC_PUSH(&settings->patterns, pattern->text);
			AUTO_FREE char *before = subject;
			subject = must_format("%s%s-F '%s'", before, *before ? " or " : "", pattern->text);
		}
	}
	AUTO_FREE char *holders = list_holders(search);
	AUTO_FREE char *outcome = describe_outcome(search);
	plan_notice(search->plan, must_format("what %s names is inlined in %s; %s", subject, holders, outcome));
}

// Only a pattern that no function of its own has matched is looked for, since that reads all the debug information.
static void select_copies(struct plan *plan, struct selection *selection)
{
	if (plan->untraceable || !selection_is_usual_module(selection, plan->binary))
		return;
	struct search search = {.plan = plan, .selection = selection, .obstacle = find_obstacle(selection)};
	VEC_EACH(pattern, &selection->only) {
		bool is_open = !pattern->matched || is_only_inlined(selection->features[FEATURE_INLINED], pattern);
		if (is_open && !is_imported(plan->binary, pattern->text))
			patterns_add(&search.patterns, pattern->text);
	}
	// A name such as operator[] is no glob.
	VEC_EACH(pattern, &search.patterns)
		pattern->exact = !strpbrk(pattern->text, "*?") || strstr(pattern->text, "(*");
	if (!search.patterns.count)
		return;
	search.sources = sources_create(plan->binary);
	if (plan->binary->language || sources_units(search.sources)->ranges.count)
		search_module(&search);
	if (search.copies)
		report(&search);
	sources_destroy(search.sources);
	spots_deinit(&search.spots);
	patterns_deinit(&search.patterns);
	map_deinit(&search.verdict_by_symbol);
	VEC_FREE(&search.holders);
}

static void deinit_settings(void *state)
{
	struct inlined_settings *settings = state;
	VEC_FREE(&settings->patterns);
}

static void destroy_state(void *state)
{
	struct inlined_plan *own = state;
	VEC_EACH(function, &own->functions) {
		free(function->symbol);
		free(function->file);
	}
	VEC_FREE(&own->functions);
	VEC_FREE(&own->sites);
	free(own);
}

const struct probe_hooks inlined_probe_hooks = {
	.settings_size = sizeof(struct inlined_settings),
	.deinit_settings = deinit_settings,
	.destroy_state = destroy_state,
	.select = select_copies,
};
