// Asks debuginfod for debug files before they are needed, with progress on a terminal.
#pragma once

#include "code/debug_server.h"
#include "control/options.h"

// Its progress goes to stderr, if that is a terminal.
struct debug_fetcher *fetching_create_fetcher(void);

// These do nothing unless a server is set. They cannot fail, but may say one line.

// For the command's program; or for the processes' programs, and their libraries that the options select. The
// recording asks for the rest as it ends.
void fetching_prepare_recording(struct record_options *options);
void fetching_end_recording(void);
void fetching_prepare_file(const char *path);
