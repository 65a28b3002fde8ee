#include "features/values/request.h"
#include "base/prefix.h"

#include <ctype.h>

enum {
	WORD_SIZE = 8
};

static const struct named_type {
	const char *name;
	uint8_t shown, size;
} TYPES[] = {
	{"int", VALUE_SIGNED, 4},     {"uint", VALUE_UNSIGNED, 4}, {"long", VALUE_SIGNED, 8},
	{"ulong", VALUE_UNSIGNED, 8}, {"size", VALUE_UNSIGNED, 8}, {"size_t", VALUE_UNSIGNED, 8},
	{"char", VALUE_SIGNED, 1},    {"bool", VALUE_BOOL, 1},     {"ptr", VALUE_POINTER, 8},
	{"hex", VALUE_HEX, 8},        {"str", VALUE_STRING, 8},    {"slice", VALUE_LENGTH, 8},
	{"float", VALUE_FLOAT, 4},    {"double", VALUE_FLOAT, 8},  {"i8", VALUE_SIGNED, 1},
	{"i16", VALUE_SIGNED, 2},     {"i32", VALUE_SIGNED, 4},    {"i64", VALUE_SIGNED, 8},
	{"u8", VALUE_UNSIGNED, 1},    {"u16", VALUE_UNSIGNED, 2},  {"u32", VALUE_UNSIGNED, 4},
	{"u64", VALUE_UNSIGNED, 8},   {"_", VALUE_UNKNOWN, 8},
};

struct type request_type(uint8_t number, const struct value_language *language)
{
	const struct named_type *named = &TYPES[number];
	bool is_slice = named->shown == VALUE_LENGTH;
	if (!language)
		return type_of_scalar(is_slice ? VALUE_UNKNOWN : named->shown, named->size);
	bool is_int = !strcmp(named->name, "int") || !strcmp(named->name, "uint");
	struct type type = type_of_scalar(named->shown, is_int ? language->int_size : named->size);
	unsigned words = 1;
	if (is_slice)
		words = language->slice_words;
	else if (named->shown == VALUE_STRING)
		words = language->string_words;
	while (type.scalar_count < words) {
		type.scalars[type.scalar_count++] = (struct scalar){.offset = (uint16_t)type.size, .size = WORD_SIZE};
		type.size += WORD_SIZE;
		type.aggregate = true;
	}
	return type;
}

static struct error *parse_types(const char *text, size_t length, byte_vec *types)
{
	AUTO_FREE char *list = must_calloc(length + 1, 1);
	for (size_t i = 0, kept = 0; i < length; i++)
		if (!isspace((uint8_t)text[i]) && text[i] != '(' && text[i] != ')')
			list[kept++] = text[i];
	if (!*list || !strcmp(list, "void"))
		return NULL;
	for (char *rest = list; rest;) {
		const char *name = strsep(&rest, ",");
		uint8_t number = 0;
		while (number < ARRAY_SIZE(TYPES) && strcmp(TYPES[number].name, name) != 0)
			number++;
		if (number == ARRAY_SIZE(TYPES))
			return error_create("'%s' is not a type; use int, uint, long, ulong, size, char, bool, ptr, "
					    "hex, str, slice, float, double, i8 to i64, u8 to u64, or _ to skip one",
					    name);
		VEC_PUSH(types, number);
	}
	return types->count > PROBE_MAX_VALUES ? error_create("there are more than %d types", PROBE_MAX_VALUES) : NULL;
}

static bool follows_operator(const char *text, const char *at)
{
	return at - text >= (ptrdiff_t)strlen("operator") && starts_with(at - strlen("operator"), "operator");
}

static struct error *parse_request(struct value_request *request)
{
	char *text = request->text, *arrow = NULL;
	for (char *at = strstr(text, "->"); at; at = strstr(at + 1, "->"))
		if (!follows_operator(text, at))
			arrow = at;
	if (arrow) {
		TRY(parse_types(arrow + 2, strlen(arrow + 2), &request->results));
		*arrow = 0;
	}
	for (size_t length = strlen(text); length && text[length - 1] == ' ';)
		text[--length] = 0;
	// Names have parentheses too, as in main.(*T).M and operator().
	char *open = strrchr(text, '(');
	char *close = open ? strchr(open, ')') : NULL;
	if (open && !close)
		return error_create(
			"the list of types has no closing parenthesis; write it as in 'open(str,hex)->int'");
	bool has_list = open && !close[1] && (close > open + 1 || !follows_operator(text, open));
	if (has_list) {
		TRY(parse_types(open, (size_t)(close - open), &request->arguments));
		*open = 0;
	}
	request->typed = arrow || has_list;
	return *text ? NULL : error_create("a name must come first, as in 'open(str,hex)->int'");
}

struct error *requests_add(request_vec *requests, const char *text)
{
	VEC_PUSH(requests, (struct value_request){.text = must_strdup(text)});
	patterns_add(&VEC_LAST(requests).glob, VEC_LAST(requests).text);
	return parse_request(&VEC_LAST(requests));
}

void requests_deinit(request_vec *requests)
{
	VEC_EACH(request, requests) {
		patterns_deinit(&request->glob);
		free(request->text);
		VEC_FREE(&request->arguments);
		VEC_FREE(&request->results);
	}
	VEC_FREE(requests);
}

bool request_names_functions(const struct value_request *request)
{
	return request && strcmp(request->text, "*") != 0;
}

// An exact name comes before a glob, and a glob before a lone star.
static bool takes_precedence(const struct value_request *later, const struct value_request *earlier)
{
	if (!earlier || later->glob.items->exact)
		return true;
	return !earlier->glob.items->exact && request_names_functions(later);
}

bool requests_visit(request_vec *requests, enum pattern_pass pass, const char *raw, const char *plain,
		    const struct value_request **best)
{
	const struct value_request *before = *best;
	VEC_EACH(request, requests)
		if (patterns_visit(&request->glob, pass, raw, plain) && takes_precedence(request, *best))
			*best = request;
	return *best != before;
}

bool requests_need_pass(const request_vec *requests, enum pattern_pass pass)
{
	VEC_EACH(request, requests)
		if (patterns_need_pass(&request->glob, pass))
			return true;
	return false;
}

struct error *request_check(const struct value_request *request, size_t *offset)
{
	if (!request->typed || !request->condition)
		return NULL;
	AUTO_VEC shape_vec shapes = {0};
	VEC_EACH(number, &request->arguments)
		VEC_PUSH(&shapes, (struct value_shape){.type = TYPES[*number].shown, .size = TYPES[*number].size});
	struct capturing capturing = {0};
	struct error *error = condition_bind(request->condition, &shapes, &capturing, offset);
	capturing_deinit(&capturing);
	return error;
}

char *request_bind(const struct value_request *request, const shape_vec *shapes, struct capturing *capturing)
{
	size_t offset;
	struct error *error =
		request->condition ? condition_bind(request->condition, shapes, capturing, &offset) : NULL;
	if (!error)
		return NULL;
	char *reason = must_format(": %s", error->message);
	error_destroy(error);
	capturing_deinit(capturing);
	return reason;
}
