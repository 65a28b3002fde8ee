// --args, --when and --usdt.
#pragma once

#include "cli/command.h"
#include "probes/selection.h"

// The target of each is the selection.
option_parser option_arguments, option_when, option_marker;
// Gives each condition its requests, once all options have been read. Exits if one cannot hold.
void value_options_finish(const struct command *command, struct selection *selection);
