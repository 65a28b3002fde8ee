#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"

__attribute__((format(printf, 1, 0))) static char *join(const char *format, va_list arguments, const char *cause)
{
	char head[4608];
	vsnprintf(head, sizeof(head), format, arguments);
	return cause ? must_format("%s: %s", head, cause) : must_strdup(head);
}

struct error *error_create(const char *format, ...)
{
	struct error *error = NEW(struct error);
	va_list arguments;
	va_start(arguments, format);
	error->message = join(format, arguments, NULL);
	va_end(arguments);
	return error;
}

struct error *error_from_errno(const char *format, ...)
{
	int errno_value = errno;
	struct error *error = NEW(struct error);
	va_list arguments;
	va_start(arguments, format);
	error->message = join(format, arguments, strerror(errno_value));
	va_end(arguments);
	error->errno_value = errno_value;
	return error;
}

struct error *error_wrap(struct error *error, const char *format, ...)
{
	if (!error)
		return NULL;
	AUTO_FREE char *cause = error->message;
	va_list arguments;
	va_start(arguments, format);
	error->message = join(format, arguments, cause);
	va_end(arguments);
	return error;
}

struct error *error_advise(struct error *error, const char *advice)
{
	if (!error)
		return NULL;
	AUTO_FREE char *cause = error->message;
	error->message = must_format("%s; %s", cause, advice);
	return error;
}

void error_destroy(struct error *error)
{
	if (error)
		free(error->message);
	free(error);
}

bool error_discard(struct error *error)
{
	bool failed = error != NULL;
	error_destroy(error);
	return failed;
}

struct error *error_first(struct error *first, struct error *second)
{
	if (first)
		error_destroy(second);
	return first ? first : second;
}
