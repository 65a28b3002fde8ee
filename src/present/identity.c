#include "present/identity.h"

#include <inttypes.h>

#include "model/hooks.h"
#include "present/escape.h"

const char *identity_function_name(struct trace *trace, uint32_t function)
{
	return function == NO_INDEX ? NULL : trace_function_name(trace, function);
}

const char *identity_start(struct trace *trace, const struct identity *who)
{
	if (who->is_borrower)
		return task_terms()->borrower_start;
	return who->function == NO_INDEX ? "(unknown)" : identity_function_name(trace, who->function);
}

char *identity_labels(const struct identity *who)
{
	byte_vec text = {0};
	bool is_key = true;
	VEC_EACH(byte, &who->labels) {
		char separator = is_key ? '=' : ' ';
		VEC_PUSH(&text, *byte ? *byte : separator);
		is_key ^= !*byte;
	}
	text.count -= text.count > 0;
	VEC_PUSH(&text, 0);
	return (char *)text.items;
}

char *identity_describe(struct trace *trace, const struct identity *who)
{
	AUTO_FREE char *labels = identity_labels(who);
	AUTO_FREE char *text = must_format("%s %" PRIu64 " (%s%s%s)", task_terms()->noun, who->id,
					   identity_start(trace, who), *labels ? ", " : "", labels);
	return escape_text(text, "");
}

void identity_json(struct json *json, struct trace *trace, const struct identity *who)
{
	json_number(json, "pid", trace->processes.items[who->process].pid);
	json_number(json, "id", who->id);
	json_string(json, "function", who->is_borrower ? NULL : identity_function_name(trace, who->function));
	json_string(json, "created_by", identity_function_name(trace, who->creator));
	json_open(json, "labels", '{');
	for (struct cursor labels = cursor_over(who->labels.items, who->labels.count); cursor_left(&labels);) {
		const char *key = cursor_string(&labels);
		json_string(json, key, cursor_string(&labels));
	}
	json_close(json, '}');
}
