// --waits, which asks the other features for all that `why` can use.
#pragma once

#include "cli/recording_hooks.h"

extern const struct recording_hooks why_recording_hooks;

// What --waits does.
void why_record_waits(struct selection *selection);
