#include "features/values/options.h"

#include <unistd.h>

#include "features/values/settings.h"
#include "present/escape.h"

struct error *option_arguments(const char *value, void *target)
{
	return requests_add(&value_settings(target)->arguments, value);
}

struct error *option_marker(const char *value, void *target)
{
	request_vec *requests = &value_settings(target)->static_probes;
	TRY(requests_add(requests, value));
	return VEC_LAST(requests).results.count ? error_create("a static probe has no result") : NULL;
}

static _Noreturn void point_at(const char *expression, size_t offset, const struct error *error)
{
	AUTO_FREE char *start = must_strndup(expression, offset);
	AUTO_FREE char *before = escape_text(start, "");
	AUTO_FREE char *whole = escape_text(expression, "");
	say("--when, at column %zu: %s", text_width(start) + 1, error->message);
	fprintf(stderr, "  %s\n  %*s^\n", whole, (int)text_width(before), "");
	_exit(EXIT_USAGE);
}

// Returns how many had none yet.
static size_t give_condition(request_vec *requests, const struct condition *condition)
{
	size_t given = 0;
	VEC_EACH(request, requests) {
		given += !request->condition;
		request->condition = request->condition ? request->condition : condition;
	}
	return given;
}

// With --args, a condition is theirs.
static request_vec *subjects_of(struct selection *selection)
{
	return value_settings(selection)->arguments.count ? &value_settings(selection)->arguments
							  : &value_settings(selection)->static_probes;
}

struct error *option_when(const char *value, void *target)
{
	struct selection *selection = target;
	size_t offset;
	VEC_PUSH(&value_settings(selection)->conditions, NEW(struct condition));
	struct error *error = condition_parse(VEC_LAST(&value_settings(selection)->conditions), value, &offset);
	if (error)
		point_at(value, offset, error);
	if (value_settings(selection)->conditions.count > 1 && !give_condition(subjects_of(selection), NULL))
		return error_create("each needs an --args of its own before it; join conditions with &&");
	give_condition(subjects_of(selection), VEC_LAST(&value_settings(selection)->conditions));
	return NULL;
}

void value_options_finish(const struct command *command, struct selection *selection)
{
	request_vec *requests = subjects_of(selection);
	if (value_settings(selection)->conditions.count && !requests->count)
		command_misuse(command, "--when needs --args, as in --args 'malloc(size)' --when 'arg0 > 4096'");
	// One that came first is for those that follow.
	if (value_settings(selection)->conditions.count == 1 && !requests->items->condition)
		give_condition(requests, *value_settings(selection)->conditions.items);
	if (value_settings(selection)->conditions.count &&
	    requests->items->condition != *value_settings(selection)->conditions.items)
		command_misuse(command, "with several, each --when comes after the --args that it is for");
	VEC_EACH(request, requests) {
		size_t offset;
		struct error *error = request_check(request, &offset);
		if (error)
			point_at(request->condition->text, offset, error);
	}
}
