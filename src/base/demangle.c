#include "base/demangle.h"

#include <ctype.h>
#include <libiberty/demangle.h>
#undef ARRAY_SIZE

#include "base/bytes.h"

// The demanglers recurse and keep their tables on the stack.
enum {
	MAX_MANGLED_LENGTH = 4096
};

static char *demangle(const char *symbol, int options)
{
	if (symbol[0] != '_' || (symbol[1] != 'Z' && symbol[1] != 'R') || strlen(symbol) > MAX_MANGLED_LENGTH)
		return must_strdup(symbol);
	// Rust's older scheme is valid C++ mangling too, so Rust goes first.
	char *name = rust_demangle(symbol, options);
	if (name)
		return name;
	// A compiler's clone keeps its suffix, as it does in C: f.isra.0 is not f.
	size_t length = strcspn(symbol, ".");
	AUTO_FREE char *stem = must_strndup(symbol, length);
	AUTO_FREE char *plain = cplus_demangle_v3(stem, options);
	return plain ? must_format("%s%s", plain, symbol + length) : must_strdup(symbol);
}

char *demangle_name(const char *symbol)
{
	return demangle(symbol, DMGL_ANSI);
}

char *demangle_signature(const char *symbol)
{
	return demangle(symbol, DMGL_ANSI | DMGL_PARAMS | DMGL_RET_DROP);
}

// Skips the brackets that open at `at`. Returns NULL if they never close.
static const char *skip_arguments(const char *at)
{
	for (int depth = 0; *at; at++) {
		depth += *at == '<';
		if (*at == '>' && at[-1] != '-' && --depth == 0)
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

char *demangle_shorten(const char *name)
{
	byte_vec text = {0};
	for (const char *at = name, *end; *at;) {
		if (!strncmp(at, "operator<", 9)) {
			size_t length = 8 + strspn(at + 8, "<=>");
			bytes_append(&text, at, length);
			at += length;
		} else if (!strncmp(at, "[abi:", 5) && (end = strchr(at, ']'))) {
			at = end + 1;
		} else if (!strncmp(at, "__cxx11::", 9)) {
			at += 9;
		} else if (!strncmp(at, "(anonymous namespace)::", 23)) {
			at += 23;
		} else if (opens_arguments(name, at) && (end = skip_arguments(at)) && end - at > 12) {
			bytes_append(&text, "<...>", 5);
			at = end;
		} else {
			VEC_PUSH(&text, (uint8_t)*at++);
		}
	}
	VEC_PUSH(&text, 0);
	return (char *)text.items;
}
