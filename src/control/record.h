// Records a command or a running process into a trace.
#pragma once

#include "control/options.h"

// Takes over SIGINT, SIGTERM, SIGHUP and SIGQUIT, and for a flight recorder SIGUSR1. `result` is filled in even on
// failure; the caller frees its notices.
struct error *record_run(struct record_options *options, struct record_result *result);
