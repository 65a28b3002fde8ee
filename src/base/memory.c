#include "base/memory.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void out_of_memory(void)
{
	fputs("weft: out of memory\n", stderr);
	abort();
}

static void *checked(void *memory)
{
	if (!memory)
		out_of_memory();
	return memory;
}

void *must_calloc(size_t count, size_t size)
{
	return checked(calloc(MAX(count, 1), size));
}

void *must_realloc(void *old, size_t count, size_t size)
{
	return checked(reallocarray(old, MAX(count, 1), size));
}

char *must_strdup(const char *text)
{
	return checked(strdup(text));
}

char *must_strndup(const char *text, size_t length)
{
	return checked(strndup(text, length));
}

char *must_format(const char *format, ...)
{
	va_list arguments;
	char *text;
	va_start(arguments, format);
	int length = vasprintf(&text, format, arguments);
	va_end(arguments);
	return checked(length < 0 ? NULL : text);
}
