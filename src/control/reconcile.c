#include "control/reconcile.h"

#include <assert.h>

#include "base/units.h"
#include "control/mailbox.h"
#include "control/revision.h"

// After a failure. The wait doubles, and is far longer than the pause that the attempt cost the program.
static const uint64_t FIRST_RETRY_NS = 100 * NS_PER_MS, LAST_RETRY_NS = 10 * NS_PER_S, WAITS_PER_PAUSE = 50;

// One for each of a process's loads.
typedef VEC(struct probe_set) set_vec;

static void sets_deinit(set_vec *sets)
{
	VEC_EACH(set, sets)
		probe_set_deinit(set);
	VEC_FREE(sets);
}

static const struct link_graph *graph_of(struct process *process)
{
	if (process->links.first_nodes.count)
		return &process->links;
	AUTO_VEC VEC(struct plan_member) members = {0};
	VEC_EACH(load, &process->loads)
		VEC_PUSH(&members, (struct plan_member){.plan = (*load)->module->plan});
	link_graph_init(&process->links, members.items, members.count);
	return &process->links;
}

// The catalog's lock is held.
static set_vec derive_sets(struct process *process)
{
	AUTO_VEC VEC(struct probe_wish) wishes = {0};
	bool all_as_planned = true;
	VEC_EACH(load, &process->loads) {
		struct probe_wish wish = {
			.planned_coverage = &(*load)->planned_coverage,
			.modes = (*load)->module->wanted_modes,
		};
		VEC_PUSH(&wishes, wish);
		all_as_planned &= !wish.modes;
	}
	set_vec sets = {0};
	VEC_EXTEND_TO(&sets, wishes.count);
	if (all_as_planned)
		return sets;
	const struct link_graph *graph = graph_of(process);
	assert(graph->first_nodes.count == wishes.count + 1);
	probe_sets_derive(graph, wishes.items, sets.items);
	return sets;
}

static void make_live(struct load *load, struct probe_set *set)
{
	probe_set_deinit(&load->live);
	load->live = *set;
	*set = (struct probe_set){0};
}

static void recall_demotions(struct process *process)
{
	struct budget *budget = process->session->budget;
	AUTO_VEC probe_change_vec changes = {0};
	VEC_EACH(load, &process->loads) {
		struct module *module = (*load)->module;
		if ((*load)->stage != LOAD_RESERVED || module->recalled)
			continue;
		module->recalled = true;
		memory_recall(&budget->memory, module, &changes);
	}
	budget_inherit(budget, &changes);
}

void reconcile_new_loads(struct process *process)
{
	if (!process->session->budget)
		return;
	recall_demotions(process);
	AUTO_VEC probe_change_vec changes = {0};
	AUTO(sets_deinit) set_vec sets = derive_sets(process);
	for (size_t i = 0; i < process->loads.count; i++) {
		struct load *load = process->loads.items[i];
		if (load->stage != LOAD_RESERVED || !sets.items[i].states)
			continue;
		revision_list_changes(load, &load->live, &sets.items[i], &changes);
		make_live(load, &sets.items[i]);
	}
	epochs_add(&process->session->drain.epochs, process->pool->code.trace_process, &changes, true);
}

static bool is_revisable(const struct load *load)
{
	return load->places && load->stage == LOAD_PATCHED;
}

// Adds the way from the live probes to the sets or, with `back`, from those to the live ones.
static void prepare(struct revision *revision, const set_vec *sets, bool back, bool for_trace)
{
	const struct process *process = revision->process;
	for (size_t i = 0; i < process->loads.count; i++) {
		const struct load *load = process->loads.items[i];
		const struct probe_set *from = back ? &sets->items[i] : &load->live;
		const struct probe_set *to = back ? &load->live : &sets->items[i];
		if (!is_revisable(load))
			continue;
		revision_add(revision, load, from, to);
		if (for_trace)
			revision_list_changes(load, from, to, &revision->changes);
	}
}

static void make_all_live(struct process *process, set_vec *sets)
{
	for (size_t i = 0; i < process->loads.count; i++)
		if (is_revisable(process->loads.items[i]))
			make_live(process->loads.items[i], &sets->items[i]);
}

static void note_failure(struct process *process, uint64_t pause_ns)
{
	uint64_t interval_ns = MAX(2 * process->retry_interval_ns, FIRST_RETRY_NS);
	process->retry_interval_ns = MIN(interval_ns, LAST_RETRY_NS);
	process->retry_ns = monotonic_ns() + MAX(process->retry_interval_ns, WAITS_PER_PAUSE * pause_ns);
}

static enum probe_mode mode_of(enum demotion demotion)
{
	static const uint8_t modes[] = {
		[DEMOTED_NOT] = PROBE_TIMES,
		[DEMOTED_TO_COUNTED] = PROBE_COUNTS,
		[DEMOTED_TO_UNPATCHED] = PROBE_OFF,
	};
	return modes[demotion];
}

static struct error *catch_up(struct process *process)
{
	struct session *session = process->session;
	AUTO(revision_deinit) struct revision revision = {.process = process};
	AUTO(sets_deinit) set_vec sets = {0};
	uint32_t generation;
	{
		LOCK_SCOPE(&session->catalog.lock);
		AUTO_VEC probe_change_vec wishes = {0};
		generation = budget_take_wishes(session->budget, &wishes);
		VEC_EACH(wish, &wishes)
			catalog_want(&session->catalog, wish->id, mode_of(wish->to));
		sets = derive_sets(process);
		prepare(&revision, &sets, false, true);
	}
	if (revision.edits.count) {
		// Doing this early is safe: where the drain is wrong about an exit, a tail call ends its caller by
		// estimate.
		process_publish_code(process, sets.items, false);
		struct error *error = revision_apply(&revision);
		budget_charge(session->budget, revision.paused_ns);
		if (error) {
			note_failure(process, revision.paused_ns);
			return error;
		}
	}
	process->generation = generation;
	process->retry_interval_ns = 0;
	make_all_live(process, &sets);
	return NULL;
}

// Counting needs nothing of other functions, so these are the live sets with just the burst's functions changed.
static set_vec sets_for_counting(const struct process *process, const index_vec *ids)
{
	set_vec sets = {0};
	VEC_EACH(entry, &process->loads) {
		const struct load *load = *entry;
		const struct module_table *table = &load->module->table;
		struct probe_set set = probe_set_copy(&load->live, load->module->plan);
		VEC_EACH(id, ids) {
			uint32_t index = *id - table->first_id;
			if (index < table->function_count && probe_set_mode(&set, index) == PROBE_OFF)
				set.states[index] = (set.states[index] & ~(uint32_t)STATE_MODE_MASK) | PROBE_COUNTS;
		}
		VEC_PUSH(&sets, set);
	}
	return sets;
}

static set_vec sets_for_timing(struct process *process, const index_vec *ids)
{
	struct catalog *catalog = &process->session->catalog;
	AUTO_VEC byte_vec modes = {0};
	VEC_EACH(id, ids)
		VEC_PUSH(&modes, (uint8_t)catalog_want(catalog, *id, PROBE_TIMES));
	set_vec sets = derive_sets(process);
	for (size_t i = 0; i < ids->count; i++)
		catalog_want(catalog, ids->items[i], modes.items[i]);
	return sets;
}

// A request ends it early. It is not answered until then, so no child is born with the burst's probes.
static void let_run(struct process *process, uint64_t length_ns)
{
	uint64_t end_ns = monotonic_ns() + length_ns;
	for (uint64_t now_ns = monotonic_ns(); now_ns < end_ns; now_ns = monotonic_ns())
		if (mailbox_await(process, MAILBOX_REQUEST, end_ns - now_ns) || atomic_load(&process->ended))
			return;
}

static struct error *run_burst(struct process *process, const struct burst_order *order, struct burst_outcome *outcome)
{
	AUTO(revision_deinit) struct revision begin = {.process = process};
	AUTO(revision_deinit) struct revision end = {.process = process};
	AUTO(sets_deinit) set_vec sets = {0};
	{
		LOCK_SCOPE(&process->session->catalog.lock);
		sets = order->times ? sets_for_timing(process, &order->ids) : sets_for_counting(process, &order->ids);
		prepare(&begin, &sets, false, order->times);
		prepare(&end, &sets, true, order->times);
	}
	if (!begin.edits.count || revision_would_be_noticed(process))
		return NULL;
	// A burst that cannot begin, as under a debugger, is no loss.
	bool has_begun = !error_discard(revision_apply(&begin));
	outcome->paused_ns = begin.paused_ns;
	if (!has_begun && !begin.cpu_ns)
		return NULL;
	let_run(process, order->length_ns);
	struct error *error = revision_apply(&end);
	outcome->paused_ns += end.paused_ns;
	outcome->took_place = has_begun && !error;
	if (outcome->took_place)
		outcome->cpu_ns = end.cpu_ns - MIN(begin.cpu_ns, end.cpu_ns);
	if (!error)
		return NULL;
	make_all_live(process, &sets);
	process->generation = 0;
	note_failure(process, end.paused_ns);
	return error;
}

// It shares the code, and cannot be paused along with its parent.
static bool has_guest(struct process *process)
{
	return capture_has_guest(&process->session->drain, process->pool);
}

static struct error *offer_burst(struct process *process)
{
	struct budget *budget = process->session->budget;
	struct burst_order order;
	if (!budget_take_burst(budget, process->pid, &order))
		return NULL;
	struct burst_outcome outcome = {0};
	bool may_pause = !has_guest(process) && !revision_would_be_noticed(process);
	struct error *error = may_pause ? run_burst(process, &order, &outcome) : NULL;
	VEC_FREE(&order.ids);
	budget_end_burst(budget, outcome);
	drain_nudge(&process->session->drain);
	return error;
}

struct error *reconcile(struct process *process)
{
	struct budget *budget = process->session->budget;
	if (!budget || process->loader_is_busy || monotonic_ns() < process->retry_ns)
		return NULL;
	if (process->generation == budget->generation)
		return offer_burst(process);
	// Only a demotion is worth a pause that the program might notice.
	bool is_urgent = process->generation < budget->demoting_generation;
	if (!is_urgent && revision_would_be_noticed(process))
		return NULL;
	struct error *error = has_guest(process) ? NULL : catch_up(process);
	drain_nudge(&process->session->drain);
	return error;
}
