// Runs libdebuginfod in a child process. The library brings libcurl and TLS with it, which would slow every start of
// weft, and leaves sockets that a traced program would inherit. Nor can it always be interrupted, as a process can.
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "code/binary.h"

#define DEBUG_CLIENT_ADVICE "install libdebuginfod (libdebuginfod1, on Debian), or unset DEBUGINFOD_URLS"

// A zeroed one is not running.
struct debug_client {
	pid_t pid;
	int socket;
	char build_id[2 * MAX_BUILD_ID_SIZE + 1]; // the last that was asked for
};

struct debug_reply {
	enum {
		REPLY_NONE, // yet
		REPLY_PROGRESS,
		REPLY_FILE,       // `text` is its path in the cache
		REPLY_FAILURE,    // see `errno_value`
		REPLY_NO_LIBRARY, // `text` says why
	} kind;
	int errno_value;
	uint64_t done, total; // in bytes; `total` may be 0
	char text[PATH_MAX];
};

// Starts the child, if need be. That ends with the calling thread at the latest.
struct error *debug_client_ask(struct debug_client *client, const char *build_id);
// Waits for the next reply, but no longer than this.
struct error *debug_client_listen(struct debug_client *client, int timeout_ms, struct debug_reply *reply);
// Ends the child at once, and removes any file that it had only begun.
void debug_client_stop(struct debug_client *client);
// Loads the library into this very process.
struct error *debug_client_check_library(void);
