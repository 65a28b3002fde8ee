#include "base/go_names.h"

#include <string.h>

static const char *skip(const char *text, const char *prefix)
{
	return text && !strncmp(text, prefix, strlen(prefix)) ? text + strlen(prefix) : NULL;
}

static const char *skip_hash(const char *text)
{
	return text ? text + strspn(text, "0123456789abcdef") : NULL;
}

// The second form also returns errno.
static const char *skip_call_mark(const char *text)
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
	return skip_call_mark(skip(strrchr(symbol, '.'), "."));
}

const char *cgo_callee_name(const char *symbol)
{
	return skip_call_mark(skip_hash(skip(symbol, "_cgo_")));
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
