// --args, --when and --usdt, and the static probes that `list` shows.
#pragma once

#include "cli/recording_hooks.h"

extern const struct recording_hooks values_recording_hooks;
