// Why a call was slow: its critical path, across tasks and processes, beside that of the function's usual calls.
#include "features/table.h"
#include "features/why/command.h"
#include "features/why/options.h"
#include "features/why/sql.h"

const struct feature why_feature = {
	.name = "why",
	.recording = &why_recording_hooks,
	.query = &why_query_hooks,
	.commands = &why_command_hooks,
};
