// --sample.
#pragma once

#include "cli/recording_hooks.h"

extern const struct recording_hooks samples_recording_hooks;
