#include "plan/selection.h"

#include <fnmatch.h>

#include "base/demangle.h"
#include "plan/store.h"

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

bool selection_has_module(struct selection *selection, const struct binary *binary)
{
	if (!selection->modules.count)
		return selection->only.count || !is_toolchain_runtime(binary);
	VEC_EACH(pattern, &selection->modules)
		pattern_consider(pattern, binary->name);
	// libz.so.1 is the name that people know for the file libz.so.1.2.13.
	bool by_soname = binary->soname && patterns_match(&selection->modules, binary->soname);
	return patterns_match(&selection->modules, binary->name) || by_soname;
}

static void visit_function(struct selection *selection, struct plan *plan, uint32_t index, enum pattern_pass pass)
{
	AUTO(strings_deinit) string_vec names = {0};
	plan_function_names(plan, index, &names);
	char **asked_for = NULL;
	bool refused = false, root = false;
	uint64_t limit_ns = UINT64_MAX;
	VEC_EACH(name, &names) {
		AUTO_FREE char *plain = demangle_name(*name);
		if (patterns_visit(&selection->only, pass, *name, plain) && !asked_for)
			asked_for = name;
		refused |= patterns_visit(&selection->never, pass, *name, plain);
		root |= patterns_visit(&selection->roots, pass, *name, plain);
		VEC_EACH(trigger, &selection->triggers)
			if (patterns_visit(&trigger->glob, pass, *name, plain))
				limit_ns = MIN(limit_ns, trigger->limit_ns);
	}
	bool needed = root || limit_ns != UINT64_MAX;
	if (pass != PASS_MATCH || (!needed && (refused || (selection->only.count && !asked_for))))
		return;
	plan_select(plan, index);
	plan->functions[index].root = root;
	if (limit_ns != UINT64_MAX)
		plan_obtain_extras(plan, index)->trigger_ns = limit_ns;
	if (asked_for && asked_for != names.items)
		plan_show_name(plan, index, *asked_for);
}

static bool wants_go_runtime(const struct selection *selection)
{
	VEC_EACH(pattern, &selection->modules)
		if (!strcmp(pattern->text, "*"))
			return true;
	return selection->only.count || selection->whole;
}

static void visit_all(struct selection *selection, struct plan *const *plans, size_t count, enum pattern_pass pass)
{
	bool filtered =
		selection->only.count || selection->never.count || selection->roots.count || selection->triggers.count;
	for (size_t i = 0; i < count; i++) {
		for (uint32_t index = 0; index < plans[i]->binary->functions.count; index++) {
			if (plans[i]->functions[index].fragment ||
			    (plans[i]->go && !wants_go_runtime(selection) && go_is_runtime(plans[i], index)))
				continue;
			if (filtered)
				visit_function(selection, plans[i], index, pass);
			else
				plan_select(plans[i], index);
		}
	}
}

static bool needs_pass(const struct selection *selection, enum pattern_pass pass)
{
	VEC_EACH(trigger, &selection->triggers)
		if (patterns_need_pass(&trigger->glob, pass))
			return true;
	return pass == PASS_MATCH || patterns_need_pass(&selection->only, pass) ||
	       patterns_need_pass(&selection->never, pass) || patterns_need_pass(&selection->roots, pass);
}

void selection_apply(struct selection *selection, struct plan *const *plans, size_t count)
{
	for (size_t i = 0; i < count; i++)
		plan_name_ifuncs(plans[i]);
	for (enum pattern_pass pass = 0; pass <= PASS_SUGGEST; pass++)
		if (needs_pass(selection, pass))
			visit_all(selection, plans, count, pass);
	for (size_t i = 0; i < count; i++)
		if (selection->cgo && plans[i]->go)
			go_select_cgo(plans[i]);
}
