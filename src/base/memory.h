// Allocation that cannot fail, and scope guards.
#pragma once

#include <stdlib.h>
#include <unistd.h>

#include "base/util.h"

// These abort when memory runs out, so sizes from untrusted input must be bounded first.
void *xcalloc(size_t count, size_t size);
void *xrealloc(void *old, size_t count, size_t size);
char *xstrdup(const char *text);
char *xstrndup(const char *text, size_t length);
char *xformat(const char *format, ...) PRINTF_LIKE(1);

#define NEW(type) ((type *)xcalloc(1, sizeof(type)))
#define NEW_ARRAY(type, count) ((type *)xcalloc(count, sizeof(type)))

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
