#include "code/go/names.h"

#include <string.h>

#include "base/memory.h"
#include "base/prefix.h"

static const char *skip(const char *text, const char *prefix)
{
	return text && starts_with(text, prefix) ? text + strlen(prefix) : NULL;
}

static const char *skip_hash(const char *text)
{
	return text ? text + strspn(text, "0123456789abcdef") : NULL;
}

// The second form also returns errno.
static const char *skip_call_prefix(const char *text)
{
	const char *name = skip(text, "_Cfunc_");
	return name ? name : skip(text, "_C2func_");
}

const char *cgo_exported_name(const char *symbol)
{
	return skip(skip_hash(skip(symbol, "_cgoexp_")), "_");
}

const char *cgo_called_name(const char *symbol)
{
	return skip_call_prefix(skip(strrchr(symbol, '.'), "."));
}

const char *cgo_callee_name(const char *symbol)
{
	return skip_call_prefix(skip_hash(skip(symbol, "_cgo_")));
}

// Those may hold any character. The caller frees the result.
static char *without_type_arguments(const char *symbol)
{
	char *plain = must_strdup(symbol), *end = plain;
	unsigned depth = 0;
	for (const char *at = symbol; *at; at++) {
		depth += *at == '[';
		if (!depth)
			*end++ = *at;
		depth -= depth && *at == ']';
	}
	*end = 0;
	return plain;
}

// The compiler names what it makes by a word and a number.
static bool is_closure_name(const char *name)
{
	static const char *const words[] = {"", "func", "gowrap", "deferwrap"};
	for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
		const char *number = skip(name, words[i]);
		if (number && *number && !number[strspn(number, "0123456789")])
			return true;
	}
	return false;
}

enum go_instance go_name_instance(const char *symbol)
{
	// Go 1.18 and 1.19 leave the types out of their own table.
	if (!strstr(symbol, "[go.shape.") && !strstr(symbol, "[...]"))
		return GO_INSTANCE_NONE;
	AUTO_FREE char *plain = without_type_arguments(symbol);
	const char *package = strrchr(plain, '/') ? strrchr(plain, '/') : plain;
	const char *first_dot = strchr(package, '.'), *last_dot = strrchr(package, '.');
	// A dash means a method value, or the body of a loop over a function.
	if (!first_dot || strchr(first_dot, '-') || is_closure_name(last_dot + 1) || skip(plain, "type:"))
		return GO_INSTANCE_NONE;
	return first_dot == last_dot ? GO_INSTANCE_FUNCTION : GO_INSTANCE_METHOD;
}

bool go_name_takes_pointer(const char *symbol)
{
	AUTO_FREE char *plain = without_type_arguments(symbol);
	const char *receiver = strstr(plain, ".(*");
	const char *method = skip(receiver ? strchr(receiver, ')') : NULL, ").");
	// What the compiler makes within or for a method has more to its name.
	return method && !strpbrk(method, ".-") && !strstr(method, "·");
}

bool go_name_is_runtime(const char *symbol)
{
	// A comparison belongs to its type's package.
	const char *name =
		skip(symbol, "type") && strstr(symbol, ".eq.") ? strstr(symbol, ".eq.") + strlen(".eq.") : symbol;
	// Only the runtime's assembly has no package.
	if (!strchr(symbol, '.'))
		return !cgo_exported_name(symbol);
	return skip(name, "runtime.") || skip(name, "runtime/internal/") || skip(name, "runtime/cgo.") ||
	       skip(name, "internal/");
}
