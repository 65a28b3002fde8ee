// Finds (A, B) IN ... in a query's text. SQLite offers a table each half of that as an ordinary equality, and then
// drops the rows that are equal only by the subquery's affinity or collation. Nothing else tells the two apart.
#include <ctype.h>
#include <string.h>

#include "query/row_values.h"

#include "base/prefix.h"
#include "base/vec.h"

static const char *skip_past(const char *text, const char *ending)
{
	const char *found = strstr(text, ending);
	return found ? found + strlen(ending) : text + strlen(text);
}

static const char *skip_blanks(const char *text)
{
	for (;;) {
		if (isspace((unsigned char)*text))
			text++;
		else if (!strncmp(text, "--", 2))
			text = skip_past(text + 2, "\n");
		else if (!strncmp(text, "/*", 2))
			text = skip_past(text + 2, "*/");
		else
			return text;
	}
}

// Skips one character, or all that it quotes.
static const char *skip_token(const char *text)
{
	if (*text == '[')
		return skip_past(text + 1, "]");
	if (strchr("'\"`", *text))
		return skip_past(text + 1, (char[]){*text, 0});
	return text + 1;
}

static bool starts_with_in(const char *text)
{
	return !strncasecmp(text, "in", 2) && !isalnum((unsigned char)text[2]) && text[2] != '_';
}

bool query_may_have_row_value_in(const char *query)
{
	AUTO_VEC VEC(size_t) commas_before = {0}; // each parenthesis that is open
	size_t commas = 0;
	for (const char *at = skip_blanks(query); *at;) {
		char token = *at;
		at = skip_blanks(skip_token(at));
		commas += token == ',';
		if (token == '(')
			VEC_PUSH(&commas_before, commas);
		if (token != ')' || !commas_before.count)
			continue;
		bool is_list = VEC_POP(&commas_before) < commas;
		if (is_list && starts_with_in(at))
			return true;
	}
	return false;
}
