// Decides which exits need probes, and lays them out.
//
// A traced function's call ends at whatever return finally pops its frame. So its probes spread along its jumps:
// code that continues it gets recorded exits, and a function that it tail-calls gets silent ones unless that is traced
// itself. A function that cannot be patched changes what its callers need, so spreading and laying out alternate.
#include "base/map.h"
#include "base/parallel.h"
#include "plan/decode.h"

struct target {
	const struct plan_member *member;
	uint32_t function;
};

struct solver {
	const struct plan_member *members;
	size_t count;
	VEC(struct target) targets; // of the link in hand
	bool targets_known;
	bool changed;
};

#define EACH_OPEN_MEMBER(member, solver)                                                                               \
	for (const struct plan_member *member = (solver)->members; member < (solver)->members + (solver)->count;       \
	     member++)                                                                                                 \
		if (!member->coverage)

static int compare_exports(const void *a, const void *b)
{
	return COMPARE(((const struct exported_name *)a)->name_hash, ((const struct exported_name *)b)->name_hash);
}

static void index_exports(struct plan *plan)
{
	plan->indexed = true;
	for (uint32_t i = 0; i < plan->binary->symbols.count; i++)
		if (plan->binary->symbols.items[i].exported)
			VEC_PUSH(&plan->exports,
				 (struct exported_name){hash_string(plan->binary->symbols.items[i].name), i});
	VEC_SORT(&plan->exports, compare_exports);
}

static void add_target(struct solver *solver, const struct plan_member *member, uint64_t address, bool is_resolver)
{
	AUTO_VEC index_vec functions = {0};
	uint32_t index = binary_function_at(member->plan->binary, address);
	if (is_resolver)
		plan_ifunc_candidates(member->plan, address, &functions);
	else if (index != NO_INDEX)
		VEC_PUSH(&solver->targets, (struct target){member, index});
	solver->targets_known &= is_resolver ? functions.count > 0 : index != NO_INDEX;
	VEC_EACH(function, &functions)
		VEC_PUSH(&solver->targets, (struct target){member, *function});
}

// Every definition of the name counts, so that the loader's search order need not be known.
static void add_exports(struct solver *solver, const char *name)
{
	uint64_t hash = hash_string(name);
	for (const struct plan_member *member = solver->members; member < solver->members + solver->count; member++) {
		struct plan *plan = member->plan;
		if (!plan->indexed)
			index_exports(plan);
		for (size_t i = COUNT_UP_TO(plan->exports.items, plan->exports.count, name_hash, hash);
		     i > 0 && plan->exports.items[i - 1].name_hash == hash; i--) {
			const struct symbol *symbol = &plan->binary->symbols.items[plan->exports.items[i - 1].symbol];
			add_target(solver, member, symbol->address, symbol->kind == SYMBOL_RESOLVER);
		}
	}
}

static void find_targets(struct solver *solver, const struct plan_member *member, const struct link *link)
{
	const struct import *import =
		link->kind == LINK_IMPORT ? binary_import_at(member->plan->binary, link->target) : NULL;
	solver->targets.count = 0;
	solver->targets_known = true;
	if (import && import->name)
		add_exports(solver, import->name);
	else
		add_target(solver, member, import ? import->resolver : link->target, import != NULL);
	solver->targets_known &= solver->targets.count > 0;
}

static struct function_plan *plan_of(struct target target)
{
	return &target.member->plan->functions[target.function];
}

static bool has_entry_probe(const struct function_plan *function)
{
	return function->selected && !function->fragment && !function->problem;
}

static bool can_borrow(const struct function_plan *function)
{
	return function->problem == LAYOUT_NEEDS_SPARE_BYTES && !function->code.has_hooks;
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
		function->problem = target.member->plan->untraceable;
	function->exits = (uint8_t)exits;
	function->stale = solver->changed = true;
	plan_want(target.member->plan, target.function);
}

static void fail(struct solver *solver, struct function_plan *function, const char *problem)
{
	function->problem = problem;
	function->stale = solver->changed = true;
}

static void spread_along(struct solver *solver, const struct plan_member *member, struct function_plan *function,
			 struct link *link)
{
	if (link->kind == LINK_RETURN)
		return;
	find_targets(solver, member, link);
	bool needs_probe = link->kind == LINK_IMPORT || (link->kind == LINK_TAIL && !solver->targets_known);
	VEC_EACH(target, &solver->targets) {
		const struct function_plan *other = plan_of(*target);
		if (is_tail_call(link, *target)) {
			needs_probe |= !has_entry_probe(other);
			if (!has_entry_probe(other))
				raise_exits(solver, *target, EXITS_SILENT);
			continue;
		}
		if (target->member->plan->binary->functions.items[target->function].uncharted) {
			needs_probe |= link->kind == LINK_TAIL;
			continue;
		}
		raise_exits(solver, *target, function->exits);
		// A jump that leaves nothing on the stack, and does not come back, can end the call by an estimate.
		if (other->problem && !can_borrow(other) && link->kind == LINK_TAIL &&
		    (!other->fragment || !other->code.links.count))
			needs_probe = true;
		else if (other->problem && !can_borrow(other) && other->fragment &&
			 (!function->problem || can_borrow(function)))
			fail(solver, function, "has a cold part that cannot be patched");
	}
	if (needs_probe && !link->probe) {
		link->probe = LINK_BLIND;
		function->stale |= function->exits == EXITS_RECORDED;
		solver->changed |= function->stale;
	}
}

static void spread(struct solver *solver, const struct plan_member *member)
{
	struct plan *plan = member->plan;
	solver->changed |= plan_decode(plan);
	for (uint32_t i = 0; i < plan->binary->functions.count; i++) {
		struct function_plan *function = &plan->functions[i];
		if (has_entry_probe(function))
			raise_exits(solver, (struct target){member, i}, EXITS_RECORDED);
		if (function->exits != EXITS_UNPROBED && (!function->problem || can_borrow(function)))
			VEC_EACH(link, &function->code.links)
				spread_along(solver, member, function, link);
	}
}

static const char *lay_out(struct plan *plan, uint32_t index, struct probe_request request)
{
	struct function_plan *function = &plan->functions[index];
	layout_deinit(&function->layout);
	return layout_plan(plan->binary, index, &function->code, &plan->landmarks, request, &plan->spare,
			   &function->layout);
}

static struct probe_request full_request(const struct function_plan *function)
{
	return (struct probe_request){.points = function->points,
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
	struct probe_request request = {.points = function->points,
					.cold = function->fragment,
					.loader = index == plan->loader_hook,
					.generous = function->generous && !can_borrow(function),
					.hooks = HOOKS_ALL};
	layout_deinit(&function->layout);
	bool needs_hooks = plan->binary->functions.items[index].in_blob ? function->code.has_vital_hooks
									: function->code.has_hooks;
	if (!needs_hooks && !request.loader && !request.generous) {
		const struct function *range = &plan->binary->functions.items[index];
		bitmap_fill(&plan->spare.free, range->address, range->address + range->reach, false);
		return true;
	}
	if (!lay_out(plan, index, request))
		return true;
	request.hooks = HOOKS_VITAL;
	bool placed = !lay_out(plan, index, request);
	function->points_lost = !placed && function->points;
	// Only Go has points that are vital.
	request.points = NULL;
	placed = placed || (function->points_lost && !plan->go && !lay_out(plan, index, request));
	return placed || (!function->code.has_vital_hooks && !request.loader);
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
			function->problem = lay_out(batch->plan, index, full_request(function));
			if (!function->problem)
				continue;
			batch->any_failed = true;
		}
		if (!lay_out_hooks(batch->plan, index))
			batch->unhooked = index;
	}
}

static void note_hazard(struct plan *plan, uint32_t index, const char *what)
{
	AUTO_FREE char *name = binary_function_symbol(plan->binary, &plan->binary->functions.items[index]);
	if (!plan->hazard)
		plan->hazard = must_format("%s in %s %s", name, plan->binary->name, what);
}

static void lay_out_stale(struct solver *solver, struct plan *plan)
{
	plan_complete_landmarks(plan);
	struct batch batch = {.plan = plan, .unhooked = NO_INDEX};
	for (uint32_t i = 0; i < plan->binary->functions.count; i++) {
		struct function_plan *function = &plan->functions[i];
		if (function->code.uses_thread_register)
			note_hazard(plan, i, "uses the register by which probes find their thread");
		if (function->stale && function->decoded)
			VEC_PUSH(&batch.functions, i);
	}
	parallel_for(batch.functions.count, lay_out_range, &batch);
	if (batch.unhooked != NO_INDEX)
		note_hazard(plan, batch.unhooked,
			    "starts threads, sets signal handlers, loads libraries or switches goroutines, and cannot "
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
			plan->functions[first].stale |= plan->functions[first].layout.move_count > 0;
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
	plan->spare.may_borrow = true;
	for (uint32_t i = 0; i < plan->binary->functions.count; i++) {
		struct function_plan *function = &plan->functions[i];
		if (!can_borrow(function) || (function->borrowed = !lay_out(plan, i, full_request(function))))
			continue;
		if (function->asked)
			fail(solver, function, "has an entry or exit too short for a jump, and no spare bytes near it");
		else
			ask_neighbours(solver, plan, i);
	}
	plan->spare.may_borrow = false;
}

static bool is_covered(struct target target)
{
	if (target.member->coverage)
		return bitmap_has(target.member->coverage, target.function);
	return plan_of(target)->exits != EXITS_UNPROBED && !plan_of(target)->blind;
}

static bool link_is_followed(struct solver *solver, const struct plan_member *member, const struct link *link)
{
	if (link->kind == LINK_RETURN)
		return true;
	find_targets(solver, member, link);
	VEC_EACH(target, &solver->targets)
		if (!is_covered(*target))
			return false;
	return solver->targets_known;
}

static void spread_blindness(struct solver *solver, const struct plan_member *member)
{
	for (uint32_t i = 0; i < member->plan->binary->functions.count; i++) {
		struct function_plan *function = &member->plan->functions[i];
		if (function->exits == EXITS_UNPROBED || function->blind)
			continue;
		VEC_EACH(link, &function->code.links) {
			if (function->exits == EXITS_RECORDED && link->probe)
				link->probe = link_is_followed(solver, member, link) ? LINK_FOLLOWED : LINK_BLIND;
			else if (function->exits == EXITS_SILENT && !link_is_followed(solver, member, link))
				function->blind = solver->changed = true;
		}
	}
}

static void reset_blindness(struct plan *plan)
{
	for (uint32_t i = 0; i < plan->binary->functions.count; i++) {
		struct function_plan *function = &plan->functions[i];
		function->blind = (function->problem && !function->borrowed) ||
				  (function->exits == EXITS_SILENT && function->code.has_indirect_tail);
	}
}

static void settle_layouts(struct solver *solver)
{
	do {
		solver->changed = false;
		EACH_OPEN_MEMBER(member, solver)
			spread(solver, member);
		if (!solver->changed)
			EACH_OPEN_MEMBER(member, solver)
				lay_out_stale(solver, member->plan);
	} while (solver->changed);
}

void plan_solve(const struct plan_member *members, size_t count)
{
	struct solver solver = {.members = members, .count = count};
	do {
		EACH_OPEN_MEMBER(member, &solver)
			end_loans(member->plan);
		settle_layouts(&solver);
		EACH_OPEN_MEMBER(member, &solver)
			make_loans(&solver, member->plan);
	} while (solver.changed);
	EACH_OPEN_MEMBER(member, &solver)
		reset_blindness(member->plan);
	do {
		solver.changed = false;
		EACH_OPEN_MEMBER(member, &solver)
			spread_blindness(&solver, member);
	} while (solver.changed);
	VEC_FREE(&solver.targets);
}
