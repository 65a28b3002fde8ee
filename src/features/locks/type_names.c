#include "features/locks/type_names.h"

#include <string.h>

#include "base/util.h"

static bool ends_with(const char *text, const char *ending)
{
	size_t length = strlen(text), ending_length = strlen(ending);
	return length >= ending_length && !strcmp(text + length - ending_length, ending);
}

bool is_lock_type(const char *name)
{
	static const char *const endings[] = {"mutex",
					      "Mutex",
					      "mutex_t",
					      "lock_t",
					      "lock_recursive_t",
					      "cond_t",
					      "sem_t",
					      "mtx_t",
					      "condition_variable",
					      "WaitGroup"};
	for (size_t i = 0; i < ARRAY_SIZE(endings); i++)
		if (ends_with(name, endings[i]))
			return true;
	return false;
}
