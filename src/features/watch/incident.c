#include "features/watch/incident.h"

#include "base/demangle.h"
#include "base/units.h"
#include "features/why/results.h"
#include "features/why/words.h"
#include "present/escape.h"

enum {
	// A longer path would fill the folder. `weft why` can give it from the trace.
	MOST_PIECES_WRITTEN = 2000,
	FRAMES_OF_CRASH = 3,
};

static struct listed_incident begin_listed(const struct trace *trace, enum reason reason, uint64_t time_ns)
{
	return (struct listed_incident){
		.time = must_strdup(label_moment(trace->start.wall_ns + time_ns).text),
		.reason = must_strdup(reason_name(reason)),
		.duration_ns = UINT64_MAX,
	};
}

void incident_of_stall(struct incident *incident, const struct inquiry *inquiry, explanation_vec calls,
		       enum reason reason)
{
	struct trace *trace = inquiry->trace;
	const struct explanation *first = calls.items;
	const struct cause *cause = first->causes.count ? first->causes.items : NULL;
	*incident = (struct incident){
		.listed = begin_listed(trace, reason, first->call.start_ns),
		.summary = words_for_call(inquiry, first),
		.state = cause ? state_name(cause->state) : NULL,
		.pid = trace_pid_of(trace, first->call.thread),
		.tid = trace->threads.items[first->call.thread].tid,
		.inquiry = *inquiry,
	};
	incident->inquiry.calls = calls;
	incident->listed.function = must_strdup(trace_function_name(trace, first->call.function));
	incident->listed.duration_ns = first->call.duration_ns;
	incident->listed.cause =
		cause ? words_for_state_and_place(inquiry, cause) : must_strdup("nothing that its usual calls lack");
}

// Finds the thread of a process that was the last to do anything, of those that were not asleep at its end.
struct last_thread {
	struct call_visitor visitor;
	struct thread_news {
		uint64_t time_ns;
		bool is_asleep;
		index_vec calls; // that were open at its end, innermost first
	} * threads;
};

static void see_call(struct call_visitor *visitor, const struct call *call)
{
	struct thread_news *thread = &((struct last_thread *)visitor)->threads[call->thread];
	if (call->outcome == OUTCOME_UNFINISHED)
		VEC_PUSH(&thread->calls, call->function);
	thread->time_ns =
		MAX(thread->time_ns, call->outcome == OUTCOME_UNFINISHED ? call->frame->start_ns : call->time_ns);
}

static void see_event(struct call_visitor *visitor, const struct event_context *now)
{
	struct thread_news *thread = &((struct last_thread *)visitor)->threads[now->thread];
	if (now->event->kind == EVENT_SYSCALL || now->event->kind == EVENT_SYSCALL_END)
		thread->is_asleep = now->event->kind == EVENT_SYSCALL;
}

// Returns the innermost timed calls, as in "a < b", or NULL. The caller frees it.
static char *find_last_place(struct incident *incident)
{
	struct trace *trace = incident->inquiry.trace;
	AUTO_FREE struct thread_news *threads = NEW_ARRAY(struct thread_news, trace->threads.count);
	struct last_thread search = {.visitor = {.leave = see_call, .on_event = see_event}, .threads = threads};
	calls_walk(trace, &FILTER_EVERYTHING, &search.visitor);
	const struct thread_news *last = NULL;
	for (uint32_t i = 0; i < trace->threads.count; i++) {
		bool is_candidate =
			trace_pid_of(trace, i) == incident->pid && threads[i].calls.count && !threads[i].is_asleep;
		if (is_candidate && (!last || threads[i].time_ns > last->time_ns))
			last = &threads[i];
	}
	char *place = NULL;
	for (size_t i = 0; last && i < MIN(last->calls.count, FRAMES_OF_CRASH); i++) {
		AUTO_FREE char *before = place;
		AUTO_FREE char *name = demangle_shorten(trace_function_name(trace, last->calls.items[i]));
		place = must_format("%s%s%s", before ? before : "", before ? " < " : "", name);
	}
	if (last)
		incident->listed.function = must_strdup(trace_function_name(trace, last->calls.items[0]));
	for (size_t i = 0; i < trace->threads.count; i++)
		VEC_FREE(&threads[i].calls);
	return place;
}

static void describe_crash(struct incident *incident, const struct alert *alert)
{
	AUTO_FREE char *place = find_last_place(incident);
	AUTO_FREE char *guess =
		place ? must_format(" The last of its threads to run was within %s, as far as its calls were timed.",
				    place)
		      : must_strdup("");
	incident->listed.cause =
		must_format("killed by SIG%s (%s)", sigabbrev_np(alert->signal), strsignal(alert->signal));
	incident->summary = must_format("Process %u was %s.%s", alert->pid, incident->listed.cause, guess);
}

void incident_of_alert(struct incident *incident, const struct inquiry *inquiry, const struct alert *alert)
{
	*incident = (struct incident){
		.listed = begin_listed(inquiry->trace, alert->reason, alert->stall.from_ns),
		.pid = alert->pid,
		.inquiry = *inquiry,
	};
	if (alert->reason == REASON_CRASH)
		return describe_crash(incident, alert);
	incident->listed.cause = must_strdup("asked for by SIGUSR1");
	incident->summary = must_strdup("weft got SIGUSR1.");
}

void incident_deinit(struct incident *incident)
{
	free(incident->summary);
}

static const char *find_advice(const struct inquiry *inquiry)
{
	return inquiry->calls.count ? words_for_lack(inquiry, &inquiry->calls.items[0].causes) : NULL;
}

void incident_write_text(FILE *out, const struct incident *incident)
{
	const struct inquiry *inquiry = &incident->inquiry;
	const struct trace_start *start = &inquiry->trace->start;
	AUTO_FREE char *heading = must_format("%s on %s, at %s", start->command, start->host, incident->listed.time);
	escape_print(out, heading);
	fputs("\n\n", out);
	if (incident->listed.duration_ns == UINT64_MAX) {
		escape_print(out, incident->summary);
		fputs(inquiry->calls.count ? "\n\nThese calls stood out before that.\n\n" : "\n", out);
	}
	results_print_calls(out, inquiry);
	if (find_advice(inquiry))
		fprintf(out, "\nNote: %s.\n", find_advice(inquiry));
}

static bool has_short_paths(const struct inquiry *inquiry)
{
	size_t pieces = 0;
	VEC_EACH(explained, &inquiry->calls)
		pieces += explained->path.end - explained->path.first;
	return pieces <= MOST_PIECES_WRITTEN;
}

void incident_write_json(FILE *out, const struct incident *incident)
{
	const struct inquiry *inquiry = &incident->inquiry;
	struct json json = {.out = out};
	json_open(&json, NULL, '{');
	json_open(&json, "incident", '{');
	json_string(&json, "time", incident->listed.time);
	json_string(&json, "reason", incident->listed.reason);
	json_string(&json, "name", incident->listed.function);
	json_optional(&json, "duration_ns", incident->listed.duration_ns);
	json_string(&json, "cause", incident->listed.cause);
	json_string(&json, "state", incident->state);
	json_string(&json, "summary", incident->summary);
	json_string(&json, "host", inquiry->trace->start.host);
	json_string(&json, "command", inquiry->trace->start.command);
	json_optional(&json, "pid", incident->pid ? incident->pid : JSON_NULL);
	json_optional(&json, "tid", incident->tid ? incident->tid : JSON_NULL);
	json_close(&json, '}');
	results_calls_json(&json, inquiry, has_short_paths(inquiry));
	json_string(&json, "advice", find_advice(inquiry));
	json_bool(&json, "complete", inquiry->summary.complete);
	json_number(&json, "lost_events", inquiry->summary.lost_events);
	json_close(&json, '}');
}
