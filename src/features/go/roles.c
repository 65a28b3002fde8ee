#include "features/go/roles.h"

#include "base/prefix.h"
#include "code/go/build_info.h"
#include "code/go/module.h"
#include "code/go/names.h"
#include "features/go/plan.h"
#include "instructions/references.h"
#include "probes/decode.h"
#include "probes/names.h"
#include "probes/requests.h"
#include "probes/store.h"

static const char *name_of(const struct plan *plan, uint32_t index)
{
	const struct function *function = &plan->binary->functions.items[index];
	return function->symbol == NO_INDEX ? "" : plan->binary->symbols.items[function->symbol].name;
}

static bool is_any(const char *name, const char *const *names, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (!strcmp(name, names[i]))
			return true;
	return false;
}

static bool is_race_detector(const char *name)
{
	return strstr(name, "__tsan") || strstr(name, "__sanitizer") || starts_with(name, "runtime/race");
}

bool go_is_runtime(const struct plan *plan, uint32_t index)
{
	// Its parts in C.
	static const char *const native[] = {"runtime/cgo(", "x_cgo_", "_cgo_", "crosscall", "threadentry", "setg_gcc"};
	const char *name = name_of(plan, index);
	if (!plan->binary->functions.items[index].language_record)
		return (starts_with_any(name, native, ARRAY_SIZE(native)) && !cgo_callee_name(name)) ||
		       is_race_detector(name);
	return go_name_is_runtime(name);
}

void go_exclude_special(struct plan *plan)
{
	static const char *const switching[] = {"runtime.gogo",
						"gogo",
						"runtime.mcall",
						"runtime.morestack",
						"runtime.morestack_noctxt",
						"runtime.jmpdefer",
						"runtime.clone",
						"syscall.rawVforkSyscall",
						"runtime.asyncPreempt"};
	static const char *const uncalled[] = {
		"runtime.goexit",   "runtime.sigreturn", "runtime.sigreturn__sigaction", "runtime.systemstack_switch",
		"runtime.duffzero", "runtime.duffcopy"};
	for (uint32_t i = 0; i < plan->binary->functions.count; i++) {
		const char *name = plan->binary->functions.items[i].language_record ? name_of(plan, i) : "";
		if (is_any(name, switching, ARRAY_SIZE(switching)))
			plan_set_problem(plan, i,
					 "switches stacks for the Go runtime, and does not return as others do");
		else if (is_any(name, uncalled, ARRAY_SIZE(uncalled)))
			plan_set_problem(plan, i, "is never called at its start");
		else if (!*name && is_race_detector(name_of(plan, i)))
			plan_set_problem(plan, i,
					 "is the race detector's, and runs on a stack that Go switches to unseen");
	}
}

static bool uses_fips(const struct binary *binary, struct cursor environment)
{
	static const char *const settings[] = {"fips140=on", "fips140=debug"};
	// An environment that cannot be read may ask for it too.
	bool found = environment.failed;
	for (size_t i = 0; i < ARRAY_SIZE(settings); i++)
		found |= go_was_built_with(binary, settings[i]) ||
			 (cursor_left(&environment) &&
			  memmem(environment.at, cursor_left(&environment), settings[i], strlen(settings[i])));
	return found;
}

void go_exclude_checksummed(struct plan *plan, struct cursor environment)
{
	const struct binary *binary = plan->binary;
	if (!go_module(binary)->fips_end || !uses_fips(binary, environment))
		return;
	// The function before may count the first label as its padding.
	for (uint32_t i = 0; i < binary->functions.count; i++) {
		const struct function *function = &binary->functions.items[i];
		if (function->address + function->reach > go_module(binary)->fips_start &&
		    function->address <= go_module(binary)->fips_end)
			plan_exclude(plan, i, "is in the FIPS module, whose code Go checksums");
	}
}

static void give_name(struct plan *plan, uint32_t index, const char *name)
{
	if (index != NO_INDEX && !*name_of(plan, index)) {
		plan_show_name(plan, index, name);
		plan_select(plan, index);
	}
}

// An export's C side first waits for the runtime, and then hands its Go side to crosscall2.
static void name_export(struct plan *plan, uint32_t index)
{
	const struct binary *binary = plan->binary;
	AUTO_VEC address_vec calls = {0};
	AUTO_VEC address_vec constants = {0};
	struct code code = plan_code(plan, index);
	code_calls_and_constants(binary, index, &code, &calls, &constants);
	VEC_EACH(constant, &constants) {
		uint32_t target = binary_function_at(binary, *constant);
		const char *name = target == NO_INDEX ? NULL : cgo_exported_name(name_of(plan, target));
		if (name && calls.count > 1 && binary->functions.items[target].address == *constant) {
			give_name(plan, index, name);
			give_name(plan, binary_function_at(binary, calls.items[0]), "_cgo_wait_runtime_init_done");
		}
	}
}

static void name_stripped_exports(struct plan *plan)
{
	for (uint32_t i = 0; i < plan->binary->functions.count; i++)
		if (!*name_of(plan, i))
			plan_want(plan, i);
	plan_decode(plan);
	for (uint32_t i = 0; i < plan->binary->functions.count; i++)
		if (!*name_of(plan, i))
			name_export(plan, i);
}

void go_select_cgo(struct plan *plan)
{
	static const char *const stages[] = {"_cgo_wait_runtime_init_done",
					     "crosscall2",
					     "runtime.cgocallback",
					     "runtime.needm",
					     "runtime.cgocallbackg",
					     "x_cgo_getstackbound",
					     "runtime.cgocallbackg1",
					     "runtime.dropm",
					     "runtime.cgocall",
					     "runtime.entersyscall",
					     "runtime.asmcgocall",
					     "runtime.exitsyscall"};
	AUTO(map_deinit) struct map crossing = {0};
	for (uint32_t i = 0; i < plan->binary->functions.count; i++) {
		const char *symbol = name_of(plan, i);
		const char *name = cgo_exported_name(symbol);
		if (!name)
			name = cgo_called_name(symbol);
		if (name)
			map_put(&crossing, hash_string(name), i);
		if (name || cgo_callee_name(symbol) || is_any(symbol, stages, ARRAY_SIZE(stages)))
			plan_select(plan, i);
	}
	for (uint32_t i = 0; crossing.count && i < plan->binary->functions.count; i++) {
		const char *symbol = name_of(plan, i);
		const char *dot = strrchr(symbol, '.');
		uint32_t partner = map_get(&crossing, hash_string(dot ? dot + 1 : symbol));
		// An exported function lies near the code that cgo made for its package, but has no surer sign.
		if (partner != NO_INDEX &&
		    (!dot || (cgo_exported_name(name_of(plan, partner)) && !go_is_runtime(plan, i))))
			plan_select(plan, i);
	}
	if (crossing.count)
		name_stripped_exports(plan);
}
