#include "features/watch/gauges.h"

#include <time.h>

#include "base/demangle.h"
#include "base/units.h"
#include "features/locks/numbering.h"
#include "features/locks/records.h"

enum {
	// A function gets a series once it has one part in so many of the CPU time. Until then that is "(other)".
	NOTABLE_CPU_PART = 300,
	EVENTS_PER_SYSCALL = 3, // by their cost
};

static const uint64_t NOTABLE_CPU_NS = 20 * NS_PER_MS;

void gauges_deinit(struct gauges *gauges)
{
	VEC_FREE(&gauges->functions);
	VEC_FREE(&gauges->locks);
	VEC_FREE(&gauges->lock_waits);
}

static struct function_gauge *gauge_of(struct gauges *gauges, uint32_t function)
{
	VEC_EXTEND_TO(&gauges->functions, (size_t)function + 1);
	return &gauges->functions.items[function];
}

static struct series *series_of(struct gauges *gauges, struct series_table *table, uint32_t function)
{
	AUTO_FREE char *name = dictionary_function_name(&gauges->session->drain.sink.dictionary, function);
	return series_obtain(table, name, NULL);
}

void gauges_add_call(struct gauges *gauges, const struct call *call)
{
	struct function_gauge *gauge = gauge_of(gauges, call->function);
	if (call->inherited || call->outcome == OUTCOME_UNFINISHED)
		return;
	if (!gauge->durations)
		gauge->durations = series_of(gauges, &gauges->metrics->durations, call->function);
	series_add_duration(gauge->durations, call->elapsed_ns);
}

void gauges_add_sample(struct gauges *gauges, uint32_t function, uint64_t ns)
{
	struct function_gauge *gauge = function == NO_INDEX ? NULL : gauge_of(gauges, function);
	gauges->sampled_ns += ns;
	if (gauge && !gauge->cpu) {
		gauge->sampled_ns += ns;
		if (gauge->sampled_ns >= MAX(NOTABLE_CPU_NS, gauges->sampled_ns / NOTABLE_CPU_PART))
			gauge->cpu = series_of(gauges, &gauges->metrics->cpu, function);
	}
	if (!gauges->other_cpu)
		gauges->other_cpu = series_obtain(&gauges->metrics->cpu, "(other)", NULL);
	counter_add(gauge && gauge->cpu ? &gauge->cpu->ns : &gauges->other_cpu->ns, ns);
}

// The innermost that is traced. The caller frees it.
static char *name_waiter(struct callers callers)
{
	for (size_t i = 0; i < callers.count; i++) {
		struct code_place place = code_views_locate(callers.code, callers.pcs[i] - 1);
		bool is_traced = place.view && place.function != NO_INDEX &&
				 (known_module_traits(place.view->module, place.function) & TRAIT_TRACED);
		const char *symbol = is_traced ? code_views_caller_name(callers.code, callers.pcs[i]) : "";
		if (*symbol)
			return demangle_name(symbol);
	}
	return must_strdup("");
}

static struct series *series_of_lock(struct gauges *gauges, const struct transcriber *at,
				     const struct heard_syscall *call)
{
	enum lock_kind kind = call->lock == NO_INDEX ? LOCK_IDLE : locks_kind(at, call->lock);
	if (lock_kind_is_idle(kind))
		return NULL;
	VEC_EXTEND_TO(&gauges->locks, (size_t)call->lock + 1);
	struct series **series = &gauges->locks.items[call->lock];
	if (call->callers.count || !*series) {
		AUTO_FREE char *waiter = name_waiter(call->callers);
		*series = series_obtain(&gauges->metrics->lock_waits, waiter, lock_kind_name(kind));
	}
	return *series;
}

void gauges_begin_syscall(struct gauges *gauges, const struct transcriber *at, const struct heard_syscall *call)
{
	gauges->syscalls++;
	VEC_EXTEND_TO(&gauges->lock_waits, (size_t)at->thread->thread + 1);
	gauges->lock_waits.items[at->thread->thread] =
		(struct lock_wait){series_of_lock(gauges, at, call), call->time_ns};
}

static void add_wait(struct series *series, uint64_t ns)
{
	counter_add(&series->ns, ns);
	counter_add(&series->count, 1);
}

void gauges_end_syscall(struct gauges *gauges, uint32_t thread, uint64_t time_ns)
{
	struct lock_wait *wait = thread < gauges->lock_waits.count ? &gauges->lock_waits.items[thread] : NULL;
	if (!wait || !wait->series)
		return;
	add_wait(wait->series, time_ns - MIN(wait->since_ns, time_ns));
	wait->series = NULL;
}

void gauges_add_task_wait(struct gauges *gauges, const char *kind, uint64_t ns)
{
	add_wait(series_obtain(&gauges->metrics->lock_waits, "", kind), ns);
}

void gauges_measure(struct gauges *gauges)
{
	struct metrics *metrics = gauges->metrics;
	const struct session *session = gauges->session;
	const struct sink *sink = &session->drain.sink;
	uint64_t events = sink->tallies.events + EVENTS_PER_SYSCALL * gauges->syscalls;
	counter_add(&metrics->cost_ns[COST_PROBES],
		    (events - gauges->measured_events) * cost_meter_read(&sink->cost).typical_ps / 1000);
	gauges->measured_events = events;
	metrics->cost_ns[COST_WAITING] = sink->tallies.stalled_ns + session->expenses.held_ns;
	metrics->cost_ns[COST_PAUSED] = session->expenses.paused_ns;
	metrics->cost_ns[COST_SAMPLING] = sink->tallies.sampling_ns;
	metrics->cost_ns[COST_RECORDER] = process_cpu_ns(0);
	metrics->program_cpu_ns = session->budget->ledger.cpu_ns;
	metrics->lost_events = MAX(sink->tallies.lost_events, sink->tallies.noted_lost);
	metrics->processes = session->drain.readers.count;
}
