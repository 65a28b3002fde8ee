#include "features/go/points.h"

#include <sys/stat.h>

#include "code/go/build_info.h"
#include "code/go/functions.h"
#include "code/go/module.h"
#include "features/go/code_arch.h"
#include "features/go/convention.h"
#include "features/go/lock_points.h"
#include "features/go/plan.h"
#include "features/go/point_ids.h"
#include "features/go/roles.h"
#include "features/go/settings.h"
#include "features/go/starts.h"
#include "features/go/switch_points.h"
#include "features/go/values.h"
#include "features/locks/settings.h"
#include "features/values/plan.h"
#include "probes/decode.h"
#include "probes/requests.h"
#include "probes/store.h"
#include "protocol/pool.h"
#include "trace/format.h"

enum {
	// Here system calls stopped passing through casgstatus.
	GO_WITH_QUICK_SYSCALLS = 26,
	GO_WITH_LISTED_LABELS = 24,
};

static const char CHANGE_STATUS[] = "runtime.casgstatus";

// Two copies of one library are two runtimes, so it is the file that counts, and not what it holds.
static uint32_t tag_of(const struct binary *binary)
{
	struct stat file = {0};
	if (!go_module(binary)->has_main || binary->interpreter || binary->fixed_address)
		return 0;
	fstat(binary->fd, &file);
	return 1 + (uint32_t)(hash_mix(hash_u64(file.st_dev), file.st_ino) % ((1U << POINT_ARGUMENT_BITS) - 1));
}

static struct point in_agent(struct point point, bool wanted)
{
	point.in_agent = wanted;
	return point;
}

// The point takes the runtime's tag.
static void add_at(struct plan *plan, uint32_t function, struct point point)
{
	point.word = go_point_word(plan, WORD_DETAIL(point.word));
	plan_add_point(plan, function, point, false);
}

static void add(struct plan *plan, const char *name, struct point point)
{
	uint32_t index = go_plan_find(plan, name);
	if (index != NO_INDEX)
		add_at(plan, index, point);
	// A plugin has only those parts of the runtime that it calls.
	bool is_left_out = index == NO_INDEX && go_module(plan->binary)->has_main;
	bool is_inlined = map_get(&go_plan(plan)->inlined, hash_string(name)) != NO_INDEX;
	if (is_left_out || is_inlined)
		plan_notice(plan,
			    must_format("%s has %s inlined or left out, so some of what weft learns from it is missing",
					plan->binary->name, name));
}

static void add_span(struct plan *plan, const char *name, struct point begin, enum gc_step end)
{
	add(plan, name, begin);
	add(plan, name, point_of(POINT_GC + end, POINT_AT_RETURNS));
}

// Returns whether any was found. The exchange itself lies in the atomic package's functions, inlined in turn.
static bool add_inlined_status_changes(struct plan *plan, uint32_t index)
{
	const struct function *function = &plan->binary->functions.items[index];
	const struct go_layout *layout = &go_module(plan->binary)->layout;
	AUTO_VEC go_exchange_vec exchanges = {0};
	bool any = false;
	plan_want(plan, index);
	plan_decode(plan);
	struct code code = plan_code(plan, index);
	go_code_exchanges(plan->binary, index, &code, &exchanges);
	VEC_EACH(exchange, &exchanges) {
		uint32_t offset = exchange->offset;
		uint32_t task = (uint32_t)exchange->displacement - layout->status; // from the exchange's base
		const char *name = go_inlined_at(plan->binary, function, &offset);
		if (name && strstr(name, "/atomic."))
			name = go_inlined_at(plan->binary, function, &offset);
		if (!name || strcmp(name, CHANGE_STATUS) != 0)
			continue;
		struct point point = point_of(POINT_GO_STATUS, POINT_AT_OFFSET);
		point.offset = exchange->offset;
		point_capture(&point, capture_load(exchange->base, task + layout->id));
		point_capture(&point, exchange->expected);
		point_capture(&point, exchange->desired);
		point_capture(&point, capture_load(exchange->base, task + layout->wait_reason));
		add_at(plan, index, point);
		any = true;
	}
	return any;
}

// Given a profile, the compiler inlines functions of any size.
static void find_inlined(struct plan *plan)
{
	AUTO_VEC name_vec names = {0};
	for (uint32_t i = 0; i < plan->binary->functions.count; i++) {
		const struct function *function = &plan->binary->functions.items[i];
		if (!function->language_record || !go_is_runtime(plan, i))
			continue;
		bool changes_status = false;
		names.count = 0;
		go_inlined_names(plan->binary, function, &names);
		VEC_EACH(name, &names) {
			if (!strcmp(*name, CHANGE_STATUS))
				changes_status = true;
			else
				map_put(&go_plan(plan)->inlined, hash_string(*name), i);
		}
		if (changes_status && !add_inlined_status_changes(plan, i))
			map_put(&go_plan(plan)->inlined, hash_string(CHANGE_STATUS), i);
	}
}

static void add_goroutine_points(struct plan *plan)
{
	const struct binary *binary = plan->binary;
	const struct go_module *module = go_module(binary);
	struct capture first_argument = go_argument(binary, 0, 0);

	struct point status = point_of(POINT_GO_STATUS, POINT_AT_ENTRY);
	point_capture(&status, capture_load(first_argument, module->layout.id));
	point_capture(&status, go_argument(binary, 1, 8));
	point_capture(&status, go_argument(binary, 2, 12));
	point_capture(&status, capture_load(first_argument, module->layout.wait_reason));
	add(plan, CHANGE_STATUS, status);

	struct point create = point_of(POINT_GO_CREATE, POINT_AT_RETURNS);
	point_capture(&create, go_argument(binary, 0, 40));
	add(plan, "runtime.newproc1", in_agent(create, true));

	if (module->release >= GO_WITH_QUICK_SYSCALLS) {
		add(plan, "runtime.reentersyscall", point_of(POINT_GO_SYSCALL, POINT_AT_ENTRY));
		add(plan, "runtime.exitsyscall", point_of(POINT_GO_SYSCALL_END, POINT_AT_ENTRY));
	}

	go_plan(plan)->header.labels_format = module->release >= GO_WITH_LISTED_LABELS ? GO_LABELS_LIST : GO_LABELS_MAP;
	const char *set_labels = "runtime/pprof.runtime_setProfLabel";
	struct point labels = point_of(POINT_GO_LABELS, POINT_AT_ENTRY);
	point_capture(&labels, first_argument);
	if (go_plan_find(plan, set_labels) != NO_INDEX)
		add(plan, set_labels, in_agent(labels, true));
}

static struct point gc_point(enum gc_step step)
{
	return point_of(POINT_GC + step, POINT_AT_ENTRY);
}

// For a function whose first argument is the goroutine that the step is about.
static struct point gc_point_with_target(const struct plan *plan, enum gc_step step)
{
	struct point point = gc_point(step);
	point_capture(&point, capture_load(go_argument(plan->binary, 0, 0), go_module(plan->binary)->layout.id));
	return point;
}

static void add_collector_points(struct plan *plan, bool rooted)
{
	// gcStart and gcMarkDone often return without acting. These are called once they have made up their minds.
	add(plan, "runtime.gcBgMarkStartWorkers", gc_point(GC_CYCLE_BEGIN));
	add(plan, "runtime.gcMarkTermination", gc_point(GC_MARKED));
	add(plan, "runtime.freeSomeWbufs", gc_point(GC_SWEPT));
	add_span(plan, "runtime.stopTheWorldWithSema", gc_point(GC_STOP_WORLD), GC_WORLD_STOPPED);
	add(plan, "runtime.startTheWorldWithSema", point_of(POINT_GC + GC_WORLD_STARTED, POINT_AT_RETURNS));
	add(plan, "runtime.gcAssistAlloc", gc_point(GC_ASSIST_BEGIN));
	add(plan, "runtime.gcAssistAlloc", in_agent(point_of(POINT_GC + GC_ASSIST_END, POINT_AT_RETURNS), rooted));
	add_span(plan, "runtime.suspendG", gc_point_with_target(plan, GC_SUSPEND_BEGIN), GC_SUSPEND_END);
	add(plan, "runtime.tgkill", gc_point(GC_SIGNAL_SENT));
	add_span(plan, "runtime.scanstack", gc_point_with_target(plan, GC_SCAN_BEGIN), GC_SCAN_END);
	add(plan, "runtime.scanframeworker", gc_point(GC_SCAN_FRAME));
}

// These need no argument, so they hold for any release. Returns the name of a function that was not recognised, or
// NULL.
static const char *add_scheduler_points(struct plan *plan, bool gated)
{
	static const char preempt_name[] = "runtime.asyncPreempt";
	uint32_t preempt = go_plan_find(plan, preempt_name);
	if (preempt == NO_INDEX && go_module(plan->binary)->has_main)
		return preempt_name;
	const char *unknown = go_add_switch_points(plan, gated);
	if (unknown)
		return unknown;
	// The machine's code takes this word as it is, without a tag.
	if (preempt != NO_INDEX)
		plan_add_point(plan, preempt, in_agent(point_of(POINT_GO_RESUME, POINT_AT_RETURNS), true), true);
	add(plan, "runtime.goschedImpl", in_agent(point_of(POINT_GO_LEAVE, POINT_AT_ENTRY), gated));
	add(plan, "runtime.preemptPark", in_agent(point_of(POINT_GO_STOPPED, POINT_AT_ENTRY), gated));
	if (gated)
		add(plan, "runtime.goexit1", in_agent(point_of(POINT_GO_EXIT, POINT_AT_ENTRY), true));
	return NULL;
}

// Returns why the runtime cannot be followed, which the caller frees; or NULL.
static char *follow_runtime(struct plan *plan, bool gated)
{
	const struct go_module *module = go_module(plan->binary);
	if (module->problem)
		return must_strdup(module->problem);
	if (!module->has_layout)
		return must_strdup("the layout of its goroutines cannot be found");
	const char *unknown = add_scheduler_points(plan, gated);
	return unknown ? must_format("weft does not recognise its %s", unknown) : NULL;
}

static void index_names(struct plan *plan)
{
	map_reserve(&go_plan(plan)->by_name, 2 * plan->binary->functions.count);
	for (uint32_t i = 0; i < plan->binary->functions.count; i++) {
		const struct function *function = &plan->binary->functions.items[i];
		if (function->language_record && !function->adapter)
			map_put(&go_plan(plan)->by_name, hash_string(go_function_of(plan->binary, function).name), i);
	}
}

static void share_release(struct go_settings *settings, struct go_module *module)
{
	for (size_t i = settings->hosts.count; i-- > 0;)
		go_adopt_release(module, &settings->hosts.items[i]);
	VEC_PUSH(&settings->hosts, *module);
}

static void recognise(struct plan *plan, struct selection *selection)
{
	// gccgo writes Go's types in DWARF, but has none of its tables.
	value_plan_add_language(plan, &go_value_language);
	struct go_module *module = go_module(plan->binary);
	if (!module)
		return;
	share_release(go_settings(selection), module);
	if (plan->untraceable)
		return;
	struct goroutine_choice *choice = &go_settings(selection)->choice;
	const char *version = *module->version ? module->version : "an unknown Go";
	plan->features[FEATURE_GO] = NEW(struct go_plan);
	go_plan(plan)->header.tag = tag_of(plan->binary);
	index_names(plan);

	AUTO_FREE char *problem = follow_runtime(plan, goroutine_choice_mutes(choice));
	if (problem) {
		plan->untraceable = "is in a Go program whose runtime weft cannot follow";
		plan_notice(plan, must_format("%s is not traced: it is from %s, and %s; weft knows Go 1.%d to 1.%d",
					      plan->binary->name, version, problem, OLDEST_GO, NEWEST_GO));
		return;
	}
	if (go_release_is_known(module)) {
		if (go_was_built_with(plan->binary, "-pgo="))
			find_inlined(plan);
		add_goroutine_points(plan);
		add_collector_points(plan, choice->rooted);
	} else {
		plan_notice(plan, must_format("%s is from %s, and weft knows Go 1.%d to 1.%d; calls and "
					      "goroutine switches are recorded, but not "
					      "start functions, states, locks, labels or collections",
					      plan->binary->name, version, OLDEST_GO, NEWEST_GO));
	}
	go_exclude_special(plan);
	go_tables_write(plan, choice);
}

static void add_points(struct plan *plan, struct selection *selection)
{
	bool is_followed = go_plan(plan) && !plan->untraceable;
	if (is_followed && lock_settings(selection)->enabled && go_release_is_known(go_module(plan->binary)))
		go_add_lock_points(plan);
}

static void select_cgo(struct plan *plan, struct selection *selection)
{
	if (go_plan(plan) && go_settings(selection)->cgo)
		go_select_cgo(plan);
}

static void destroy_state(void *state)
{
	struct go_plan *go = state;
	map_deinit(&go->by_name);
	map_deinit(&go->inlined);
	free(go);
}

static void deinit_settings(void *state)
{
	struct go_settings *settings = state;
	patterns_deinit(&settings->choice.goroutines);
	patterns_deinit(&settings->choice.labels);
	VEC_FREE(&settings->hosts);
}

const struct probe_hooks go_probe_hooks = {
	.settings_size = sizeof(struct go_settings),
	.deinit_settings = deinit_settings,
	.recognise = recognise,
	.add_points = add_points,
	.destroy_state = destroy_state,
	.is_runtime = go_is_runtime,
	.select = select_cgo,
};
