// How estimates and bounds are written for people, so that none passes for an exact figure.
#pragma once

#include "base/units.h"

struct label label_about(struct label figure);
// As in ~1.20 ms.
struct label label_about_duration(uint64_t ns);
// As in ~1.20M ±3%.
struct label label_about_count(uint64_t count, uint64_t error);
// As in ≥1,024.
struct label label_at_least(struct label figure);
// As in 12.5%.
struct label label_share(uint64_t part, uint64_t whole);
