#include "probes/selection.h"

#include <fnmatch.h>

#include "base/demangle.h"
#include "probes/hooks.h"
#include "probes/names.h"
#include "probes/requests.h"
#include "probes/store.h"

void selection_init(struct selection *selection)
{
	*selection = (struct selection){0};
	FEATURES_WITH(i, probes, settings_size)
		selection->features[i] = must_calloc(1, FEATURES[i]->probes->settings_size);
}

void selection_deinit(struct selection *selection)
{
	patterns_deinit(&selection->only);
	patterns_deinit(&selection->never);
	patterns_deinit(&selection->modules);
	patterns_deinit(&selection->roots);
	patterns_deinit(&selection->kept);
	VEC_EACH(trigger, &selection->triggers) {
		patterns_deinit(&trigger->glob);
		free(trigger->text);
	}
	VEC_FREE(&selection->triggers);
	FEATURES_WITH(i, probes, deinit_settings)
		FEATURES[i]->probes->deinit_settings(selection->features[i]);
	for (size_t i = 0; i < MAX_FEATURES; i++)
		free(selection->features[i]);
}

static bool is_toolchain_runtime(const struct binary *binary)
{
	static const char *const names[] = {"ld-linux*",   "ld-musl*",      "libc.so*",       "libc.musl*",
					    "libm.so*",    "libmvec.so*",   "libpthread.so*", "libdl.so*",
					    "librt.so*",   "libstdc++.so*", "libc++.so*",     "libc++abi.so*",
					    "libgcc_s.so*"};
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (!fnmatch(names[i], binary->soname ? binary->soname : basename(binary->real_path), 0))
			return true;
	return false;
}

// How far the options reach into the runtime, which is left out unless they ask for it.
enum reach {
	REACH_NONE,
	REACH_BY_NAME, // --under, --trigger and --keep, whose globs stay among the functions that are traced anyway
	REACH_BY_GLOB
};

static enum name_use features_name_use(const struct selection *selection)
{
	enum name_use most = NAMES_UNUSED;
	FEATURES_WITH(i, probes, name_use) {
		enum name_use use = FEATURES[i]->probes->name_use(selection);
		most = MAX(most, use);
	}
	return most;
}

static enum reach reach_into_runtime(const struct selection *selection)
{
	if (selection->only.count || features_name_use(selection) == NAMES_SELECT)
		return REACH_BY_GLOB;
	bool names_some = selection->roots.count || selection->triggers.count || selection->kept.count;
	return names_some ? REACH_BY_NAME : REACH_NONE;
}

bool selection_has_module(struct selection *selection, const struct binary *binary)
{
	if (!selection->modules.count)
		return reach_into_runtime(selection) != REACH_NONE || !is_toolchain_runtime(binary);
	VEC_EACH(pattern, &selection->modules)
		pattern_consider(pattern, binary->name);
	// libz.so.1 is the name that people know for the file libz.so.1.2.13.
	bool by_soname = binary->soname && patterns_match(&selection->modules, binary->soname);
	bool by_real_name = patterns_match(&selection->modules, basename(binary->real_path));
	return patterns_match(&selection->modules, binary->name) || by_soname || by_real_name;
}

bool selection_is_usual_module(const struct selection *selection, const struct binary *binary)
{
	return selection->whole || selection->modules.count || !is_toolchain_runtime(binary);
}

// What the options say of one function.
struct verdict {
	char **asked_for; // the name by which
	bool only, refused, root, kept;
	uint64_t limit_ns;
	struct name_match matches[MAX_FEATURES];
};

static struct verdict judge(struct selection *selection, const string_vec *names, enum pattern_pass pass)
{
	struct verdict verdict = {.limit_ns = UINT64_MAX};
	VEC_EACH(name, names) {
		AUTO_FREE char *plain = demangle_name(*name);
		bool asked_for = patterns_visit(&selection->only, pass, *name, plain);
		verdict.only |= asked_for;
		FEATURES_WITH(i, probes, match_name)
			asked_for |=
				FEATURES[i]->probes->match_name(selection, pass, *name, plain, &verdict.matches[i]);
		if (asked_for && !verdict.asked_for)
			verdict.asked_for = name;
		verdict.refused |= patterns_visit(&selection->never, pass, *name, plain);
		verdict.root |= patterns_visit(&selection->roots, pass, *name, plain);
		verdict.kept |= patterns_visit(&selection->kept, pass, *name, plain);
		VEC_EACH(trigger, &selection->triggers)
			if (patterns_visit(&trigger->glob, pass, *name, plain))
				verdict.limit_ns = MIN(verdict.limit_ns, trigger->limit_ns);
	}
	return verdict;
}

static bool is_named(const struct selection *selection, const string_vec *names)
{
	VEC_EACH(name, names) {
		AUTO_FREE char *plain = demangle_name(*name);
		if (patterns_name(&selection->roots, *name, plain) || patterns_name(&selection->kept, *name, plain))
			return true;
		VEC_EACH(trigger, &selection->triggers)
			if (patterns_name(&trigger->glob, *name, plain))
				return true;
	}
	return false;
}

static bool is_chosen(const struct selection *selection, const struct verdict *verdict, bool usual)
{
	bool needed = verdict->root || verdict->limit_ns != UINT64_MAX;
	bool wanted = verdict->kept || (selection->only.count ? verdict->only : usual);
	for (size_t i = 0; i < FEATURE_COUNT; i++) {
		needed |= verdict->matches[i].insists;
		wanted |= verdict->matches[i].selects;
	}
	return needed || (wanted && !verdict->refused);
}

static bool must_see_every_call(const struct verdict *verdict)
{
	bool must = verdict->kept || verdict->limit_ns != UINT64_MAX;
	for (size_t i = 0; i < FEATURE_COUNT; i++)
		must |= verdict->matches[i].option != NULL;
	return must;
}

// Returns whether every feature lets it be traced.
static bool apply_matches(struct plan *plan, uint32_t index, const struct verdict *verdict)
{
	FEATURES_WITH(i, probes, apply_match) {
		const void *option = verdict->matches[i].option;
		if (option && !FEATURES[i]->probes->apply_match(plan, index, option))
			return false;
	}
	return true;
}

// `usual` says whether it is traced without being named.
static void visit_function(struct selection *selection, struct plan *plan, uint32_t index, enum pattern_pass pass,
			   bool usual)
{
	AUTO(strings_deinit) string_vec names = {0};
	plan_function_names(plan, index, &names);
	bool must_be_named = !usual && pass == PASS_MATCH && reach_into_runtime(selection) == REACH_BY_NAME;
	if (must_be_named && !is_named(selection, &names))
		return;
	struct verdict verdict = judge(selection, &names, pass);
	if (pass != PASS_MATCH || !is_chosen(selection, &verdict, usual))
		return;
	plan->functions[index].root = verdict.root;
	if (verdict.limit_ns != UINT64_MAX)
		plan_obtain_extras(plan, index)->trigger_ns = verdict.limit_ns;
	if (must_see_every_call(&verdict))
		plan_obtain_extras(plan, index)->kept = true;
	if (verdict.asked_for && verdict.asked_for != names.items)
		plan_show_name(plan, index, *verdict.asked_for);
	if (apply_matches(plan, index, &verdict))
		plan_select(plan, index);
}

static bool wants_language_runtimes(const struct selection *selection)
{
	VEC_EACH(pattern, &selection->modules)
		if (!strcmp(pattern->text, "*"))
			return true;
	return selection->only.count || selection->whole;
}

// Those of the feature whose runtime is linked into the module and is to be left out, or NULL.
static const struct probe_hooks *find_hidden_runtime(const struct selection *selection, const struct plan *plan)
{
	FEATURES_WITH(i, probes, is_runtime) {
		if (plan->features[i] && !wants_language_runtimes(selection))
			return FEATURES[i]->probes;
	}
	return NULL;
}

static bool looks_at_names(const struct selection *selection)
{
	return selection->only.count || selection->never.count || selection->roots.count || selection->triggers.count ||
	       selection->kept.count || features_name_use(selection) != NAMES_UNUSED;
}

static void visit_module(struct selection *selection, struct plan *plan, enum pattern_pass pass)
{
	bool by_name = looks_at_names(selection);
	bool usual_module = selection_is_usual_module(selection, plan->binary);
	bool any_may_be_named = reach_into_runtime(selection) != REACH_NONE;
	const struct probe_hooks *runtime = find_hidden_runtime(selection, plan);
	for (uint32_t index = 0; index < plan->binary->functions.count; index++) {
		bool hidden = runtime && runtime->is_runtime(plan, index);
		if (plan->functions[index].fragment || (hidden && !any_may_be_named))
			continue;
		if (by_name)
			visit_function(selection, plan, index, pass, usual_module && !hidden);
		else
			plan_select(plan, index);
	}
	FEATURES_WITH(i, probes, end_matches)
		FEATURES[i]->probes->end_matches(plan);
}

static bool needs_pass(const struct selection *selection, enum pattern_pass pass)
{
	VEC_EACH(trigger, &selection->triggers)
		if (patterns_need_pass(&trigger->glob, pass))
			return true;
	FEATURES_WITH(i, probes, needs_pass) {
		if (FEATURES[i]->probes->needs_pass(selection, pass))
			return true;
	}
	return pass == PASS_MATCH || patterns_need_pass(&selection->only, pass) ||
	       patterns_need_pass(&selection->never, pass) || patterns_need_pass(&selection->roots, pass) ||
	       patterns_need_pass(&selection->kept, pass);
}

void selection_apply(struct selection *selection, struct plan *const *plans, size_t count)
{
	for (size_t i = 0; i < count; i++)
		plan_name_ifuncs(plans[i]);
	for (enum pattern_pass pass = 0; pass <= PASS_SUGGEST; pass++)
		for (size_t i = 0; i < count && needs_pass(selection, pass); i++)
			visit_module(selection, plans[i], pass);
	FEATURES_WITH(feature, probes, select) {
		for (size_t i = 0; i < count; i++)
			FEATURES[feature]->probes->select(plans[i], selection);
	}
}
