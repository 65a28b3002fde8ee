// `report --histogram`: how one function's durations are spread.
#pragma once

#include "cli/reading.h"

struct error *latency_print(struct reading *reading, const char *glob);
