#include "features/why/words.h"

#include <inttypes.h>
#include <stdarg.h>

#include "base/prefix.h"
#include "base/units.h"
#include "features/locks/records.h"
#include "model/hooks.h"
#include "present/stacks.h"

enum {
	FRAMES_OF_CAUSE = 3,
	FRAMES_OF_BARE_WAIT = 5,
	HOPS_IN_SENTENCE = 6,
};

static void append(char **text, const char *format, ...) PRINTF_LIKE(2);

static void append(char **text, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	AUTO_FREE char *more = NULL;
	if (vasprintf(&more, format, arguments) < 0)
		out_of_memory();
	va_end(arguments);
	AUTO_FREE char *before = *text;
	*text = must_format("%s%s", before ? before : "", more);
}

char *words_for_actor(const struct history *history, uint32_t index, uint32_t home)
{
	struct trace *trace = history->trace;
	const struct actor *actor = &history->actors.items[index];
	AUTO_FREE char *program = trace_program_name(trace, actor->process);
	uint32_t pid = trace->processes.items[actor->process].pid;
	bool is_abroad = pid != trace->processes.items[home].pid;
	char *text = NULL;
	if (actor->task_id) {
		append(&text, "%s %" PRIu64, task_terms()->noun, actor->task_id);
	} else {
		const struct trace_thread *thread = &trace->threads.items[index];
		if (is_abroad && thread->tid == pid)
			return must_format("process %u (%s)", pid, program);
		append(&text, "thread %u", thread->tid);
		if (*thread->name && strncmp(thread->name, program, strlen(thread->name)) != 0)
			append(&text, " (%s)", thread->name);
	}
	if (is_abroad)
		append(&text, " of process %u (%s)", pid, program);
	return text;
}

// Go's own packages for waiting lie between a program and its runtime.
static bool is_gos_plumbing(const char *name)
{
	static const char *const packages[] = {"syscall.", "internal/", "os.",    "os/exec.", "net.",
					       "net/",     "io.",       "bufio.", "time."};
	return starts_with_any(name, packages, ARRAY_SIZE(packages));
}

// Appends " in" and the innermost of the program's own functions that have names, the first with its place in the
// source, and then the innermost interpreted one if it is not among them. With none of those, it is the innermost that
// there is.
static void append_place(char **text, const struct history *history, uint32_t stack, unsigned most)
{
	struct trace *trace = history->trace;
	uint32_t second_best = NO_INDEX, last = NO_INDEX;
	unsigned shown = 0;
	bool has_script = false, has_gap = false;
	for (uint32_t at = stack; at && (shown < most || !has_script);
	     at = stack_table_top(&history->stacks, at)->caller) {
		uint32_t index = stack_table_top(&history->stacks, at)->function;
		if (!stack_function_is_own(trace, index))
			continue;
		if (trace_function_is_nameless(trace, index) || is_gos_plumbing(trace_function_name(trace, index))) {
			second_best = second_best == NO_INDEX ? index : second_best;
			continue;
		}
		if (index == last)
			continue;
		last = index;
		bool is_first_script = !has_script && trace_is_interpreted(trace, index);
		has_script |= is_first_script;
		if (shown >= most && !is_first_script) {
			has_gap = true;
			continue;
		}
		const struct trace_function *function = &trace->functions.items[index];
		AUTO_FREE char *name = stack_short_name(trace, index);
		append(text, "%s%s", has_gap ? " < ... < " : shown ? " < " : " in ", name);
		if ((!shown++ || is_first_script) && function->file && function->line)
			append(text, " (%s:%u)", basename(function->file), function->line);
	}
	if (shown || !stack)
		return;
	AUTO_FREE char *name = stack_short_name(
		trace, second_best != NO_INDEX ? second_best : stack_table_top(&history->stacks, stack)->function);
	append(text, " in %s", name);
}

const char *words_for_remark(enum remark remark)
{
	static const char *const words[REMARK_COUNT] = {
		[REMARK_RIVAL] = "waiting for a CPU that was busy",
		[REMARK_ASSIST] = "assisting the garbage collector",
		[REMARK_WORLD_STOPPED] = "a pause of the garbage collector, begun",
		[REMARK_HOLDS_UP_STOP] = "a pause of the garbage collector, held up",
		[REMARK_GC_WORKER] = "losing its CPU to the garbage collector",
		[REMARK_STARTING] = "starting a thread or a program",
		[REMARK_NOT_RECORDED] = "running or waiting",
		[REMARK_BEFORE_TRACE] = "something before the snapshot",
		[REMARK_WEFT] = "waiting for weft's recorder",
		[REMARK_UNCHECKED] = "a system call that may have slept",
		[REMARK_CIRCLE] = "waiting in a circle, as in a deadlock,",
	};
	return words[remark];
}

static void append_unknown(char **text, const struct history *history, const struct spell *spell)
{
	append(text, "waiting");
	if (spell->lock != NO_INDEX) {
		AUTO_FREE char *lock = lock_name(history->trace, spell->lock);
		append(text, " on %s", lock);
	}
	if (spell->waker_name)
		append(text, " for %s, which was not traced,", spell->waker_name);
	else if (spell->by_interrupt)
		append(text, " for an interrupt");
	else
		append(text, " for something that the trace does not show");
}

static void append_state(char **text, const struct history *history, enum state state, const struct piece *piece)
{
	static const char *const words[STATE_COUNT] = {
		[STATE_RUNNING] = "running",
		[STATE_RUNNABLE] = "waiting for a CPU",
		[STATE_SLEEPING] = "sleeping",
		[STATE_DISK] = "waiting for the disk",
		[STATE_NETWORK] = "waiting for the network",
		[STATE_FAULTS] = "page faults",
		[STATE_THROTTLED] = "being throttled by its cgroup's CPU limit",
		[STATE_GC] = "waiting for the garbage collector",
		[STATE_UNKNOWN] = "something unknown",
	};
	const struct spell *spell = piece->spell;
	if (piece->remark != REMARK_NONE)
		append(text, "%s", words_for_remark(piece->remark));
	else if (state == STATE_UNKNOWN && spell)
		append_unknown(text, history, spell);
	else
		append(text, "%s", words[state]);
	if (state == STATE_RUNNABLE && spell && spell->rival_name)
		append(text, ", which %s had,", spell->rival_name);
	bool names_call = state == STATE_DISK || state == STATE_NETWORK || state == STATE_UNKNOWN;
	if (names_call && piece->remark == REMARK_NONE && spell && spell->reason)
		append(text, " (%s)", spell->reason);
}

char *words_for_state_and_place(const struct inquiry *inquiry, const struct cause *cause)
{
	char *text = NULL;
	append_state(&text, &inquiry->history, cause->state, &inquiry->paths.pieces.items[cause->piece]);
	append_place(&text, &inquiry->history, cause->stack, FRAMES_OF_CAUSE);
	return text;
}

char *words_for_cause(const struct inquiry *inquiry, const struct cause *cause, uint32_t home)
{
	const struct piece *piece = &inquiry->paths.pieces.items[cause->piece];
	char *text = words_for_state_and_place(inquiry, cause);
	if (piece->hop == NO_INDEX)
		return text;
	AUTO_FREE char *who = words_for_actor(&inquiry->history, piece->actor, home);
	append(&text, ", on %s", who);
	return text;
}

char *words_for_hop(const struct inquiry *inquiry, const struct hop *hop)
{
	const struct spell *spell = hop->spell;
	char *text = NULL;
	if (!spell)
		return must_strdup("to be started");
	if (spell->lock != NO_INDEX) {
		const struct trace_lock *lock = &trace_locks(inquiry->trace)->items[spell->lock];
		if (lock->name)
			append(&text, "on %s", lock->name);
		else if (lock->kind == LOCK_JOIN || lock->kind == LOCK_SELECT)
			append(&text, "at a %s", lock_kind_name(lock->kind));
		else
			append(&text, "on %s 0x%" PRIx64,
			       lock_kind_name(lock->kind == LOCK_IDLE ? LOCK_FUTEX : lock->kind), lock->address);
	} else if (hop->channel) {
		append(&text, "on %s", hop->channel);
	} else if (spell->kind == SPELL_ASLEEP || spell->kind == SPELL_BLOCKED) {
		append(&text, "(%s)", spell->reason ? spell->reason : "blocked");
	} else {
		append(&text, "to run");
	}
	// With no object to name, only the callers say what the wait was for.
	bool has_object = spell->lock != NO_INDEX || hop->channel;
	append_place(&text, &inquiry->history, spell->stack, has_object ? 1 : FRAMES_OF_BARE_WAIT);
	return text;
}

index_vec words_list_chain(const struct inquiry *inquiry, const struct piece *piece)
{
	const struct hop *hops = inquiry->paths.hops.items;
	index_vec chain = {0};
	for (uint32_t at = piece->hop; at != NO_INDEX; at = hops[at].before)
		VEC_PUSH(&chain, at);
	for (size_t i = 0; i < chain.count / 2; i++) {
		uint32_t inner = chain.items[i];
		chain.items[i] = chain.items[chain.count - 1 - i];
		chain.items[chain.count - 1 - i] = inner;
	}
	return chain;
}

static void append_chain(char **text, const struct inquiry *inquiry, const struct piece *piece, uint32_t home)
{
	const struct hop *hops = inquiry->paths.hops.items;
	AUTO_VEC index_vec chain = words_list_chain(inquiry, piece);
	// The cause's words have told of the last wait, if that was for a CPU.
	uint32_t last = chain.count && piece->remark == REMARK_RIVAL ? hops[VEC_POP(&chain)].actor : piece->actor;
	for (size_t i = 0; i < MIN(chain.count, HOPS_IN_SENTENCE); i++) {
		uint32_t next = i + 1 < chain.count ? hops[chain.items[i + 1]].actor : last;
		AUTO_FREE char *wait = words_for_hop(inquiry, &hops[chain.items[i]]);
		AUTO_FREE char *whom = words_for_actor(&inquiry->history, next, home);
		append(text, "%s waited %s for %s", i ? ", which" : ": the call", wait, whom);
	}
	if (chain.count > HOPS_IN_SENTENCE)
		append(text, ", and so on for %zu more", chain.count - HOPS_IN_SENTENCE);
}

static void append_main_cause(char **text, const struct inquiry *inquiry, const cause_vec *causes, uint64_t excess_ns,
			      uint32_t home)
{
	if (!causes->count)
		return;
	const struct cause *cause = causes->items;
	AUTO_FREE char *words = words_for_cause(inquiry, cause, home);
	unsigned percent = (unsigned)(100 * (double)cause->excess_ns / (double)MAX(excess_ns, cause->excess_ns) + 0.5);
	append(text, " %s of that (%u%%) went to %s", label_duration(MIN(cause->excess_ns, excess_ns)).text, percent,
	       words);
	append_chain(text, inquiry, &inquiry->paths.pieces.items[cause->piece], home);
	append(text, ".");
}

// Durations are known to within a thirtieth.
static bool is_usual(uint64_t duration_ns, uint64_t usual_ns)
{
	return duration_ns <= usual_ns + usual_ns / 16;
}

char *words_for_call(const struct inquiry *inquiry, const struct explanation *explained)
{
	const struct found_call *call = &explained->call;
	char *text = stack_short_name(inquiry->trace, call->function);
	uint64_t excess_ns = call->duration_ns;
	bool has_ended = call->outcome != OUTCOME_UNFINISHED;
	const char *verb = has_ended ? "took" : "had not returned after";
	if (call->is_part)
		verb = has_ended ? "was held up for" : "had been held up for";
	append(&text, " %s %s%s", verb, call->began_earlier ? "at least " : "", label_duration(call->duration_ns).text);
	if (call->is_part) {
		append(&text, ".");
	} else if (explained->usual_ns == UINT64_MAX) {
		append(&text, ", and has no other call to be compared with.");
	} else if (is_usual(call->duration_ns, explained->usual_ns)) {
		append(&text, ", which is no longer than usual (%s).", label_duration(explained->usual_ns).text);
		return text;
	} else {
		excess_ns -= explained->usual_ns;
		append(&text, ", %s more than its usual %s.", label_duration(excess_ns).text,
		       label_duration(explained->usual_ns).text);
	}
	append_main_cause(&text, inquiry, &explained->causes, excess_ns,
			  trace_process_of(inquiry->trace, call->thread));
	return text;
}

char *words_for_tail(const struct inquiry *inquiry)
{
	const struct tail *tail = &inquiry->tail;
	const struct found_call *worst = &inquiry->calls.items[0].call;
	bool is_one_function = true;
	VEC_EACH(explained, &inquiry->calls)
		is_one_function &= explained->call.function == worst->function;
	AUTO_FREE char *name =
		is_one_function ? stack_short_name(inquiry->trace, worst->function) : must_strdup("those functions");
	char *text = must_strdup("The ");
	if (inquiry->calls.count < tail->count)
		append(&text, "slowest %s of the ", label_count(inquiry->calls.count).text);
	append(&text, "%s of %s above p99 took %s on average", label_things(tail->count, "call").text, name,
	       label_duration(tail->duration_ns).text);
	if (is_usual(tail->duration_ns, tail->usual_ns)) {
		append(&text, ", which is no longer than the median (%s).", label_duration(tail->usual_ns).text);
		return text;
	}
	uint64_t excess_ns = tail->duration_ns - tail->usual_ns;
	append(&text, ", %s more than the median of %s.", label_duration(excess_ns).text,
	       label_duration(tail->usual_ns).text);
	append_main_cause(&text, inquiry, &tail->causes, excess_ns, trace_process_of(inquiry->trace, worst->thread));
	return text;
}

const char *words_for_lack(const struct inquiry *inquiry, const cause_vec *causes)
{
	const struct trace_start *start = &inquiry->trace->start;
	if (!(start->features & RECORDED_SCHED))
		return "this trace does not show what threads waited for; record with --waits to follow that";
	if (!(start->features & (RECORDED_CHANNELS | RECORDED_SOME_CHANNELS)))
		return "this trace may not show who held a lock, or who wrote to a pipe or a socket; record with "
		       "--waits "
		       "to follow those";
	enum state state = causes->count ? causes->items[0].state : STATE_SLEEPING;
	enum remark remark = causes->count ? inquiry->paths.pieces.items[causes->items[0].piece].remark : REMARK_NONE;
	if (remark == REMARK_BEFORE_TRACE)
		return "the call began before the snapshot; a larger --flight keeps more";
	if (state == STATE_UNKNOWN && remark == REMARK_NONE && start->kernel != KERNEL_BPF)
		return "only --kernel bpf shows who ended every wait; 'weft doctor' says how to get it";
	if (state == STATE_RUNNING && !causes->items[0].stack)
		return "no traced function or sample shows where that thread ran; trace more functions, or add "
		       "--sample 1000";
	if (state == STATE_RUNNING && start->kernel == KERNEL_NONE)
		return "without the kernel's events, waiting for a CPU or a page counts as running; 'weft doctor' says "
		       "how "
		       "to get them";
	return NULL;
}
