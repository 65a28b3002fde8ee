#include "base/pattern.h"

#include <ctype.h>
#include <fnmatch.h>

enum {
	MAX_COMPARED = 128,
	FAR = 1000
};

void patterns_add(pattern_vec *patterns, const char *text)
{
	VEC_PUSH(patterns, (struct pattern){.text = text});
}

void patterns_deinit(pattern_vec *patterns)
{
	VEC_EACH(pattern, patterns)
		for (size_t i = 0; i < NEAR_MISSES; i++)
			free(pattern->near[i].name);
	VEC_FREE(patterns);
}

bool patterns_need_pass(const pattern_vec *patterns, enum pattern_pass pass)
{
	VEC_EACH(pattern, patterns)
		if (pass < PASS_SUGGEST || (pass == PASS_SUGGEST && !pattern->matched))
			return true;
	return false;
}

static bool pattern_names(const struct pattern *pattern, const char *raw, const char *plain)
{
	return !strcmp(pattern->text, raw) || !strcmp(pattern->text, plain);
}

bool patterns_name(const pattern_vec *patterns, const char *raw, const char *plain)
{
	VEC_EACH(pattern, patterns)
		if (pattern_names(pattern, raw, plain))
			return true;
	return false;
}

bool patterns_visit(pattern_vec *patterns, enum pattern_pass pass, const char *raw, const char *plain)
{
	if (pass == PASS_MATCH) {
		bool by_raw = strcmp(raw, plain) != 0 && patterns_match(patterns, raw);
		return patterns_match(patterns, plain) || by_raw;
	}
	VEC_EACH(pattern, patterns) {
		if (pass == PASS_OBSERVE)
			pattern->exact |= pattern_names(pattern, raw, plain);
		else if (!pattern->matched)
			pattern_consider(pattern, plain);
	}
	return false;
}

bool patterns_match(pattern_vec *patterns, const char *name)
{
	bool any = false;
	VEC_EACH(pattern, patterns) {
		bool match = pattern->exact ? !strcmp(pattern->text, name) : !fnmatch(pattern->text, name, 0);
		pattern->matched |= match;
		any |= match;
	}
	return any;
}

static unsigned edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
	unsigned row[MAX_COMPARED + 1];
	for (unsigned j = 0; j <= b_length; j++)
		row[j] = j;
	for (size_t i = 0; i < a_length; i++) {
		unsigned diagonal = row[0]++;
		for (size_t j = 0; j < b_length; j++) {
			unsigned replace = diagonal + (tolower((unsigned char)a[i]) != tolower((unsigned char)b[j]));
			diagonal = row[j + 1];
			row[j + 1] = MIN(replace, MIN(row[j], row[j + 1]) + 1);
		}
	}
	return row[b_length];
}

// A typing slip is nearest; next comes a name that contains the text, such as one that lacks only its namespace.
static size_t slips_allowed(size_t length)
{
	if (length < 4)
		return 1;
	return length < 10 ? 2 : 3;
}

// A typing slip is nearest; next comes a name that contains the text, such as one that lacks only its namespace.
static unsigned distance_to(const char *text, const char *name)
{
	char literal[MAX_COMPARED + 1];
	size_t length = 0;
	for (; *text && length < MAX_COMPARED; text++)
		if (*text != '*')
			literal[length++] = *text;
	literal[length] = 0;
	size_t name_length = strlen(name);
	size_t allowed = slips_allowed(length);
	bool is_about_as_long = name_length + allowed >= length && name_length <= length + allowed;
	if (is_about_as_long && name_length <= MAX_COMPARED) {
		unsigned distance = edit_distance(literal, length, name, name_length);
		if (distance <= allowed)
			return distance;
	}
	if (length < 3 || !strcasestr(name, literal))
		return FAR;
	return (unsigned)MIN(4 + name_length - length, FAR - 1);
}

void pattern_consider(struct pattern *pattern, const char *name)
{
	unsigned distance = distance_to(pattern->text, name);
	for (size_t i = 0; distance < FAR && i < NEAR_MISSES; i++) {
		struct near_miss *near = &pattern->near[i];
		if (near->name && !strcmp(near->name, name))
			return;
		if (near->name && near->distance <= distance)
			continue;
		free(pattern->near[NEAR_MISSES - 1].name);
		memmove(near + 1, near, (NEAR_MISSES - 1 - i) * sizeof(*near));
		*near = (struct near_miss){must_strdup(name), distance};
		return;
	}
}

char *pattern_describe_miss(const struct pattern *pattern, const char *option, const char *noun)
{
	char *text = must_format("%s '%s' matches no %s", option, pattern->text, noun);
	for (size_t i = 0; i < NEAR_MISSES && pattern->near[i].name; i++) {
		AUTO_FREE char *before = text;
		text = must_format("%s%s%s", before, i ? ", " : "; close names: ", pattern->near[i].name);
	}
	return text;
}
