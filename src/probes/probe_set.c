#include "probes/probe_set.h"

#include "probes/decode.h"
#include "probes/store.h"
#include "probes/targets.h"

enum {
	// A function's later links share this bit.
	LAST_LINK_BIT = 30
};

static uint32_t link_bit(size_t index)
{
	return 1U << MIN(index, LAST_LINK_BIT);
}

static uint32_t blind_links_of(const struct probe_set *set, uint32_t function)
{
	uint32_t bits = map_get(&set->blind_links, function);
	return bits == NO_INDEX ? 0 : bits;
}

void probe_set_deinit(struct probe_set *set)
{
	free(set->modes);
	bitmap_deinit(&set->coverage);
	map_deinit(&set->blind_links);
	*set = (struct probe_set){0};
}

static uint8_t *copy_modes(const uint8_t *modes, const struct plan *plan)
{
	size_t count = plan->binary->functions.count;
	uint8_t *copy = NEW_ARRAY(uint8_t, count + 1);
	if (modes)
		memcpy(copy, modes, count);
	return copy;
}

struct probe_set probe_set_copy(const struct probe_set *set, const struct plan *plan)
{
	if (!set->modes)
		return (struct probe_set){0};
	struct probe_set copy = {.modes = copy_modes(set->modes, plan), .coverage = bitmap_copy(&set->coverage)};
	for (size_t i = 0; i < set->blind_links.capacity; i++) {
		const struct map_slot *slot = &set->blind_links.slots[i];
		if (slot->value_plus_one)
			map_put(&copy.blind_links, slot->key, slot->value_plus_one - 1);
	}
	return copy;
}

bool probe_sets_agree(const struct probe_set *a, const struct probe_set *b, uint32_t function)
{
	if (probe_set_mode(a, function) != probe_set_mode(b, function))
		return false;
	return blind_links_of(a, function) == blind_links_of(b, function);
}

bool probe_set_links(const struct probe_set *set, const struct plan *plan, uint32_t function, link_vec *links)
{
	uint32_t bits = blind_links_of(set, function);
	if (!bits)
		return false;
	link_vec planned = plan_links(plan, function);
	for (size_t i = 0; i < planned.count; i++) {
		VEC_PUSH(links, planned.items[i]);
		if (planned.items[i].probe == LINK_FOLLOWED && (bits & link_bit(i)))
			VEC_LAST(links).probe = LINK_BLIND;
	}
	return true;
}

struct derivation {
	struct linker linker;
	struct probe_set *sets; // in the order of the linker's members
	VEC(struct target) newly_off;
};

static struct probe_set *set_of(const struct derivation *derivation, const struct plan_member *member)
{
	return &derivation->sets[member - derivation->linker.members];
}

static uint8_t *mode_of(const struct derivation *derivation, struct target target)
{
	return &set_of(derivation, target.member)->modes[target.function];
}

static uint32_t count_functions(const struct plan_member *member)
{
	return (uint32_t)member->plan->binary->functions.count;
}

static void turn_off(struct derivation *derivation, struct target target)
{
	*mode_of(derivation, target) = PROBE_OFF;
	VEC_PUSH(&derivation->newly_off, target);
}

static void drop_silent_exits(struct derivation *derivation, struct target target)
{
	if (plan_of(target)->exits == EXITS_SILENT && *mode_of(derivation, target) == PROBE_TIMES)
		turn_off(derivation, target);
}

// They are the short, hot routines that nearly everything calls, such as memcpy.
static void drop_exits_of_ifuncs(struct derivation *derivation, const struct plan_member *member)
{
	struct plan *plan = member->plan;
	AUTO_VEC index_vec implementations = {0};
	VEC_EACH(symbol, &plan->binary->symbols) {
		if (symbol->kind != SYMBOL_RESOLVER)
			continue;
		uint32_t resolver = binary_function_at(plan->binary, symbol->address);
		if (resolver != NO_INDEX && plan->functions[resolver].code)
			plan_ifunc_candidates(plan, symbol->address, &implementations);
	}
	VEC_EACH(function, &implementations)
		drop_silent_exits(derivation, (struct target){member, *function});
}

// What an unpatched function tail-calls is as hot as it was.
static void drop_exits_of_tail_callees(struct derivation *derivation)
{
	while (derivation->newly_off.count) {
		struct target caller = VEC_POP(&derivation->newly_off);
		link_vec links = plan_links(caller.member->plan, caller.function);
		VEC_EACH(link, &links) {
			if (link->kind == LINK_RETURN)
				continue;
			linker_follow(&derivation->linker, caller.member, link);
			VEC_EACH(callee, &derivation->linker.targets)
				drop_silent_exits(derivation, *callee);
		}
	}
}

static bool has_live_exits(const struct derivation *derivation, struct target target)
{
	return plan_of(target)->exits >= EXITS_SILENT && *mode_of(derivation, target) == PROBE_TIMES;
}

// A cold part's exits end the calls of whatever leads to it.
static void drop_exits_of_cold_parts(struct derivation *derivation, const struct plan_member *member)
{
	const struct plan *plan = member->plan;
	AUTO_FREE bool *needed = NEW_ARRAY(bool, count_functions(member));
	AUTO_VEC index_vec pending = {0};
	for (uint32_t i = 0; i < count_functions(member); i++)
		if (plan->functions[i].has_links && !plan->functions[i].fragment &&
		    has_live_exits(derivation, (struct target){member, i}))
			VEC_PUSH(&pending, i);
	while (pending.count) {
		link_vec links = plan_links(plan, VEC_POP(&pending));
		VEC_EACH(link, &links) {
			if (link->kind == LINK_RETURN || link->kind == LINK_IMPORT)
				continue;
			linker_follow(&derivation->linker, member, link);
			VEC_EACH(target, &derivation->linker.targets) {
				if (target->member != member || !plan_of(*target)->fragment || needed[target->function])
					continue;
				needed[target->function] = true;
				VEC_PUSH(&pending, target->function);
			}
		}
	}
	for (uint32_t i = 0; i < count_functions(member); i++)
		if (plan->functions[i].fragment && !needed[i] && has_live_exits(derivation, (struct target){member, i}))
			turn_off(derivation, (struct target){member, i});
}

// Silent exits cost something at every call, and nothing counts that. So they go when what needed them has.
static void drop_hot_exits(struct derivation *derivation, const struct probe_wish *wishes)
{
	struct linker *linker = &derivation->linker;
	EACH_OPEN_MEMBER(member, linker) {
		if (!wishes[member - linker->members].modes)
			continue;
		for (uint32_t i = 0; i < count_functions(member); i++)
			if (set_of(derivation, member)->modes[i] == PROBE_OFF)
				VEC_PUSH(&derivation->newly_off, (struct target){member, i});
		drop_exits_of_cold_parts(derivation, member);
	}
	if (!derivation->newly_off.count)
		return;
	EACH_OPEN_MEMBER(member, linker)
		drop_exits_of_ifuncs(derivation, member);
	drop_exits_of_tail_callees(derivation);
	EACH_OPEN_MEMBER(member, linker)
		drop_exits_of_cold_parts(derivation, member);
	drop_exits_of_tail_callees(derivation);
}

static bool link_is_followed(struct derivation *derivation, const struct plan_member *member, const struct link *link)
{
	if (link->kind == LINK_RETURN)
		return true;
	linker_follow(&derivation->linker, member, link);
	VEC_EACH(target, &derivation->linker.targets)
		if (!bitmap_has(&set_of(derivation, target->member)->coverage, target->function))
			return false;
	return derivation->linker.known;
}

// Silent exits are no use in a function that may jump on to code without any. Returns whether it found such a one.
static bool narrow_coverage(struct derivation *derivation, const struct plan_member *member)
{
	struct bitmap *coverage = &set_of(derivation, member)->coverage;
	bool changed = false;
	for (uint32_t i = 0; i < count_functions(member); i++) {
		if (member->plan->functions[i].exits != EXITS_SILENT || !bitmap_has(coverage, i))
			continue;
		link_vec links = plan_links(member->plan, i);
		VEC_EACH(link, &links) {
			if (link_is_followed(derivation, member, link))
				continue;
			bitmap_fill(coverage, i, i + 1, false);
			changed = true;
		}
	}
	return changed;
}

static void find_blind_links(struct derivation *derivation, const struct plan_member *member)
{
	struct probe_set *set = set_of(derivation, member);
	for (uint32_t i = 0; i < count_functions(member); i++) {
		const struct function_plan *function = &member->plan->functions[i];
		if (!function->has_links || function->exits != EXITS_RECORDED || set->modes[i] != PROBE_TIMES)
			continue;
		link_vec links = plan_links(member->plan, i);
		uint32_t bits = 0;
		for (size_t at = 0; at < links.count; at++)
			if (links.items[at].probe == LINK_FOLLOWED &&
			    !link_is_followed(derivation, member, &links.items[at]))
				bits |= link_bit(at);
		if (bits)
			map_put(&set->blind_links, i, bits);
	}
}

static void find_coverage(struct derivation *derivation)
{
	EACH_OPEN_MEMBER(member, &derivation->linker) {
		struct probe_set *set = set_of(derivation, member);
		for (uint32_t i = 0; i < count_functions(member); i++)
			if (set->modes[i] != PROBE_TIMES)
				bitmap_fill(&set->coverage, i, i + 1, false);
	}
	for (bool changed = true; changed;) {
		changed = false;
		EACH_OPEN_MEMBER(member, &derivation->linker)
			changed |= narrow_coverage(derivation, member);
	}
}

void probe_sets_derive(const struct probe_wish *wishes, size_t count, struct probe_set *sets)
{
	bool all_as_planned = true;
	for (size_t i = 0; i < count; i++) {
		sets[i] = (struct probe_set){0};
		all_as_planned &= !wishes[i].modes;
	}
	if (all_as_planned)
		return;

	AUTO_VEC VEC(struct plan_member) members = {0};
	for (size_t i = 0; i < count; i++) {
		VEC_PUSH(&members, (struct plan_member){.plan = wishes[i].plan});
		sets[i].modes = copy_modes(wishes[i].modes, wishes[i].plan);
		sets[i].coverage = bitmap_copy(wishes[i].planned_coverage);
	}
	struct derivation derivation = {.linker = {.members = members.items, .count = count}, .sets = sets};
	drop_hot_exits(&derivation, wishes);
	find_coverage(&derivation);
	EACH_OPEN_MEMBER(member, &derivation.linker)
		find_blind_links(&derivation, member);
	VEC_FREE(&derivation.linker.targets);
	VEC_FREE(&derivation.newly_off);
}
