// Errors are values. NULL means success; whoever receives an error returns it or destroys it.
#pragma once

#include "base/util.h"

struct error {
	char *message;
	int errno_value; // 0 unless a system call failed
};

struct error *error_create(const char *format, ...) PRINTF_LIKE(1) __attribute__((returns_nonnull));
// Appends the text for the current errno.
struct error *error_from_errno(const char *format, ...) PRINTF_LIKE(1) __attribute__((returns_nonnull));
// Puts context in front of the message. Passes NULL through.
struct error *error_wrap(struct error *error, const char *format, ...) PRINTF_LIKE(2);
// Appends what the user can try. Passes NULL through.
struct error *error_advise(struct error *error, const char *advice);
void error_destroy(struct error *error);
// Destroys the error, and tells whether there was one.
bool error_discard(struct error *error);
// Returns the first that is not NULL, and destroys the other.
struct error *error_first(struct error *first, struct error *second);

#define TRY(call)                                                                                                      \
	do {                                                                                                           \
		struct error *try_error = (call);                                                                      \
		if (try_error)                                                                                         \
			return try_error;                                                                              \
	} while (0)
