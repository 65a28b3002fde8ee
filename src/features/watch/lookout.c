#include "features/watch/lookout.h"

#include "base/units.h"
#include "features/locks/numbering.h"
#include "features/sched/capture.h"
#include "features/sched/syscalls.h"
#include "features/watch/clerk.h"
#include "features/watch/gauges.h"
#include "features/watch/suspects.h"

// The time between looks at the open calls is also at least so many times what one takes.
static const uint64_t LOOK_INTERVAL_NS = 100 * NS_PER_MS, RESTS_PER_LOOK = 1000;
// A thread's wait for a mutex has lasted so long before weft asks who has that.
static const uint64_t DEADLOCK_NS = 500 * NS_PER_MS;

// The runtime's words for waits that may be for work, and for those that are for a lock.
static const char *const IDLE_REASONS[] = {
	"IO wait",           "chan receive",           "select", "sync.Cond.Wait", "sync.WaitGroup.Wait",
	"select (no cases)", "chan receive (nil chan)"};
static const char *const LOCK_REASONS[] = {"semacquire", "sync.Mutex.Lock", "sync.RWMutex.Lock", "sync.RWMutex.RLock"};

struct lookout {
	struct call_visitor visitor;
	struct syscall_listener syscalls;
	struct sample_listener samples, *other_samples;
	struct demotion_listener demotions;
	struct snapshot_keeper keeper;

	struct drain *drain;
	struct clerk *clerk;
	struct live_walk *walk;
	struct suspects suspects;
	struct gauges gauges; // only if it has metrics
	struct map is_idle_by_reason;
	uint64_t looked_ns, look_cost_ns, needed_ns;
};

#define LOOKOUT_OF(pointer, field) ((struct lookout *)((uint8_t *)(pointer)-offsetof(struct lookout, field)))

static void see_call(struct call_visitor *visitor, const struct call *call)
{
	struct lookout *lookout = LOOKOUT_OF(visitor, visitor);
	suspects_judge_call(&lookout->suspects, call);
	if (lookout->gauges.metrics && suspects_function(&lookout->suspects, call->function)->is_kept)
		gauges_add_call(&lookout->gauges, call);
}

// Or NULL.
static const char *find_reason(const struct lookout *lookout, uint32_t text, const char *const *words, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (dictionary_find_text(&lookout->drain->sink.dictionary, words[i]) == text)
			return text == NO_INDEX ? NULL : words[i];
	return NULL;
}

static bool is_for_work(struct lookout *lookout, uint32_t reason)
{
	uint32_t known = map_get(&lookout->is_idle_by_reason, reason);
	if (known == NO_INDEX) {
		known = find_reason(lookout, reason, IDLE_REASONS, ARRAY_SIZE(IDLE_REASONS)) != NULL;
		map_put(&lookout->is_idle_by_reason, reason, known);
	}
	return known;
}

static void follow_task(struct lookout *lookout, const struct event_context *now)
{
	struct suspects *suspects = &lookout->suspects;
	struct park park;
	if (TASK_STATE_TO(now->event->detail) == TASK_WAITING) {
		if (!is_for_work(lookout, now->subject->reason))
			parks_begin(&suspects->parks, now->subject, now->time_ns);
		return;
	}
	if (!parks_end(&suspects->parks, now->subject, now->time_ns, suspects->least_ns, &park) ||
	    !lookout->gauges.metrics)
		return;
	const char *kind = find_reason(lookout, park.reason, LOCK_REASONS, ARRAY_SIZE(LOCK_REASONS));
	if (kind)
		gauges_add_task_wait(&lookout->gauges, kind, span_length_ns(park.span));
}

static void see_event(struct call_visitor *visitor, const struct event_context *now)
{
	struct lookout *lookout = LOOKOUT_OF(visitor, visitor);
	if (now->event->kind == EVENT_END)
		suspects_end_thread(&lookout->suspects, now->thread, now->time_ns);
	if (now->event->kind == EVENT_TASK_STATE && now->subject)
		follow_task(lookout, now);
}

static bool has_runtime(const struct code_views *code)
{
	VEC_EACH(view, &code->views)
		if (view->runtime)
			return true;
	return false;
}

static struct watched_thread *catch_up_with(struct lookout *lookout, struct thread_transcript *transcript,
					    uint64_t now_ns)
{
	struct watched_thread *thread = suspects_thread(&lookout->suspects, transcript->thread);
	if (transcript->has_news_of_loss)
		thread->blind_ns = now_ns;
	transcript->has_news_of_loss = false;
	return thread;
}

static void begin_syscall(struct syscall_listener *listener, const struct transcriber *at,
			  const struct heard_syscall *call)
{
	struct lookout *lookout = LOOKOUT_OF(listener, syscalls);
	struct watched_thread *thread = catch_up_with(lookout, at->thread, call->time_ns);
	enum lock_kind kind = call->lock == NO_INDEX ? LOCK_KIND_COUNT : locks_kind(at, call->lock);
	bool is_for_work = kind == LOCK_CONDITION || kind == LOCK_SEMAPHORE || kind == LOCK_FUTEX || kind == LOCK_IDLE;
	if (!thread->turns.count)
		thread->is_runtimes = has_runtime(at->code);
	turns_begin_syscall(&thread->turns, call->number, call->sp, is_for_work, call->time_ns);
	thread->mutex_since_ns = kind == LOCK_MUTEX ? call->time_ns : 0;
	if (lookout->gauges.metrics)
		gauges_begin_syscall(&lookout->gauges, at, call);
}

static void end_syscall(struct syscall_listener *listener, const struct transcriber *at, uint64_t time_ns,
			bool has_slept)
{
	struct lookout *lookout = LOOKOUT_OF(listener, syscalls);
	struct watched_thread *thread = suspects_thread(&lookout->suspects, at->thread->thread);
	turns_end_syscall(&thread->turns, time_ns, has_slept);
	thread->mutex_since_ns = thread->holder_tid = 0;
	thread->is_deadlocked = false;
	gauges_end_syscall(&lookout->gauges, at->thread->thread, time_ns);
}

static void hear_sample(struct sample_listener *listener, const uint32_t *functions, size_t count, uint64_t ns,
			unsigned flags)
{
	struct lookout *lookout = LOOKOUT_OF(listener, samples);
	lookout->other_samples->hear(lookout->other_samples, functions, count, ns, flags);
	if (lookout->gauges.metrics && !(flags & SAMPLE_IN_WEFT))
		gauges_add_sample(&lookout->gauges, count ? functions[0] : NO_INDEX, ns);
}

static void hear_demotion(struct demotion_listener *listener, const struct trace_demotion *demotion)
{
	struct suspects *suspects = &LOOKOUT_OF(listener, demotions)->suspects;
	suspects_function(suspects, demotion->function)->habit.changed_ns = demotion->time_ns;
}

static void look_at_threads(struct lookout *lookout, uint64_t now_ns)
{
	VEC_EACH(reader, &lookout->drain->readers) {
		for (size_t i = 0; i < (*reader)->streams.count; i++) {
			struct transcriber at = {.sink = &lookout->drain->sink,
						 .code = &(*reader)->code,
						 .thread = pool_reader_thread(*reader, i)};
			struct watched_thread *thread = catch_up_with(lookout, at.thread, now_ns);
			thread->is_blind = pool_reader_lacks_block(*reader, i);
			if (thread->mutex_since_ns && now_ns > thread->mutex_since_ns + DEADLOCK_NS &&
			    !thread->is_deadlocked)
				thread->holder_tid = syscalls_find_holder(&at);
		}
	}
}

static void look(struct lookout *lookout, uint64_t now_ns)
{
	encoder_flush(&lookout->drain->sink.encoder);
	uint64_t start_ns = thread_cpu_ns();
	look_at_threads(lookout, now_ns);
	suspects_judge_turns(&lookout->suspects, now_ns);
	lookout->needed_ns = MIN(suspects_judge_open(&lookout->suspects, lookout->walk, now_ns), now_ns);
	suspects_find_deadlocks(&lookout->suspects, now_ns);
	lookout->look_cost_ns = thread_cpu_ns() - start_ns;
	lookout->looked_ns = now_ns;
	if (!lookout->gauges.metrics)
		return;
	gauges_measure(&lookout->gauges);
	lookout->gauges.metrics->skipped_snapshots = lookout->suspects.alerts.skipped;
}

static void review(struct snapshot_keeper *keeper, bool is_last)
{
	struct lookout *lookout = LOOKOUT_OF(keeper, keeper);
	struct drain *drain = lookout->drain;
	struct alerts *alerts = &lookout->suspects.alerts;
	uint64_t now_ns = clock_latest_ns(&drain->sink.clock);
	if (is_last || now_ns >= lookout->looked_ns + MAX(LOOK_INTERVAL_NS, RESTS_PER_LOOK * lookout->look_cost_ns))
		look(lookout, now_ns);
	drain->flight.needed_ns = MIN(lookout->needed_ns, alerts_earliest_ns(alerts));
	if (!drain->snapshots.cause && alerts_are_ripe(alerts, now_ns, is_last))
		snapshots_ask(&drain->snapshots, must_strdup("an incident"));
}

static void hear_request(struct snapshot_keeper *keeper, struct snapshot_request request)
{
	struct lookout *lookout = LOOKOUT_OF(keeper, keeper);
	uint64_t now_ns = monotonic_ns() - lookout->drain->sink.clock.origin.ns;
	struct alert alert = {
		.reason = request.pid ? REASON_CRASH : REASON_SIGNAL,
		.stall = {.from_ns = now_ns, .to_ns = now_ns, .function = NO_INDEX},
		.pid = request.pid,
		.signal = request.signal,
	};
	free(request.cause);
	alerts_add(&lookout->suspects.alerts, alert, now_ns);
}

struct parcel {
	struct clerk *clerk;
	alert_vec alerts;
};

static void deliver(const struct snapshot *snapshot, void *context)
{
	AUTO_FREE struct parcel *parcel = context;
	error_destroy(snapshot->error);
	clerk_send(parcel->clerk, &parcel->alerts, &snapshot->chunks);
	VEC_FREE(&parcel->alerts);
}

static char *describe(const alert_vec *alerts)
{
	enum reason worst = REASON_SIGNAL;
	VEC_EACH(alert, alerts)
		worst = MAX(worst, alert->reason);
	return must_format("weft watch found an incident (%s)", reason_name(worst));
}

static void address(struct snapshot_keeper *keeper, struct snapshot *snapshot)
{
	struct lookout *lookout = LOOKOUT_OF(keeper, keeper);
	uint64_t now_ns = clock_latest_ns(&lookout->drain->sink.clock);
	struct parcel *parcel = NEW(struct parcel);
	*parcel = (struct parcel){.clerk = lookout->clerk, .alerts = alerts_take(&lookout->suspects.alerts, now_ns)};
	VEC_EACH(alert, &parcel->alerts)
		alert->stall.to_ns = alert->stall.goes_on ? now_ns : alert->stall.to_ns;
	free(snapshot->cause);
	snapshot->cause = describe(&parcel->alerts);
	snapshot->deliver = deliver;
	snapshot->context = parcel;
}

static struct error *begin(struct session *session, struct capture_settings *capture)
{
	const struct watch_settings *settings = watch_settings(&session->options->selection);
	if (!settings->clerk)
		return NULL;
	struct lookout *lookout = NEW(struct lookout);
	*lookout = (struct lookout){
		.visitor = {.leave = see_call, .on_event = see_event},
		.syscalls = {.begin = begin_syscall, .end = end_syscall},
		.samples = {.hear = hear_sample},
		.demotions = {.hear = hear_demotion},
		.keeper = {.review = review, .hear = hear_request, .address = address},
		.drain = &session->drain,
		.clerk = settings->clerk,
		.suspects = {.sink = &session->drain.sink, .least_ns = settings->least_ns},
		.gauges = {.metrics = settings->metrics, .session = session},
	};
	capture->features[FEATURE_WATCH] = lookout;
	capture->keeper = &lookout->keeper;
	return NULL;
}

static void start(struct sink *sink)
{
	struct lookout *lookout = sink->features[FEATURE_WATCH];
	if (!lookout)
		return;
	sink_add_walk(sink, &lookout->visitor);
	lookout->walk = VEC_LAST(&sink->walks);
	sched_set_listener(sink, &lookout->syscalls);
	lookout->other_samples = sink->sample_listener;
	sink->sample_listener = &lookout->samples;
	sink->demotion_listener = &lookout->demotions;
}

static void end_process(struct sink *sink, const struct code_views *code, enum end_reason reason)
{
	(void)reason;
	struct lookout *lookout = sink->features[FEATURE_WATCH];
	if (!lookout || !has_runtime(code))
		return;
	encoder_flush(&sink->encoder);
	parks_forget(&lookout->suspects.parks, code->trace_process);
}

static void deinit_sink(void *state)
{
	struct lookout *lookout = state;
	suspects_deinit(&lookout->suspects);
	gauges_deinit(&lookout->gauges);
	map_deinit(&lookout->is_idle_by_reason);
}

const struct probe_hooks watch_probe_hooks = {.settings_size = sizeof(struct watch_settings)};
const struct control_hooks watch_control_hooks = {.begin = begin};
const struct capture_hooks watch_capture_hooks = {
	.start = start, .end_process = end_process, .deinit_sink = deinit_sink};
