#include "probes/hot_exits.h"

#include "probes/decode.h"
#include "probes/store.h"
#include "probes/targets.h"

void plan_demote(struct plan *plan, uint32_t index, enum probe_mode mode)
{
	plan->functions[index].mode = mode & 3;
	VEC_PUSH(&plan->revised, index);
}

static void drop_silent_exits(struct target target)
{
	const struct function_plan *function = plan_of(target);
	if (!target.member->coverage && function->exits == EXITS_SILENT && function->mode == PROBE_TIMES)
		plan_demote(target.member->plan, target.function, PROBE_OFF);
}

// They are the short, hot routines that nearly everything calls, such as memcpy.
static void drop_exits_of_ifuncs(const struct plan_member *member)
{
	struct plan *plan = member->plan;
	AUTO_VEC index_vec implementations = {0};
	plan->ifuncs_are_bare = true;
	VEC_EACH(symbol, &plan->binary->symbols) {
		uint32_t resolver =
			symbol->kind == SYMBOL_RESOLVER ? binary_function_at(plan->binary, symbol->address) : NO_INDEX;
		if (resolver != NO_INDEX && plan->functions[resolver].code)
			plan_ifunc_candidates(plan, symbol->address, &implementations);
	}
	VEC_EACH(function, &implementations)
		drop_silent_exits((struct target){member, *function});
}

// A cold part's exits end the calls of whatever leads to it.
static void drop_exits_of_cold_parts(struct linker *linker, const struct plan_member *member)
{
	struct plan *plan = member->plan;
	AUTO_FREE bool *needed = NEW_ARRAY(bool, plan->binary->functions.count);
	AUTO_VEC index_vec pending = {0};
	for (uint32_t i = 0; i < plan->binary->functions.count; i++) {
		const struct function_plan *function = &plan->functions[i];
		if (function->has_links && !function->fragment && function->exits >= EXITS_SILENT &&
		    function->mode == PROBE_TIMES)
			VEC_PUSH(&pending, i);
	}
	while (pending.count) {
		link_vec links = plan_links(plan, VEC_POP(&pending));
		VEC_EACH(link, &links) {
			if (link->kind == LINK_RETURN || link->kind == LINK_IMPORT)
				continue;
			linker_follow(linker, member, link);
			VEC_EACH(target, &linker->targets) {
				if (plan_of(*target)->fragment && !needed[target->function])
					VEC_PUSH(&pending, target->function);
				needed[target->function] = true;
			}
		}
	}
	for (uint32_t i = 0; i < plan->binary->functions.count; i++)
		if (plan->functions[i].fragment && plan->functions[i].exits >= EXITS_SILENT &&
		    plan->functions[i].mode == PROBE_TIMES && !needed[i])
			plan_demote(plan, i, PROBE_OFF);
}

void plan_drop_hot_exits(const struct plan_member *members, size_t count)
{
	struct linker linker = {members, count};
	bool any_unpatched = false;
	EACH_OPEN_MEMBER(member, &linker) {
		if (member->plan->revised.count)
			drop_exits_of_cold_parts(&linker, member);
		for (size_t i = 0; i < member->plan->revised.count; i++) {
			uint32_t index = member->plan->revised.items[i];
			bool unpatched = member->plan->functions[index].mode == PROBE_OFF;
			link_vec links = unpatched ? plan_links(member->plan, index) : (link_vec){0};
			any_unpatched |= unpatched;
			VEC_EACH(link, &links) {
				if (link->kind == LINK_RETURN)
					continue;
				linker_follow(&linker, member, link);
				VEC_EACH(target, &linker.targets)
					drop_silent_exits(*target);
			}
		}
	}
	EACH_OPEN_MEMBER(member, &linker)
		if (any_unpatched && !member->plan->ifuncs_are_bare)
			drop_exits_of_ifuncs(member);
	VEC_FREE(&linker.targets);
}
