// Patterns, names, units and escaping.
#include "unit.h"

#include "base/demangle.h"
#include "base/pattern.h"
#include "base/units.h"
#include "present/escape.h"

// The names that the pattern matches, each followed by a space; or what is said when there is none.
static char *matches(const char *text)
{
	static const char *const names[] = {"parse", "parse_all", "json::emit", "operator*", "operator*="};
	AUTO(patterns_deinit) pattern_vec patterns = {0};
	patterns_add(&patterns, text);
	char found[100] = "";
	int length = 0;
	for (enum pattern_pass pass = 0; patterns_need_pass(&patterns, pass); pass++)
		for (size_t i = 0; i < ARRAY_SIZE(names); i++)
			if (patterns_visit(&patterns, pass, i == 2 ? "_ZN4json4emitEv" : names[i], names[i]))
				length += snprintf(found + length, sizeof(found) - length, "%s ", names[i]);
	return length ? must_strdup(found) : pattern_describe_miss(patterns.items, "-F", "function");
}

TEST(patterns_match_either_spelling)
{
	assert_text(matches("pars*"), "parse parse_all ");
	assert_text(matches("*::emit"), "json::emit ");
	assert_text(matches("_ZN4json*"), "json::emit ");
}

TEST(an_exact_name_is_no_glob)
{
	assert_text(matches("operator*"), "operator* ");
	assert_text(matches("operato*"), "operator* operator*= ");
}

TEST(a_miss_names_what_is_close)
{
	assert_text(matches("prase"), "-F 'prase' matches no function; close names: parse");
	assert_text(matches("emit"), "-F 'emit' matches no function; close names: json::emit");
	assert_text(matches("zzzzzz"), "-F 'zzzzzz' matches no function");
}

TEST(names_are_demangled)
{
	assert_text(demangle_name("_ZN4json4emitEi"), "json::emit");
	assert_text(demangle_signature("_ZN4json4emitEi"), "json::emit(int)");
	assert_text(demangle_name("_ZN4json4emitEi.isra.0"), "json::emit.isra.0");
	assert_text(demangle_name("_ZN4json4emit17h0123456789abcdefE"), "json::emit");
	assert_text(demangle_name("_RNvCs1_4json4emit"), "json::emit");
	assert_text(demangle_name("_ZN4json"), "_ZN4json");
	assert_text(demangle_name(""), "");
}

// Each template argument is a pair of the one before, so the name doubles with every few bytes of the symbol.
TEST(a_name_that_would_be_enormous_stays_mangled)
{
	char symbol[1000] = "_Z1fI1pIiiE";
	size_t length = strlen(symbol);
	for (const char *digit = "123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"; *digit; digit++)
		length += snprintf(symbol + length, sizeof(symbol) - length, "S0_IS%c_S%c_E", *digit, *digit);
	snprintf(symbol + length, sizeof(symbol) - length, "Evv");
	assert_text(demangle_name(symbol), symbol);
	// A function type with billions of lifetimes.
	assert_text(demangle_name("_RINvC1a1fFGzzzzzz_EuE"), "_RINvC1a1fFGzzzzzz_EuE");
}

TEST(names_are_shortened)
{
	static const char *const cases[][2] = {
		{"std::vector<int, std::allocator<int> >::push_back", "std::vector<...>::push_back"},
		{"max<int>", "max<int>"},
		{"(anonymous namespace)::name[abi:cxx11]", "name"},
		{"std::__cxx11::list<some_long_type>::operator<<", "std::list<...>::operator<<"},
		{"<alloc::string::String as core::fmt::Write>::write",
		 "<alloc::string::String as core::fmt::Write>::write"},
		{"core::ptr::drop_in_place::<fn() -> some::Type>", "core::ptr::drop_in_place::<...>"},
		{"never<closed<some_long_type>", "never<closed<...>"},
		{"f[abi:", "f[abi:"},
		{"", ""},
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_text(demangle_shorten(cases[i][0]), cases[i][1]);
}

TEST(shortening_unclosed_brackets_takes_linear_time)
{
	const size_t length = 1 << 20;
	AUTO_FREE char *name = must_calloc(length + 1, 1);
	for (size_t i = 0; i < length; i++)
		name[i] = "a<[abi:"[i % 7];
	assert_text(demangle_shorten(name), name);
}

TEST(durations_are_parsed)
{
	static const struct {
		const char *text;
		uint64_t ns;
	} good[] = {{"0", 0},           {"7ns", 7},         {"250us", 250000},      {"250µs", 250000},
		    {"1.5ms", 1500000}, {".1s", 100000000}, {"2m", 120 * NS_PER_S}, {"1h", 3600 * NS_PER_S}};
	static const char *const bad[] = {"",    "5",     "s",    "-1s",  "+1s",    " 1s",  "1 s",
					  "1sx", "1e3ms", "0x1s", "infs", "1.2.3s", "nans", "99999999999h"};
	uint64_t ns;
	for (size_t i = 0; i < ARRAY_SIZE(good); i++) {
		assert_null(parse_duration(good[i].text, &ns));
		assert_int_equal(ns, good[i].ns);
	}
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		if (!error_discard(parse_duration(bad[i], &ns)))
			fail_msg("'%s' was accepted", bad[i]);
}

static char *printed(void (*print)(FILE *out, const char *text), const char *text)
{
	char *result = NULL;
	size_t size;
	FILE *out = open_memstream(&result, &size);
	print(out, text);
	fclose(out);
	return result;
}

TEST(text_cannot_steer_a_terminal)
{
	assert_text(printed(escape_print, "größe 😀"), "größe 😀");
	assert_text(printed(escape_print, "\x1b[2J\n\x7f\xc2\x9b"), "\\x1b[2J\\x0a\\x7f\\xc2\\x9b");
	// A line separator; then an overlong form, a surrogate and a character that is cut short.
	assert_text(printed(escape_print, "\xe2\x80\xa8"), "\\xe2\\x80\\xa8");
	assert_text(printed(escape_print, "\xc0\xaf\xed\xa0\x80\xf0\x9f"), "\\xc0\\xaf\\xed\\xa0\\x80\\xf0\\x9f");
	assert_text(escape_text("a;b", ";"), "a\\x3bb");
	assert_int_equal(text_width("größe"), 5);
}

TEST(json_strings_are_valid)
{
	assert_text(printed(escape_print_json, "\"ö\\\n\xff"), "\"\\\"ö\\\\\\u000a\\ufffd\"");
}

TEST(csv_cells_are_inert)
{
	assert_text(printed(escape_print_csv, ""), "");
	assert_text(printed(escape_print_csv, "f<a, \"b\">"), "\"f<a, \"\"b\"\">\"");
	assert_text(printed(escape_print_csv, "=1+1"), "'=1+1");
	assert_text(printed(escape_print_csv, "@a,b\r"), "\"'@a,b\\x0d\"");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(patterns_match_either_spelling),
		cmocka_unit_test(an_exact_name_is_no_glob),
		cmocka_unit_test(a_miss_names_what_is_close),
		cmocka_unit_test(names_are_demangled),
		cmocka_unit_test(a_name_that_would_be_enormous_stays_mangled),
		cmocka_unit_test(names_are_shortened),
		cmocka_unit_test(shortening_unclosed_brackets_takes_linear_time),
		cmocka_unit_test(durations_are_parsed),
		cmocka_unit_test(text_cannot_steer_a_terminal),
		cmocka_unit_test(json_strings_are_valid),
		cmocka_unit_test(csv_cells_are_inert),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
