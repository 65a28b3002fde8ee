#include "features/why/command.h"

#include <sys/stat.h>

#include "cli/absence.h"
#include "cli/reading.h"
#include "features/why/results.h"
#include "features/why/timeline.h"
#include "features/why/words.h"

enum {
	CALLS_IN_TEXT = 3,
	CALLS_IN_JSON = 5,
};

// A trace that is not there must not be taken for a function.
static bool names_trace(const char *operand)
{
	struct stat status;
	const char *suffix = strrchr(operand, '.');
	bool looks_like_trace = suffix && !strcmp(suffix, ".trace") && access("weft.trace", F_OK) != 0;
	return stat(operand, &status) ? looks_like_trace : !S_ISDIR(status.st_mode);
}

static void say_none(const struct reading *reading, const struct question *question)
{
	if (reading->format != OUTPUT_TEXT || !question->most)
		return;
	if (question->is_about_tail)
		puts("No function that matches has calls enough for a tail.");
	else if (question->functions)
		puts("No timed call matches.");
	else
		puts("No call stands out from its function's usual time. 'weft why FUNCTION' explains the slowest "
		     "calls of one.");
}

static void write_results(struct reading *reading, const struct question *question, const struct inquiry *inquiry)
{
	const cause_vec *causes = &inquiry->tail.causes;
	if (!question->is_about_tail && inquiry->calls.count)
		causes = &inquiry->calls.items[0].causes;
	const char *lack = words_for_lack(inquiry, causes);
	reading_begin(reading, stdout);
	if (!inquiry->calls.count)
		say_none(reading, question);
	if (reading->format == OUTPUT_JSON) {
		if (question->is_about_tail)
			results_tail_json(&reading->json, inquiry);
		else
			results_calls_json(&reading->json, inquiry, true);
		json_string(&reading->json, "advice", lack);
	} else if (inquiry->calls.count) {
		(question->is_about_tail ? results_print_tail : results_print_calls)(stdout, inquiry);
	}
	reading_end(reading, &inquiry->summary);
	if (lack)
		say("%s", lack);
}

static struct error *answer(struct reading *reading, const struct question *question)
{
	AUTO(inquiry_deinit) struct inquiry inquiry;
	TRY(inquiry_init(&inquiry, reading->trace, &reading->filter, question));
	if (question->functions && !inquiry.calls.count) {
		AUTO_FREE char *absence = absence_explain(reading->trace, question->functions->items, "why", false);
		if (absence)
			return error_create("%s", absence);
	}
	write_results(reading, question, &inquiry);
	return NULL;
}

static int run(const struct command *command, int argc, char **argv)
{
	struct question question = {0};
	const char *id = NULL;
	const struct option_spec options[] = {
		{0, "call", "ID", "The call with this id, as replay --min-duration and sql give it", option_text, &id},
		{0, "all", NULL, "What separates all calls above p99 from the median ones", option_flag,
		 &question.is_about_tail},
		{0},
	};
	unsigned flags = READ_FILTERS | READ_LIMIT | READ_STACKS;
	AUTO(reading_deinit) struct reading reading;
	AUTO(patterns_deinit) pattern_vec functions = {0};
	int first = reading_parse(&reading, command, argc, argv, options, flags);
	if (argc - first > 1 || (argc - first == 1 && !names_trace(argv[first]))) {
		patterns_add(&functions, argv[first++]);
		question.functions = &functions;
	}
	if (id && (question.functions || question.is_about_tail))
		command_misuse(command, "--call names one call, so it goes with neither a function nor --all");
	if (question.is_about_tail && !question.functions)
		command_misuse(command, "--all needs a function, as in 'weft why --all handle_request'");
	if (id)
		question_set_id(&question, command, id);
	if (reading.limit != UINT64_MAX && reading.limit > MOST_CALLS_EXPLAINED)
		command_misuse(command, "why explains at most %d calls; --all sums up a whole tail",
			       MOST_CALLS_EXPLAINED);
	question.most = reading.format == OUTPUT_JSON ? CALLS_IN_JSON : CALLS_IN_TEXT;
	question.most = reading.limit == UINT64_MAX ? question.most : reading.limit;

	struct error *error = reading_open(&reading, command, argc - first, argv + first, flags);
	return conclude(error ? error : answer(&reading, &question), EXIT_FAILURE);
}

static const struct command WHY_COMMAND = {
	.name = "why",
	.summary = "Say why a function's slowest calls were slow, or those that stand out",
	.usage = "weft why [OPTION...] [GLOB] [TRACE]",
	.example = "weft why handle_request",
	.run = run,
};

const struct command_hooks why_command_hooks = {
	.commands = (const struct command *const[]){&WHY_COMMAND, NULL},
	.listed_after = "replay",
	.mark_paths = timeline_mark_paths,
	.explain_call = timeline_explain_call,
};
