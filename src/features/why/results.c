#include "features/why/results.h"

#include <inttypes.h>

#include "base/demangle.h"
#include "base/units.h"
#include "features/why/words.h"
#include "model/hooks.h"
#include "present/escape.h"
#include "present/stacks.h"

enum {
	LINE_WIDTH = 100,
	CAUSES_OF_CALL = 4,
	CAUSES_OF_TAIL = 10,
};

static void actor_json(struct json *json, const struct history *history, uint32_t index, uint64_t time_ns)
{
	const struct trace *trace = history->trace;
	const struct actor *actor = &history->actors.items[index];
	uint32_t thread = history_thread_at(history, index, time_ns);
	json_number(json, "pid", trace->processes.items[actor->process].pid);
	json_optional(json, "tid", thread == NO_INDEX ? JSON_NULL : trace->threads.items[thread].tid);
	json_optional(json, task_terms()->noun, actor->task_id ? actor->task_id : JSON_NULL);
}

static void write_stack(struct json *json, const struct history *history, uint32_t stack)
{
	stack_json(json, history->trace, "stack", history->stacks.frames.items, stack);
}

static void chain_json(struct json *json, const struct inquiry *inquiry, const struct piece *piece)
{
	AUTO_VEC index_vec chain = words_list_chain(inquiry, piece);
	json_open(json, "chain", '[');
	VEC_EACH(at, &chain) {
		const struct hop *hop = &inquiry->paths.hops.items[*at];
		AUTO_FREE char *wait = words_for_hop(inquiry, hop);
		json_open(json, NULL, '{');
		actor_json(json, &inquiry->history, hop->actor, piece->start_ns);
		json_string(json, "waited", wait);
		write_stack(json, &inquiry->history, hop->spell ? hop->spell->stack : 0);
		json_close(json, '}');
	}
	json_close(json, ']');
}

static void causes_json(struct json *json, const struct inquiry *inquiry, const cause_vec *causes, uint32_t home)
{
	json_open(json, "causes", '[');
	VEC_EACH(cause, causes) {
		const struct piece *piece = &inquiry->paths.pieces.items[cause->piece];
		AUTO_FREE char *words = words_for_cause(inquiry, cause, home);
		json_open(json, NULL, '{');
		json_string(json, "state", state_name(cause->state));
		write_stack(json, &inquiry->history, cause->stack);
		actor_json(json, &inquiry->history, piece->actor, piece->start_ns);
		json_number(json, "ns", cause->ns);
		json_number(json, "excess_ns", cause->excess_ns);
		json_string(json, "description", words);
		chain_json(json, inquiry, piece);
		json_close(json, '}');
	}
	json_close(json, ']');
}

static void path_json(struct json *json, const struct inquiry *inquiry, struct piece_range path)
{
	json_open(json, "path", '[');
	for (size_t i = path.first; i < path.end; i++) {
		const struct piece *piece = &inquiry->paths.pieces.items[i];
		json_open(json, NULL, '{');
		actor_json(json, &inquiry->history, piece->actor, piece->start_ns);
		json_string(json, "state", state_name(piece->state));
		json_number(json, "start_ns", piece->start_ns);
		json_number(json, "duration_ns", piece->end_ns - piece->start_ns);
		write_stack(json, &inquiry->history, piece->stack);
		json_close(json, '}');
	}
	json_close(json, ']');
}

static uint32_t home_of(const struct inquiry *inquiry, const struct explanation *explained)
{
	return trace_process_of(inquiry->trace, explained->call.thread);
}

void results_calls_json(struct json *json, const struct inquiry *inquiry, bool with_paths)
{
	struct trace *trace = inquiry->trace;
	json_open(json, "calls", '[');
	VEC_EACH(explained, &inquiry->calls) {
		const struct found_call *call = &explained->call;
		AUTO_FREE char *summary = words_for_call(inquiry, explained);
		json_open(json, NULL, '{');
		json_signed(json, "id", call->id);
		json_string(json, "name", trace_function_name(trace, call->function));
		json_number(json, "pid", trace_pid_of(trace, call->thread));
		json_number(json, "tid", trace->threads.items[call->thread].tid);
		json_optional(json, task_terms()->noun, call->task_id ? call->task_id : JSON_NULL);
		json_number(json, "start_ns", call->start_ns);
		json_number(json, "duration_ns", call->duration_ns);
		json_number(json, "corrected_ns", call->corrected_ns);
		json_optional(json, "usual_ns", explained->usual_ns);
		json_string(json, "outcome", outcome_name(call->outcome));
		json_string(json, "summary", summary);
		if (explained->is_echo)
			json_signed(json, "same_cause_as", explained->leader_id);
		causes_json(json, inquiry, &explained->causes, home_of(inquiry, explained));
		if (with_paths)
			path_json(json, inquiry, explained->path);
		json_close(json, '}');
	}
	json_close(json, ']');
}

void results_tail_json(struct json *json, const struct inquiry *inquiry)
{
	bool has_calls = inquiry->calls.count;
	AUTO_FREE char *summary = has_calls ? words_for_tail(inquiry) : NULL;
	json_string(json, "summary", summary);
	json_number(json, "tail_calls", inquiry->tail.count);
	json_number(json, "explained_calls", inquiry->calls.count);
	json_optional(json, "duration_ns", has_calls ? inquiry->tail.duration_ns : JSON_NULL);
	json_optional(json, "usual_ns", has_calls ? inquiry->tail.usual_ns : JSON_NULL);
	causes_json(json, inquiry, &inquiry->tail.causes, has_calls ? home_of(inquiry, inquiry->calls.items) : 0);
}

// Breaks lines between words.
static void print_paragraph(FILE *out, const char *raw)
{
	AUTO_FREE char *text = escape_text(raw, "");
	size_t column = 0;
	for (char *rest = text, *word; (word = strsep(&rest, " "));) {
		bool is_full = column && column + 1 + text_width(word) > LINE_WIDTH;
		fprintf(out, "%s%s", is_full ? "\n" : column ? " " : "", word);
		column = (is_full || !column ? 0 : column + 1) + text_width(word);
	}
	fputc('\n', out);
}

static void print_causes(FILE *out, const struct inquiry *inquiry, const cause_vec *causes, size_t most, uint32_t home)
{
	const struct history *history = &inquiry->history;
	if (causes->count)
		fprintf(out, "\n  %9s  %9s  %-9s  %s\n", "Excess", "Usual", "State", "Where");
	for (size_t i = 0; i < MIN(causes->count, most); i++) {
		const struct cause *cause = &causes->items[i];
		AUTO_FREE char *who = words_for_actor(history, inquiry->paths.pieces.items[cause->piece].actor, home);
		AUTO_FREE char *line = stack_line(inquiry->trace, history->stacks.frames.items, cause->stack);
		fprintf(out, "  %9s  %9s  %-9s  ", label_duration(cause->excess_ns).text,
			label_duration(cause->ns - MIN(cause->excess_ns, cause->ns)).text, state_name(cause->state));
		escape_print(out, who);
		const char *remark = words_for_remark(inquiry->paths.pieces.items[cause->piece].remark);
		fprintf(out, ": %s\n", remark && !cause->stack ? remark : line);
	}
}

static void print_heading(FILE *out, const struct inquiry *inquiry, const struct explanation *explained)
{
	const struct found_call *call = &explained->call;
	AUTO_FREE char *who = call->task_id
				      ? must_format("%s %" PRIu64, task_terms()->noun, call->task_id)
				      : words_for_actor(&inquiry->history, call->thread, home_of(inquiry, explained));
	fprintf(out, "\n  Call %" PRId64 ", at %s, on ", call->id, label_duration(call->start_ns).text);
	escape_print(out, who);
	uint64_t cost_ns = call->duration_ns - MIN(call->corrected_ns, call->duration_ns);
	if (cost_ns > call->duration_ns / 10)
		fprintf(out, "; %s of its time is weft's own cost", label_duration(cost_ns).text);
	fputc('\n', out);
}

static void print_echo(FILE *out, const struct inquiry *inquiry, const struct explanation *explained)
{
	AUTO_FREE char *name = demangle_shorten(trace_function_name(inquiry->trace, explained->call.function));
	AUTO_FREE char *text = must_format("What held up call %" PRId64 " also made call %" PRId64 ", of %s, take %s.",
					   explained->leader_id, explained->call.id, name,
					   label_duration(explained->call.duration_ns).text);
	print_paragraph(out, text);
}

void results_print_calls(FILE *out, const struct inquiry *inquiry)
{
	VEC_EACH(explained, &inquiry->calls) {
		if (explained != inquiry->calls.items && !explained[-1].is_echo)
			fputc('\n', out);
		if (explained->is_echo) {
			print_echo(out, inquiry, explained);
			continue;
		}
		AUTO_FREE char *summary = words_for_call(inquiry, explained);
		print_paragraph(out, summary);
		print_heading(out, inquiry, explained);
		print_causes(out, inquiry, &explained->causes, CAUSES_OF_CALL, home_of(inquiry, explained));
	}
}

void results_print_tail(FILE *out, const struct inquiry *inquiry)
{
	AUTO_FREE char *summary = words_for_tail(inquiry);
	print_paragraph(out, summary);
	print_causes(out, inquiry, &inquiry->tail.causes, CAUSES_OF_TAIL, home_of(inquiry, inquiry->calls.items));
}
