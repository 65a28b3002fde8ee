// What Go adds to the readers: its words for tasks, its commands and filters, and its part of the viewer.
#pragma once

#include "cli/hooks.h"
#include "model/hooks.h"
#include "present/hooks.h"

extern const struct model_hooks go_model_hooks;
extern const struct present_hooks go_present_hooks;
extern const struct command_hooks go_command_hooks;
