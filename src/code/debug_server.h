// Fetches debug files from the debuginfod servers that the user has set, into the cache where debug_file.h finds them.
// It waits for the network, so never use it while a program is paused.
#pragma once

#include "code/binary.h"

bool debug_server_is_set(void);

// `total` is 0 while it is not known. The last call for each file has `is_over` set.
typedef void debug_progress_callback(const char *module_name, uint64_t done, uint64_t total, bool is_over);

// One thread uses it. All its requests share one limit, DEBUGINFOD_MAXTIME or else a minute, and it gives up on a
// server that is silent for DEBUGINFOD_TIMEOUT or else 15 seconds. A blocked SIGINT or SIGTERM that is pending makes it
// give up too. From its first request on it has a child process, which nothing else may wait for.
struct debug_fetcher;

// This costs nothing. `progress` may be NULL.
struct debug_fetcher *debug_fetcher_create(debug_progress_callback *progress);
void debug_fetcher_destroy(struct debug_fetcher *fetcher);

// Also fetches the dwz file that it names. Failing at that is no error, as opening the DWARF will tell of it.
struct error *debug_fetcher_get(struct debug_fetcher *fetcher, const char *build_id, const char *module_name, int *fd);
// Fetches what the binary turned out to lack in debug_file_load(), if anything. The binary itself stays as it is.
struct error *debug_fetcher_complete(struct debug_fetcher *fetcher, const struct binary *binary);
// Whether the error only says that the server does not have the file.
bool debug_server_lacks_file(const struct error *error);
// The server has proved absent or slow, so every further request fails at once, for the same cause.
bool debug_fetcher_has_given_up(const struct debug_fetcher *fetcher);
