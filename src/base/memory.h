// Allocation that cannot fail, and scope guards.
#pragma once

#include <stdlib.h>
#include <unistd.h>

#include "base/util.h"

// Says so, and aborts.
_Noreturn void out_of_memory(void);
// These call that, so sizes from untrusted input must be bounded first.
void *must_calloc(size_t count, size_t size);
void *must_realloc(void *old, size_t count, size_t size);
char *must_strdup(const char *text);
char *must_strndup(const char *text, size_t length);
char *must_format(const char *format, ...) PRINTF_LIKE(1);

#define NEW(type) ((type *)must_calloc(1, sizeof(type)))
#define NEW_ARRAY(type, count) ((type *)must_calloc(count, sizeof(type)))

static inline void auto_free(void *variable)
{
	free(*(void **)variable);
}

static inline void auto_close(const int *fd)
{
	if (*fd >= 0)
		close(*fd);
}

#define AUTO(deinit) __attribute__((cleanup(deinit)))
#define AUTO_FREE AUTO(auto_free)
#define AUTO_CLOSE AUTO(auto_close)

// Moves a descriptor out from under AUTO_CLOSE.
static inline int take_fd(int *fd)
{
	int taken = *fd;
	*fd = -1;
	return taken;
}
