#include "capture/capture.h"

#include "base/units.h"
#include "capture/jit.h"
#include "capture/unfiled.h"
#include "target/procfs.h"
#include <linux/kcmp.h>
#include <sys/syscall.h>
#include <unistd.h>

void capture_init(struct drain *drain, const struct capture_settings *settings)
{
	*drain = (struct drain){
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.reviewer = settings->reviewer,
		.timing_loop = settings->timing_loop,
	};
	struct sink *sink = &drain->sink;
	bool kernel_clock = settings->start.clock == CLOCK_KIND_KERNEL;
	bool flies = settings->flight_size > 0;
	struct probe_cost cost = calibrate_probes(settings->timing_loop, kernel_clock);
	epochs_init(&drain->epochs);
	flight_init(&drain->flight, &sink->tallies, &sink->outline, settings->flight_size);
	drain->snapshots = (struct snapshots){
		.sink = sink, .path = settings->path, .report = settings->on_snapshot, .keeper = settings->keeper};
	struct trace_writer *writer = flies ? trace_writer_create_in_memory(&drain->flight.open) : settings->file;
	sink_init(sink, writer, settings->watcher, kernel_clock, cost);
	sink->flight = flies ? &drain->flight : NULL;
	sink->kernel = settings->kernel;
	memcpy(sink->features, settings->features, sizeof(sink->features));

	struct timespec now;
	clock_gettime(CLOCK_REALTIME, &now);
	struct trace_start start = settings->start;
	start.wall_ns = timespec_ns(now);
	start.probe_cost_ps = cost.typical_ps;
	start.probe_error_ps = cost.error_ps;
	start.kernel = sink->kernel ? sink->kernel->kind : KERNEL_NONE;
	sink_start(sink, &start);
	// Should weft be killed, the file says at least what it was to be.
	if (flies)
		trace_write_records_of(settings->file, writer);

	if (settings->shortest_trigger_ns && !settings->keeper)
		snapshots_watch_triggers(&drain->snapshots, settings->shortest_trigger_ns);
	if (settings->watcher)
		sink_add_walk(sink, &settings->watcher->visitor);
	if (settings->reviewer) {
		sink_add_walk(sink, &settings->reviewer->visitor);
		sink->sample_listener = settings->reviewer->listener;
	}
	FEATURES_WITH(i, capture, start)
		FEATURES[i]->capture->start(sink);
}

void capture_deinit(struct drain *drain, struct trace_writer *file)
{
	struct sink *sink = &drain->sink;
	snapshots_deinit(&drain->snapshots);
	flight_deinit(&drain->flight);
	epochs_deinit(&drain->epochs);
	unfiled_deinit(&sink->unfiled);
	jit_deinit(&sink->jit);
	sink_deinit(sink);
	if (sink->kernel)
		sink->kernel->destroy(sink->kernel);
	if (sink->writer != file)
		error_destroy(trace_writer_close(sink->writer, NULL));
}

void capture_commit(struct drain *drain, struct trace_writer *file)
{
	LOCK_SCOPE(&drain->lock);
	trace_writer_commit(file);
}

static void note_missed_triggers(struct drain *drain)
{
	uint64_t missed = drain->snapshots.missed_triggers;
	if (!missed)
		return;
	AUTO_FREE char *text = must_format("%s took long enough to trigger, but came too soon after a snapshot",
					   label_things(missed, "more call").text);
	sink_notice(&drain->sink, text);
}

static struct trace_overhead measure_overhead(const struct sink *sink, const struct capture_ending *ending,
					      uint64_t duration_ns)
{
	double busy_cores = (double)ending->cpu_ns / (double)MAX(duration_ns, 1);
	struct trace_overhead overhead = {
		.probes_ns = sink->spent_events * cost_meter_read(&sink->cost).typical_ps / 1000,
		.waiting_ns = sink->waiting_ns + ending->held_ns,
		.paused_ns = (uint64_t)((double)ending->paused_ns * busy_cores),
		.sampling_ns = sink->tallies.sampling_ns,
	};
	uint64_t wefts_ns = overhead.probes_ns + overhead.sampling_ns;
	uint64_t rest_ns = ending->cpu_ns - MIN(wefts_ns, ending->cpu_ns);
	overhead.own_ns = MAX(rest_ns, wefts_ns / LARGEST_KNOWN_SLOWDOWN);
	return overhead;
}

static bool has_functions(const struct sink *sink, const struct binary *binary)
{
	VEC_EACH(module, &sink->dictionary.modules)
		if ((*module)->table->binary == binary && (*module)->numbers)
			return true;
	return false;
}

// The trace is whole before this begins, since large debug files take long.
static void add_names(struct sink *sink, struct trace_writer *file, const struct capture_ending *ending)
{
	AUTO_VEC module_files_vec files = dictionary_list_files(&sink->dictionary);
	bool has_use = false;
	VEC_EACH(module, &files) {
		if (!module->binary || !has_functions(sink, module->binary))
			continue;
		if (ending->fetch_debug_file)
			module->debug_fd = ending->fetch_debug_file(module->binary);
		has_use |= naming_has_use_for(module);
	}
	if (!has_use)
		return;
	struct naming_result result;
	naming_run_on_records(trace_writer_records(file), &files, file, &result);
	VEC_EACH(notice, &result.notices)
		VEC_PUSH(&sink->notices, *notice);
	VEC_FREE(&result.notices);
	VEC_EACH(module, &files)
		auto_close(&module->debug_fd);
}

void capture_finish(struct drain *drain, struct trace_writer *file, const struct capture_ending *ending,
		    struct capture_result *result)
{
	struct sink *sink = &drain->sink;
	FEATURES_WITH(i, capture, finish)
		FEATURES[i]->capture->finish(sink);
	jit_finish(sink);
	sink_flush(sink);
	if (drain->reviewer)
		drain->reviewer->finish(drain->reviewer, drain->usage);
	note_missed_triggers(drain);
	if (!sink->watcher)
		jit_catch_up(sink);
	sink_write_names(sink);
	struct trace_end end = sink_end(sink);
	end.failed = ending->failed;
	end.overhead = measure_overhead(sink, ending, end.duration_ns);
	if (sink->flight)
		snapshots_write(sink, file, ending->cause, &end);
	trace_write_end(file, &end);
	if (!sink->watcher)
		add_names(sink, file, ending);

	*result = (struct capture_result){
		.end = end,
		.from_ns = flight_from_ns(&drain->flight),
		.tallies = sink->tallies,
		.notices = sink->notices,
	};
	sink->notices = (string_vec){0};
	VEC_EACH(furthest, &drain->epochs.furthest) {
		result->counted_functions += *furthest == DEMOTED_TO_COUNTED;
		result->unpatched_functions += *furthest == DEMOTED_TO_UNPATCHED;
	}
}

void capture_notice(struct drain *drain, const char *text)
{
	LOCK_SCOPE(&drain->lock);
	sink_notice(&drain->sink, text);
}

void capture_gap(struct drain *drain, const char *text)
{
	LOCK_SCOPE(&drain->lock);
	sink_gap(&drain->sink, text);
}

bool capture_samples_everything(struct drain *drain)
{
	LOCK_SCOPE(&drain->lock);
	uint64_t source = drain->sink.outline.start.sample_source;
	return source == SAMPLED_BY_PERF || source == SAMPLED_BY_PERF_USER;
}

void capture_ask_snapshot(struct drain *drain, struct snapshot_request request)
{
	LOCK_SCOPE(&drain->lock);
	struct snapshot_keeper *keeper = drain->snapshots.keeper;
	if (keeper)
		keeper->hear(keeper, request);
	else
		snapshots_ask(&drain->snapshots, request.cause);
	drain_nudge(drain);
}

void capture_copy_notices(struct drain *drain, size_t first, string_vec *notices)
{
	LOCK_SCOPE(&drain->lock);
	for (size_t i = first; i < drain->sink.notices.count; i++)
		VEC_PUSH(notices, must_strdup(drain->sink.notices.items[i]));
}

// `code` is NULL for a guest.
static uint32_t number_process(struct sink *sink, const struct trace_process *process, const struct code_views *code)
{
	FEATURES_WITH(i, capture, number_process) {
		uint32_t number = FEATURES[i]->capture->number_process(sink, process, code);
		if (number != NO_INDEX)
			return number;
	}
	return sink_add_process(sink, process);
}

struct error *capture_add_process(struct drain *drain, struct pool_reader *pool, const struct trace_process *process,
				  bool followed)
{
	LOCK_SCOPE(&drain->lock);
	pool->code.trace_process = number_process(&drain->sink, process, &pool->code);
	VEC_PUSH(&drain->readers, pool);
	struct kernel_source *kernel = drain->sink.kernel;
	bool has_traced_parent = followed && pool->code.trace_process > 0;
	FEATURES_WITH(i, capture, watch_process)
		FEATURES[i]->capture->watch_process(&drain->sink, &pool->code, has_traced_parent);
	return kernel ? kernel->watch(kernel, pool->pid, has_traced_parent) : NULL;
}

void capture_end_process(struct drain *drain, struct pool_reader *pool, enum end_reason reason)
{
	LOCK_SCOPE(&drain->lock);
	drain_remove(drain, pool, reason);
	jit_end_process(&drain->sink, (uint32_t)pool->pid);
	struct kernel_source *kernel = drain->sink.kernel;
	// After an exec, the same number belongs to its successor.
	if (kernel && procfs_has_ended(pool->pid))
		kernel->forget(kernel, pool->pid);
}

uint64_t capture_limit_pool(struct drain *drain, struct pool_reader *pool, uint64_t size)
{
	LOCK_SCOPE(&drain->lock);
	return supply_limit(&pool->supply, size);
}

void capture_read_names(struct drain *drain, struct pool_reader *pool, pid_t tid)
{
	LOCK_SCOPE(&drain->lock);
	pool_reader_read_names(pool, &drain->sink, tid);
}

void capture_describe_module(struct drain *drain, struct module_report *report)
{
	LOCK_SCOPE(&drain->lock);
	dictionary_take_report(&drain->sink.dictionary, report);
}

void capture_note_unpatched(struct drain *drain, const struct module_table *table)
{
	LOCK_SCOPE(&drain->lock);
	struct dictionary *dictionary = &drain->sink.dictionary;
	dictionary_note_unpatched(dictionary, dictionary_module(dictionary, table));
}

void capture_set_code(struct drain *drain, struct pool_reader *pool, code_view_vec views, bool some_has_gone)
{
	LOCK_SCOPE(&drain->lock);
	if (some_has_gone)
		drain_round(drain);
	code_views_replace(&pool->code, &drain->sink.dictionary, views);
	FEATURES_WITH(i, capture, change_code)
		FEATURES[i]->capture->change_code(&drain->sink, &pool->code);
}

void capture_add_guest(struct drain *drain, struct pool_reader *pool, uint32_t ticket,
		       const struct trace_process *process)
{
	LOCK_SCOPE(&drain->lock);
	struct guest guest = {
		.ticket = ticket,
		.pid = (pid_t)process->pid,
		.trace_process = number_process(&drain->sink, process, NULL),
	};
	VEC_PUSH(&pool->guests, guest);
}

pid_t capture_pid_of(struct drain *drain, struct pool_reader *pool, uint32_t ticket)
{
	// The owner's is fixed, and nearly every request is the owner's.
	if (!ticket)
		return pool->pid;
	LOCK_SCOPE(&drain->lock);
	return pool_reader_pid(pool, ticket);
}

static bool has_gone(const struct pool_reader *pool, const struct guest *guest)
{
	if (guest->gone || procfs_has_ended(guest->pid))
		return true;
	return guest->unwatched && syscall(SYS_kcmp, pool->pid, guest->pid, KCMP_VM, 0, 0) != 0;
}

bool capture_has_guest(struct drain *drain, struct pool_reader *pool)
{
	LOCK_SCOPE(&drain->lock);
	VEC_EACH(guest, &pool->guests) {
		guest->gone = has_gone(pool, guest);
		if (!guest->gone)
			return true;
	}
	return false;
}

void capture_begin_exec(struct drain *drain, struct pool_reader *pool, pid_t pid)
{
	bool is_guest = pid != pool->pid;
	LOCK_SCOPE(&drain->lock);
	pool_reader_read_names(pool, &drain->sink, is_guest ? pid : 0);
	pool->is_execing = !is_guest;
}

void capture_end_exec(struct drain *drain, struct pool_reader *pool, pid_t pid, bool happened)
{
	LOCK_SCOPE(&drain->lock);
	if (!happened) {
		pool->is_execing = false;
		return;
	}
	VEC_EACH(guest, &pool->guests)
		guest->gone |= guest->pid == pid;
	if (pid == pool->pid)
		drain_remove(drain, pool, END_PROCESS);
}

void capture_lose_sight(struct drain *drain, struct pool_reader *pool, pid_t pid)
{
	LOCK_SCOPE(&drain->lock);
	VEC_EACH(guest, &pool->guests)
		guest->unwatched |= guest->pid == pid;
}
