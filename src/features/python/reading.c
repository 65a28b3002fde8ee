#include "features/python/reading.h"

// The standard library, be it Python or native, but not the packages that were installed within its folder.
static bool is_library(struct trace *trace, uint32_t index)
{
	const struct trace_function *function = &trace->functions.items[index];
	if (!trace_is_interpreted(trace, index))
		return strstr(trace->modules.items[function->module].path, "/lib-dynload/");
	const char *file = function->file ? function->file : "";
	bool is_standard = strstr(file, "/lib/python3.") || strstr(file, "/lib64/python3.") || strstr(file, "<frozen ");
	return is_standard && !strstr(file, "-packages/");
}

const struct present_hooks python_present_hooks = {.is_library = is_library};
