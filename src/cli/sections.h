// The results of other commands, which the viewer shows too. Each prints in the reading's format, into its open result.
#pragma once

#include "cli/reading.h"

struct walk_summary gc_print(struct reading *reading);
struct walk_summary cgo_print(struct reading *reading, bool by_thread);
// `names` chooses locks, unless it is empty.
struct walk_summary locks_print(struct reading *reading, pattern_vec names);
