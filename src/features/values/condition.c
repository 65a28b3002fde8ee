#include "features/values/condition.h"
#include "base/prefix.h"

#include <ctype.h>
#include <errno.h>

enum {
	MAX_NESTING = 64
};

// What has been parsed so far ends in TEST_ACCEPT and TEST_REJECT, which an operator then redirects.
struct parser {
	struct condition *condition;
	const char *at;
	unsigned depth;
	size_t text_size;
};

static bool take(struct parser *parser, const char *token)
{
	parser->at += strspn(parser->at, " \t\n");
	bool found = starts_with(parser->at, token);
	parser->at += found ? strlen(token) : 0;
	return found;
}

static struct error *parse_escape(struct parser *parser, byte_vec *text)
{
	static const char letters[] = "nrt0\\\"'", meanings[] = "\n\r\t\0\\\"'";
	const char *at = parser->at;
	const char *known = at[1] ? strchr(letters, at[1]) : NULL;
	bool is_hex = at[1] == 'x' && isxdigit((uint8_t)at[2]) && isxdigit((uint8_t)at[3]);
	if (!known && !is_hex)
		return error_create("expected n, r, t, 0, xNN, a quote or a backslash after the backslash");
	VEC_PUSH(text, (uint8_t)(known ? meanings[known - letters] : strtol((char[]){at[2], at[3], 0}, NULL, 16)));
	parser->at += known ? 2 : 4;
	return NULL;
}

static struct error *parse_text(struct parser *parser, struct term *term)
{
	AUTO_VEC byte_vec text = {0};
	const char *start = parser->at++;
	while (*parser->at && *parser->at != *start) {
		if (*parser->at == '\\')
			TRY(parse_escape(parser, &text));
		else
			VEC_PUSH(&text, (uint8_t)*parser->at++);
	}
	bool closed = *parser->at++;
	parser->text_size += text.count;
	if (!closed || parser->text_size > MAX_TEST_TEXT) {
		parser->at = start;
		return closed ? error_create("the strings come to more than %d bytes", MAX_TEST_TEXT)
			      : error_create("this string has no closing quote");
	}
	VEC_PUSH(&text, 0);
	*term = (struct term){.kind = TERM_TEXT, .number = text.count - 1, .text = (char *)text.items};
	text.items = NULL;
	return NULL;
}

static struct error *parse_number(struct parser *parser, struct term *term)
{
	char *end;
	bool negative = *parser->at == '-';
	errno = 0;
	uint64_t number = strtoull(parser->at + negative, &end, 0);
	if (errno || (negative && number > (UINT64_C(1) << 63)))
		return error_create("this number does not fit in 64 bits");
	if (isalnum((uint8_t)*end) || *end == '.' || *end == '_')
		return error_create("expected a whole number, such as 4096, -1 or 0x1f");
	*term = (struct term){
		.kind = TERM_NUMBER, .number = negative ? -number : number, .negative = negative && number};
	parser->at = end;
	return NULL;
}

static struct error *parse_term(struct parser *parser, struct term *term)
{
	take(parser, "");
	const char *at = parser->at;
	if (*at == '"' || *at == '\'')
		return parse_text(parser, term);
	if (isdigit((uint8_t)at[*at == '-']))
		return parse_number(parser, term);
	while (isalnum((uint8_t)*parser->at) || *parser->at == '_' || (uint8_t)*parser->at >= 0x80)
		parser->at++;
	if (parser->at == at)
		return error_create("expected an argument, a number or a string");
	char *name = must_strndup(at, (size_t)(parser->at - at));
	bool numbered = !strncmp(name, "arg", 3) && name[3] && !name[3 + strspn(name + 3, "0123456789")];
	*term = (struct term){.kind = TERM_NAME, .text = name};
	if (numbered) {
		term->kind = TERM_ARGUMENT;
		term->number = strtoull(name + 3, NULL, 10);
	} else if (!strcmp(name, "true") || !strcmp(name, "false")) {
		term->kind = TERM_NUMBER;
		term->number = !strcmp(name, "true");
	}
	return NULL;
}

static uint8_t take_relations(struct parser *parser)
{
	static const struct {
		const char *token;
		uint8_t relations;
	} operators[] = {{"==", RELATION_EQUAL},
			 {"!=", RELATION_LESS | RELATION_GREATER},
			 {"<=", RELATION_LESS | RELATION_EQUAL},
			 {">=", RELATION_GREATER | RELATION_EQUAL},
			 {"<", RELATION_LESS},
			 {">", RELATION_GREATER}};
	for (size_t i = 0; i < ARRAY_SIZE(operators); i++)
		if (take(parser, operators[i].token))
			return operators[i].relations;
	return 0;
}

// For the same comparison with its sides swapped.
static uint8_t mirror(uint8_t relations)
{
	uint8_t less = relations & RELATION_GREATER ? RELATION_LESS : 0;
	uint8_t greater = relations & RELATION_LESS ? RELATION_GREATER : 0;
	return less | (relations & RELATION_EQUAL) | greater;
}

static struct error *parse_comparison(struct parser *parser)
{
	struct condition *condition = parser->condition;
	const char *start = parser->at;
	if (condition->comparisons.count == MAX_TESTS)
		return error_create("there are more than %d comparisons", MAX_TESTS);
	VEC_PUSH(&condition->comparisons, (struct comparison){.right = {.kind = TERM_NUMBER},
							      .next = {TEST_REJECT, TEST_ACCEPT},
							      .offset = (size_t)(start - condition->text)});
	struct comparison *comparison = &VEC_LAST(&condition->comparisons);
	TRY(parse_term(parser, &comparison->left));
	uint8_t relations = take_relations(parser);
	if (relations)
		TRY(parse_term(parser, &comparison->right));
	comparison->relations = relations ? relations : RELATION_LESS | RELATION_GREATER;
	if (comparison->left.kind < TERM_NUMBER)
		return NULL;
	if (comparison->right.kind >= TERM_NUMBER) {
		parser->at = start;
		return error_create("one side must be an argument, such as arg0");
	}
	struct term constant = comparison->left;
	comparison->left = comparison->right;
	comparison->right = constant;
	comparison->relations = mirror(relations);
	return NULL;
}

// Sends the ends of the comparisons from `first` on elsewhere.
static void redirect(struct condition *condition, size_t first, uint8_t accept, uint8_t reject)
{
	for (size_t i = 2 * first; i < 2 * condition->comparisons.count; i++) {
		uint8_t *next = &condition->comparisons.items[i / 2].next[i % 2];
		if (*next == TEST_ACCEPT)
			*next = accept;
		else if (*next == TEST_REJECT)
			*next = reject;
	}
}

static struct error *parse_any(struct parser *parser);

static struct error *parse_factor(struct parser *parser)
{
	size_t first = parser->condition->comparisons.count;
	if (++parser->depth > MAX_NESTING)
		return error_create("this is nested too deeply");
	if (take(parser, "!")) {
		TRY(parse_factor(parser));
		redirect(parser->condition, first, TEST_REJECT, TEST_ACCEPT);
	} else if (take(parser, "(")) {
		TRY(parse_any(parser));
		if (!take(parser, ")"))
			return error_create("expected &&, || or a closing parenthesis");
	} else {
		TRY(parse_comparison(parser));
	}
	parser->depth--;
	return NULL;
}

static struct error *parse_all(struct parser *parser)
{
	for (size_t first = parser->condition->comparisons.count;;) {
		TRY(parse_factor(parser));
		if (!take(parser, "&&"))
			return NULL;
		redirect(parser->condition, first, (uint8_t)parser->condition->comparisons.count, TEST_REJECT);
	}
}

static struct error *parse_any(struct parser *parser)
{
	for (size_t first = parser->condition->comparisons.count;;) {
		TRY(parse_all(parser));
		if (!take(parser, "||"))
			return NULL;
		redirect(parser->condition, first, TEST_ACCEPT, (uint8_t)parser->condition->comparisons.count);
	}
}

struct error *condition_parse(struct condition *condition, const char *text, size_t *offset)
{
	*condition = (struct condition){text};
	struct parser parser = {condition, text};
	struct error *error = parse_any(&parser);
	if (!error && *parser.at)
		error = error_create("expected ==, !=, <, <=, >, >=, && or ||");
	*offset = (size_t)(parser.at - text);
	return error;
}

void condition_deinit(struct condition *condition)
{
	VEC_EACH(comparison, &condition->comparisons) {
		free(comparison->left.text);
		free(comparison->right.text);
	}
	VEC_FREE(&condition->comparisons);
}

// Or NULL.
static const struct value_shape *find_argument(const struct term *term, const shape_vec *shapes)
{
	if (term->kind == TERM_ARGUMENT && term->number < shapes->count)
		return &shapes->items[term->number];
	VEC_EACH(shape, shapes)
		if (shape->name && !strcmp(shape->name, term->text))
			return shape;
	return NULL;
}

static struct error *bind_term(const struct term *term, const shape_vec *shapes, struct operand *operand,
			       bool *is_string)
{
	*operand = (struct operand){.word = OPERAND_CONSTANT, .size = sizeof(uint64_t), .is_signed = term->negative};
	*is_string = term->kind == TERM_TEXT;
	if (term->kind >= TERM_NUMBER)
		return NULL;
	const struct value_shape *found = find_argument(term, shapes);
	if (!found)
		return error_create("there is no argument %s", term->text);
	if (found->type == VALUE_UNKNOWN || found->type == VALUE_FLOAT)
		return error_create("%s is not known to be an integer or a string", term->text);
	*operand = (struct operand){.word = found->word, .size = found->size, .is_signed = found->type == VALUE_SIGNED};
	*is_string = found->type == VALUE_STRING;
	return NULL;
}

static struct error *bind_comparison(const struct comparison *comparison, const shape_vec *shapes,
				     struct capturing *capturing)
{
	const struct term *right = &comparison->right;
	struct test test = {.relations = comparison->relations, .next = {comparison->next[0], comparison->next[1]}};
	bool left_is_string;
	TRY(bind_term(&comparison->left, shapes, &test.left, &left_is_string));
	TRY(bind_term(right, shapes, &test.right, &test.on_strings));
	// A string's pointer may be compared with 0.
	if (left_is_string != test.on_strings && (right->kind != TERM_NUMBER || right->number))
		return error_create("this compares a string with a number");
	test.constant = right->kind == TERM_TEXT ? capturing->texts.count : right->number;
	if (right->kind == TERM_TEXT) {
		test.text_size = (uint16_t)right->number;
		bytes_append(&capturing->texts, right->text, test.text_size);
	}
	// As in C, -1 equals an unsigned value with every bit set.
	bool by_equality = test.relations == RELATION_EQUAL || test.relations == (RELATION_LESS | RELATION_GREATER);
	if (right->negative && !test.left.is_signed && by_equality) {
		test.constant = operand_extend(test.left, test.constant);
		test.right.is_signed = false;
	}
	VEC_PUSH(&capturing->tests, test);
	return NULL;
}

struct error *condition_bind(const struct condition *condition, const shape_vec *shapes, struct capturing *capturing,
			     size_t *offset)
{
	VEC_EACH(comparison, &condition->comparisons) {
		*offset = comparison->offset;
		TRY(bind_comparison(comparison, shapes, capturing));
	}
	return NULL;
}
