#include "probes/selection.h"

#include <fnmatch.h>

#include "base/demangle.h"
#include "probes/store.h"

void selection_deinit(struct selection *selection)
{
	patterns_deinit(&selection->only);
	patterns_deinit(&selection->never);
	patterns_deinit(&selection->modules);
	patterns_deinit(&selection->roots);
	VEC_EACH(trigger, &selection->triggers) {
		patterns_deinit(&trigger->glob);
		free(trigger->text);
	}
	VEC_FREE(&selection->triggers);
	requests_deinit(&selection->arguments);
	requests_deinit(&selection->markers);
	VEC_EACH(condition, &selection->conditions) {
		condition_deinit(*condition);
		free(*condition);
	}
	VEC_FREE(&selection->conditions);
	VEC_EACH(marker, &selection->chosen_markers) {
		free(marker->name);
		shapes_deinit(&marker->shapes);
	}
	VEC_FREE(&selection->chosen_markers);
	patterns_deinit(&selection->choice.goroutines);
	patterns_deinit(&selection->choice.labels);
}

static bool is_toolchain_runtime(const struct binary *binary)
{
	static const char *const names[] = {"ld-linux*",   "ld-musl*",      "libc.so*",       "libc.musl*",
					    "libm.so*",    "libmvec.so*",   "libpthread.so*", "libdl.so*",
					    "librt.so*",   "libstdc++.so*", "libc++.so*",     "libc++abi.so*",
					    "libgcc_s.so*"};
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (!fnmatch(names[i], binary->soname ? binary->soname : binary->name, 0))
			return true;
	return false;
}

// How far the options reach into the runtime, which is left out unless they ask for it.
enum reach {
	REACH_NONE,
	REACH_BY_NAME, // --under and --trigger, whose globs stay among the functions that are traced anyway
	REACH_BY_GLOB
};

static enum reach reach_into_runtime(const struct selection *selection)
{
	VEC_EACH(request, &selection->arguments)
		if (request_names_functions(request))
			return REACH_BY_GLOB;
	if (selection->only.count)
		return REACH_BY_GLOB;
	return selection->roots.count || selection->triggers.count ? REACH_BY_NAME : REACH_NONE;
}

bool selection_has_module(struct selection *selection, const struct binary *binary)
{
	if (!selection->modules.count)
		return reach_into_runtime(selection) != REACH_NONE || !is_toolchain_runtime(binary);
	VEC_EACH(pattern, &selection->modules)
		pattern_consider(pattern, binary->name);
	// libz.so.1 is the name that people know for the file libz.so.1.2.13.
	bool by_soname = binary->soname && patterns_match(&selection->modules, binary->soname);
	return patterns_match(&selection->modules, binary->name) || by_soname;
}

// What the options say of one function.
struct verdict {
	char **asked_for; // the name by which
	const struct value_request *request;
	bool only, refused, root;
	uint64_t limit_ns;
};

static struct verdict judge(struct selection *selection, const string_vec *names, enum pattern_pass pass)
{
	struct verdict verdict = {.limit_ns = UINT64_MAX};
	VEC_EACH(name, names) {
		AUTO_FREE char *plain = demangle_name(*name);
		bool only = patterns_visit(&selection->only, pass, *name, plain),
		     captured = requests_visit(&selection->arguments, pass, *name, plain, &verdict.request);
		verdict.asked_for = (only || captured) && !verdict.asked_for ? name : verdict.asked_for;
		verdict.only |= only;
		verdict.refused |= patterns_visit(&selection->never, pass, *name, plain);
		verdict.root |= patterns_visit(&selection->roots, pass, *name, plain);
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
		if (patterns_name(&selection->roots, *name, plain))
			return true;
		VEC_EACH(trigger, &selection->triggers)
			if (patterns_name(&trigger->glob, *name, plain))
				return true;
	}
	return false;
}

// `usual` says whether it is traced without being named.
static void visit_function(struct selection *selection, struct plan *plan, struct placer *placer, uint32_t index,
			   enum pattern_pass pass, bool usual)
{
	AUTO(strings_deinit) string_vec names = {0};
	plan_function_names(plan, index, &names);
	if (!usual && pass == PASS_MATCH && reach_into_runtime(selection) == REACH_BY_NAME &&
	    !is_named(selection, &names))
		return;
	struct verdict verdict = judge(selection, &names, pass);
	bool needed = verdict.root || verdict.limit_ns != UINT64_MAX ||
		      (verdict.request && verdict.request->glob.items->exact);
	bool wanted = request_names_functions(verdict.request) || (selection->only.count ? verdict.only : usual);
	if (pass != PASS_MATCH || (!needed && (verdict.refused || !wanted)))
		return;
	plan->functions[index].root = verdict.root;
	if (verdict.limit_ns != UINT64_MAX)
		plan_obtain_extras(plan, index)->trigger_ns = verdict.limit_ns;
	if (verdict.asked_for && verdict.asked_for != names.items)
		plan_show_name(plan, index, *verdict.asked_for);
	if (!verdict.request || captures_add(plan, placer, index, verdict.request))
		plan_select(plan, index);
}

static bool wants_go_runtime(const struct selection *selection)
{
	VEC_EACH(pattern, &selection->modules)
		if (!strcmp(pattern->text, "*"))
			return true;
	return selection->only.count || selection->whole;
}

static void visit_module(struct selection *selection, struct plan *plan, enum pattern_pass pass)
{
	bool filtered = selection->only.count || selection->never.count || selection->roots.count ||
			selection->triggers.count || selection->arguments.count;
	bool usual_module = selection->whole || selection->modules.count || !is_toolchain_runtime(plan->binary);
	bool any_may_be_named = reach_into_runtime(selection) != REACH_NONE, whole_go = wants_go_runtime(selection);
	AUTO(placer_deinit) struct placer placer = {plan->binary, &plan->enumerations};
	for (uint32_t index = 0; index < plan->binary->functions.count; index++) {
		bool hidden = plan->go && !whole_go && go_is_runtime(plan, index);
		if (plan->functions[index].fragment || (hidden && !any_may_be_named))
			continue;
		if (filtered)
			visit_function(selection, plan, &placer, index, pass, usual_module && !hidden);
		else
			plan_select(plan, index);
	}
	captures_end_module(plan, &placer);
}

static bool needs_pass(const struct selection *selection, enum pattern_pass pass)
{
	VEC_EACH(trigger, &selection->triggers)
		if (patterns_need_pass(&trigger->glob, pass))
			return true;
	return pass == PASS_MATCH || requests_need_pass(&selection->arguments, pass) ||
	       patterns_need_pass(&selection->only, pass) || patterns_need_pass(&selection->never, pass) ||
	       patterns_need_pass(&selection->roots, pass);
}

void selection_apply(struct selection *selection, struct plan *const *plans, size_t count)
{
	for (size_t i = 0; i < count; i++)
		plan_name_ifuncs(plans[i]);
	for (enum pattern_pass pass = 0; pass <= PASS_SUGGEST; pass++)
		for (size_t i = 0; i < count && needs_pass(selection, pass); i++)
			visit_module(selection, plans[i], pass);
	for (size_t i = 0; i < count; i++)
		if (selection->cgo && plans[i]->go)
			go_select_cgo(plans[i]);
}
