#include "base/demangle.h"

#include <ctype.h>
#include <libiberty/demangle.h>
#undef ARRAY_SIZE
#include <setjmp.h>

#include "base/bytes.h"
#include "base/prefix.h"

enum {
	MAX_MANGLED_LENGTH = 4096,    // the demanglers recurse and keep their tables on the stack
	MAX_DEMANGLED_LENGTH = 65536, // a symbol refers back to its own parts, so its name can grow exponentially
	MAX_UNCLOSED = 16,            // each bracket that never closes costs a search to the end of the name
	LONGEST_KEPT_ARGUMENTS = 12,
};

#define ABI_NAMESPACE "__cxx11::"
#define ANONYMOUS_NAMESPACE "(anonymous namespace)::"

typedef int demangler(const char *symbol, int options, demangle_callbackref callback, void *context);

struct output {
	byte_vec *text;
	jmp_buf too_long;
};

static void append_piece(const char *piece, size_t length, void *context)
{
	struct output *output = context;
	// A callback has no other way to stop a demangler.
	if (length > MAX_DEMANGLED_LENGTH - output->text->count)
		longjmp(output->too_long, 1);
	bytes_append(output->text, piece, length);
}

// Replaces the text. Returns false if the symbol is not this demangler's, or its name is too long.
static bool run_demangler(demangler *run, const char *symbol, int options, byte_vec *text)
{
	struct output output = {.text = text};
	text->count = 0;
	if (setjmp(output.too_long))
		return false;
	return run(symbol, options, append_piece, &output) && text->count;
}

static char *demangle(const char *symbol, int options)
{
	bool is_mangled = symbol[0] == '_' && (symbol[1] == 'Z' || symbol[1] == 'R');
	if (!is_mangled || strlen(symbol) > MAX_MANGLED_LENGTH)
		return must_strdup(symbol);
	AUTO_VEC byte_vec name = {0};
	// Rust's older scheme is valid C++ mangling too, so Rust goes first.
	if (run_demangler(rust_demangle_callback, symbol, options, &name))
		return must_strndup((char *)name.items, name.count);
	// A compiler's clone keeps its suffix, as it does in C: f.isra.0 is not f.
	size_t length = strcspn(symbol, ".");
	AUTO_FREE char *stem = must_strndup(symbol, length);
	if (run_demangler(cplus_demangle_v3_callback, stem, options, &name))
		return must_format("%.*s%s", (int)name.count, (char *)name.items, symbol + length);
	return must_strdup(symbol);
}

char *demangle_name(const char *symbol)
{
	return demangle(symbol, DMGL_ANSI);
}

char *demangle_signature(const char *symbol)
{
	return demangle(symbol, DMGL_ANSI | DMGL_PARAMS | DMGL_RET_DROP);
}

// These skip the brackets that open at `at`. They return NULL if those never close.
static const char *skip_tag(const char *at)
{
	const char *last = strchr(at, ']');
	return last ? last + 1 : NULL;
}

static const char *skip_arguments(const char *at)
{
	for (int depth = 0; *at; at++) {
		bool closes = *at == '>' && at[-1] != '-';
		depth += (*at == '<') - closes;
		if (closes && !depth)
			return at + 1;
	}
	return NULL;
}

// Rust's `<Type as Trait>::method` opens with a bracket too, but not straight after a name.
static bool opens_arguments(const char *name, const char *at)
{
	if (*at != '<' || at == name)
		return false;
	if (at - name >= 2 && !strncmp(at - 2, "::", 2))
		return strncmp(at, "<impl ", 6) != 0;
	return isalnum((unsigned char)at[-1]) || strchr("_])", at[-1]);
}

// The end of the ABI tag or the template arguments that open at `at`, or NULL.
static const char *skip_brackets(const char *name, const char *at, unsigned *unclosed)
{
	bool is_tag = starts_with(at, "[abi:");
	if (*unclosed >= MAX_UNCLOSED || !(is_tag || opens_arguments(name, at)))
		return NULL;
	const char *end = is_tag ? skip_tag(at) : skip_arguments(at);
	*unclosed += !end;
	return end;
}

char *demangle_shorten(const char *name)
{
	byte_vec text = {0};
	unsigned unclosed = 0;
	for (const char *at = name; *at;) {
		const char *end = skip_brackets(name, at, &unclosed);
		if (starts_with(at, "operator<")) {
			size_t length = strlen("operator");
			length += strspn(at + length, "<=>");
			bytes_append(&text, at, length);
			at += length;
		} else if (end && *at == '[') {
			at = end;
		} else if (starts_with(at, ABI_NAMESPACE)) {
			at += strlen(ABI_NAMESPACE);
		} else if (starts_with(at, ANONYMOUS_NAMESPACE)) {
			at += strlen(ANONYMOUS_NAMESPACE);
		} else if (end && end - at > LONGEST_KEPT_ARGUMENTS) {
			bytes_append(&text, "<...>", strlen("<...>"));
			at = end;
		} else {
			VEC_PUSH(&text, (uint8_t)*at++);
		}
	}
	VEC_PUSH(&text, 0);
	return (char *)text.items;
}
