// Decides which exits need probes, and lays them out.
//
// A traced function's call ends at whatever return finally pops its frame. So its probes spread along its jumps:
// code that continues it gets recorded exits, and a function that it tail-calls gets silent ones unless that is traced
// itself. A function that cannot be patched changes what its callers need, so spreading and laying out alternate.
#include "probes/solve.h"

#include "probes/decode.h"
#include "probes/hooks.h"
#include "probes/store.h"
#include "probes/targets.h"

struct solver {
	struct linker linker;
	bool changed;
};

static bool has_entry_probe(const struct function_plan *function)
{
	return function->selected && !function->fragment && !function->problem;
}

static bool can_borrow(const struct function_plan *function)
{
	return function->problem == REASON_NEEDS_SPARE_BYTES && !function->has_hooks;
}

// A call of the target starts here, as opposed to the jumping function going on.
static bool is_tail_call(const struct link *link, struct target target)
{
	bool at_start = target.member->plan->binary->functions.items[target.function].address == link->target;
	return link->kind == LINK_IMPORT || (link->kind == LINK_TAIL && at_start && !plan_of(target)->fragment);
}

static void raise_exits(struct solver *solver, struct target target, enum exit_mode exits)
{
	struct function_plan *function = plan_of(target);
	if (target.member->coverage || function->exits >= exits)
		return;
	if (!function->problem)
		plan_set_problem(target.member->plan, target.function, target.member->plan->untraceable);
	function->exits = exits & 3;
	target.member->plan->settled = false;
	function->stale = solver->changed = true;
	plan_want(target.member->plan, target.function);
}

static void fail(struct solver *solver, struct plan *plan, struct function_plan *function, const char *problem)
{
	plan_set_problem(plan, (uint32_t)(function - plan->functions), problem);
	plan->settled = false;
	function->stale = solver->changed = true;
}

static void tell_of_jump(struct solver *solver, const struct plan *plan, const struct function_plan *function,
			 struct target target)
{
	uint32_t from = (uint32_t)(function - plan->functions);
	FEATURES_WITH(i, probes, follow_jump)
		solver->changed |= FEATURES[i]->probes->follow_jump(plan, from, target.member->plan, target.function);
}

static void tell_of_shared_exits(struct solver *solver, struct target target)
{
	FEATURES_WITH(i, probes, share_exits)
		solver->changed |= FEATURES[i]->probes->share_exits(target.member->plan, target.function);
}

static void spread_along(struct solver *solver, const struct plan_member *member, struct function_plan *function,
			 struct link *link)
{
	if (link->kind == LINK_RETURN || (member->plan->settled && link->kind != LINK_IMPORT))
		return;
	linker_follow(&solver->linker, member, link);
	bool needs_probe = link->kind == LINK_IMPORT || (link->kind == LINK_TAIL && !solver->linker.known);
	VEC_EACH(target, &solver->linker.targets) {
		struct function_plan *other = plan_of(*target);
		struct plan *other_plan = target->member->plan;
		bool is_open =
			!target->member->coverage && !other_plan->binary->functions.items[target->function].uncharted;
		if (function->has_points && is_open)
			tell_of_jump(solver, member->plan, function, *target);
		if (is_tail_call(link, *target)) {
			needs_probe |=
				!has_entry_probe(other) || other->filtered || member->plan->purpose == PLAN_TO_DEMOTE;
			if (!has_entry_probe(other))
				raise_exits(solver, *target, EXITS_SILENT);
			continue;
		}
		if (target->member->plan->binary->functions.items[target->function].uncharted) {
			needs_probe |= link->kind == LINK_TAIL;
			continue;
		}
		raise_exits(solver, *target, function->exits);
		other->shares_exits |= !function->fragment;
		if (other->shares_exits && other->has_points && is_open)
			tell_of_shared_exits(solver, *target);
		// A jump that leaves nothing on the stack, and does not come back, can end the call by an estimate.
		if (other->problem && !can_borrow(other) && link->kind == LINK_TAIL &&
		    (!other->fragment || !other->has_links))
			needs_probe = true;
		else if (other->problem && !can_borrow(other) && other->fragment &&
			 (!function->problem || can_borrow(function)))
			fail(solver, member->plan, function, "has a cold part that cannot be patched");
	}
	if (needs_probe && !link->probe) {
		link->probe = LINK_BLIND;
		function->stale |= function->exits == EXITS_RECORDED;
		solver->changed |= function->stale;
		member->plan->settled &= !function->stale;
	}
}

static void spread(struct solver *solver, const struct plan_member *member)
{
	struct plan *plan = member->plan;
	solver->changed |= plan_decode(plan);
	enum exit_mode exits = plan->purpose == PLAN_TO_COUNT ? EXITS_IGNORED : EXITS_RECORDED;
	for (uint32_t i = 0; i < plan->binary->functions.count; i++) {
		struct function_plan *function = &plan->functions[i];
		if (function->exits < exits && has_entry_probe(function))
			raise_exits(solver, (struct target){member, i}, exits);
		if (!function->has_links || function->exits < EXITS_SILENT ||
		    (function->problem && !can_borrow(function)))
			continue;
		link_vec links = plan_links(plan, i);
		VEC_EACH(link, &links)
			spread_along(solver, member, function, link);
	}
}

static const char *lay_out(struct plan *plan, uint32_t index, struct probe_request request)
{
	struct code code = plan_code(plan, index);
	struct layout layout;
	const char *problem = layout_plan(plan_workspace(plan), plan->binary, index, &code, &plan->landmarks, request,
					  &plan->spare, &layout);
	plan_store_layout(plan, index, &layout);
	return problem;
}

static struct probe_request full_request(const struct plan *plan, uint32_t index)
{
	enum {
		// Any more would not fit in a stub area.
		MOST_QUICK_COUNTS = 4 << 20
	};
	const struct function_plan *function = &plan->functions[index];
	return (struct probe_request){.points = plan_points(plan, index),
				      .quick_count = plan->purpose == PLAN_TO_COUNT &&
						     plan->decoding.count <= MOST_QUICK_COUNTS,
				      .entry = function->selected && !function->fragment,
				      .cold = function->fragment,
				      .generous = function->generous,
				      .exits = function->exits,
				      .hooks = HOOKS_ALL};
}

// Returns whether the vital hooks are in place.
static bool lay_out_hooks(struct plan *plan, uint32_t index)
{
	struct function_plan *function = &plan->functions[index];
	struct probe_request request = {.points = plan_points(plan, index),
					.cold = function->fragment || plan->binary->functions.items[index].uncharted,
					.loader = index == plan->loader_hook,
					.generous = function->generous && !can_borrow(function),
					.hooks = HOOKS_ALL};
	function->layout = 0;
	bool needs_hooks =
		plan->binary->functions.items[index].in_blob ? function->has_vital_hooks : function->has_hooks;
	if (!needs_hooks && !request.loader && !request.generous) {
		const struct function *range = &plan->binary->functions.items[index];
		bitmap_fill(&plan->spare.free, range->address, range->address + range->reach, false);
		return true;
	}
	if (!lay_out(plan, index, request))
		return true;
	// Hooks keep the program safe and followed, so they come before points.
	struct probe_request without_points = request;
	without_points.points = NULL;
	function->points_lost =
		function->has_points && !plan->has_vital_points && !lay_out(plan, index, without_points);
	if (function->points_lost)
		return true;
	request.hooks = HOOKS_VITAL;
	bool placed = !lay_out(plan, index, request);
	function->points_lost = !placed && function->has_points;
	request.points = NULL;
	placed = placed || (function->points_lost && !plan->has_vital_points && !lay_out(plan, index, request));
	return placed || (!function->has_vital_hooks && !request.loader);
}

struct batch {
	struct plan *plan;
	index_vec functions;
	atomic_bool any_failed;
	_Atomic uint32_t unhooked;
};

static void lay_out_range(void *context, size_t begin, size_t end)
{
	struct batch *batch = context;
	for (size_t i = begin; i < end; i++) {
		uint32_t index = batch->functions.items[i];
		struct function_plan *function = &batch->plan->functions[index];
		function->stale = false;
		if (function->exits != EXITS_UNPROBED && !function->problem) {
			plan_set_problem(batch->plan, index,
					 lay_out(batch->plan, index, full_request(batch->plan, index)));
			if (!function->problem)
				continue;
			batch->any_failed = true;
		}
		if (!lay_out_hooks(batch->plan, index))
			batch->unhooked = index;
	}
	plan_report_progress(batch->plan, "planning", begin, batch->functions.count);
}

static void lay_out_stale(struct solver *solver, struct plan *plan)
{
	plan_complete_landmarks(plan);
	struct batch batch = {.plan = plan, .unhooked = NO_INDEX};
	for (uint32_t i = 0; i < plan->binary->functions.count; i++)
		if (plan->functions[i].stale && plan->functions[i].code)
			VEC_PUSH(&batch.functions, i);
	// One that fails is laid out up to three times more.
	arena_prepare(&plan->store.kept, 4 * batch.functions.count);
	parallel_for(batch.functions.count, PLAN_BATCH, lay_out_range, &batch);
	plan_report_progress(plan, "planning", 1, 1);
	if (batch.unhooked != NO_INDEX)
		plan_note_hazard(plan, batch.unhooked,
				 "starts threads, sets signal handlers, loads libraries or switches stacks, and cannot "
				 "be hooked");
	solver->changed |= batch.any_failed;
	VEC_FREE(&batch.functions);
}

// A loan is only good while the lender's layout stays, so loans are made last and ended first.
static void end_loans(struct plan *plan)
{
	for (uint32_t i = 0; i < plan->binary->functions.count; i++) {
		if (!plan->functions[i].borrowed)
			continue;
		plan->functions[i].borrowed = false;
		lay_out_hooks(plan, i);
		// Laying the lenders out again gives them their bytes back.
		uint32_t first, end;
		for (plan_neighbours(plan, i, &first, &end); first < end; first++)
			plan->functions[first].stale |= plan->functions[first].layout != 0;
	}
}

static void ask_neighbours(struct solver *solver, struct plan *plan, uint32_t index)
{
	uint32_t first, end;
	plan_neighbours(plan, index, &first, &end);
	plan->functions[index].asked = true;
	for (uint32_t i = first; i < end; i++) {
		plan_want(plan, i);
		plan->functions[i].generous =
			!plan->binary->functions.items[i].uncharted && !plan->binary->functions.items[i].in_blob;
		plan->functions[i].stale = solver->changed = true;
	}
}

static void make_loans(struct solver *solver, struct plan *plan)
{
	plan_unpack_bitmaps(plan);
	plan->spare.may_borrow = true;
	for (uint32_t i = 0; i < plan->binary->functions.count; i++) {
		struct function_plan *function = &plan->functions[i];
		if (!can_borrow(function))
			continue;
		uint32_t first, end;
		for (plan_neighbours(plan, i, &first, &end); first < end; first++)
			plan->functions[first].near_loan = true;
		if ((function->borrowed = !lay_out(plan, i, full_request(plan, i))))
			continue;
		if (function->asked)
			fail(solver, plan, function,
			     "has an entry or exit too short for a jump, and no spare bytes near it");
		else
			ask_neighbours(solver, plan, i);
	}
	plan->spare.may_borrow = false;
}

static bool is_covered(struct target target)
{
	if (target.member->coverage)
		return bitmap_has(target.member->coverage, target.function);
	return plan_of(target)->exits >= EXITS_SILENT && !plan_of(target)->blind;
}

static bool link_is_followed(struct solver *solver, const struct plan_member *member, const struct link *link)
{
	if (link->kind == LINK_RETURN)
		return true;
	linker_follow(&solver->linker, member, link);
	VEC_EACH(target, &solver->linker.targets)
		if (!is_covered(*target))
			return false;
	return solver->linker.known;
}

static void spread_blindness(struct solver *solver, const struct plan_member *member)
{
	for (uint32_t i = 0; i < member->plan->binary->functions.count; i++) {
		struct function_plan *function = &member->plan->functions[i];
		link_vec links = function->exits == EXITS_SILENT && !function->blind ? plan_links(member->plan, i)
										     : (link_vec){0};
		VEC_EACH(link, &links)
			if (!link_is_followed(solver, member, link))
				function->blind = solver->changed = true;
	}
}

static void choose_tail_probes(struct solver *solver, const struct plan_member *member)
{
	struct plan *plan = member->plan;
	for (uint32_t i = 0; i < plan->binary->functions.count; i++) {
		const struct function_plan *function = &plan->functions[i];
		if (!function->has_links || function->exits != EXITS_RECORDED || function->blind)
			continue;
		link_vec links = plan_links(plan, i);
		VEC_EACH(link, &links) {
			if (link->probe)
				link->probe = link_is_followed(solver, member, link) ? LINK_FOLLOWED : LINK_BLIND;
		}
	}
}

static void reset_blindness(struct plan *plan)
{
	for (uint32_t i = 0; i < plan->binary->functions.count; i++) {
		struct function_plan *function = &plan->functions[i];
		function->blind = (function->problem && !function->borrowed) ||
				  (function->exits == EXITS_SILENT && function->has_indirect_tail);
	}
}

// Works out which tail calls lead to an exit that is seen.
static void review_exits(const struct plan_member *members, size_t count)
{
	struct solver solver = {{members, count}};
	EACH_OPEN_MEMBER(member, &solver.linker)
		reset_blindness(member->plan);
	do {
		solver.changed = false;
		EACH_OPEN_MEMBER(member, &solver.linker)
			spread_blindness(&solver, member);
	} while (solver.changed);
	EACH_OPEN_MEMBER(member, &solver.linker)
		choose_tail_probes(&solver, member);
	VEC_FREE(&solver.linker.targets);
}

static void settle_layouts(struct solver *solver)
{
	do {
		solver->changed = false;
		EACH_OPEN_MEMBER(member, &solver->linker)
			spread(solver, member);
		if (solver->changed)
			continue;
		EACH_OPEN_MEMBER(member, &solver->linker) {
			if (member->plan->settled)
				continue;
			plan_unpack_bitmaps(member->plan);
			end_loans(member->plan);
			lay_out_stale(solver, member->plan);
		}
	} while (solver->changed);
}

static void finish(struct plan *plan)
{
	plan->stub_size = plan->run_count = 0;
	for (uint32_t i = 0; i < plan->binary->functions.count; i++) {
		plan->stub_size += plan_layout_sizes(plan, i).stub_size;
		plan->run_count += plan_layout_sizes(plan, i).run_count;
	}
	if (stub_area_measure(PROBES_FENCED | PROBES_GATED, plan->stub_size, plan->run_count).end >
		    MAX_STUB_AREA_SIZE &&
	    !plan->hazard)
		plan->hazard = must_format("%s needs more than 1 GiB of probes, which is weft's limit; choose fewer "
					   "functions with -F or -N",
					   plan->binary->name);
	plan->settled = true;
	plan->revision++;
}

void plan_solve(const struct plan_member *members, size_t count)
{
	struct solver solver = {{members, count}};
	do {
		settle_layouts(&solver);
		EACH_OPEN_MEMBER(member, &solver.linker)
			if (!member->plan->settled)
				make_loans(&solver, member->plan);
	} while (solver.changed);
	VEC_FREE(&solver.linker.targets);
	review_exits(members, count);
	EACH_OPEN_MEMBER(member, &solver.linker) {
		if (!member->plan->settled)
			finish(member->plan);
		plan_trim(member->plan);
	}
}

bool plan_traces(const struct plan *plan, uint32_t index)
{
	const struct function_plan *function = &plan->functions[index];
	return function->selected && !function->fragment && (!function->problem || function->borrowed);
}

void plan_coverage(const struct plan *plan, struct bitmap *coverage)
{
	bitmap_init(coverage, 0, plan->binary->functions.count);
	for (uint32_t i = 0; i < plan->binary->functions.count; i++)
		if (plan->functions[i].exits >= EXITS_SILENT && !plan->functions[i].blind)
			bitmap_add(coverage, i);
}
