// How readers show values: as the fields of payloads, and with hits of static probes as instants.
#pragma once

#include "cli/hooks.h"
#include "model/hooks.h"
#include "present/hooks.h"

extern const struct model_hooks values_model_hooks;
extern const struct present_hooks values_present_hooks;
extern const struct command_hooks values_command_hooks;
