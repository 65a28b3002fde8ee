#include "features/watch/commands.h"

#include "features/watch/incidents_command.h"
#include "features/watch/stacks_command.h"
#include "features/watch/watch_command.h"

const struct command_hooks watch_command_hooks = {
	.commands = (const struct command *const[]){&watch_command, &incidents_command, &stacks_command, NULL},
	.listed_after = "top",
};
