#include "features/table.h"

#include "base/util.h"

#define DECLARE(ID, name) extern const struct feature name##_feature;
FEATURE_TABLE(DECLARE)

#define ENTRY(ID, name) [FEATURE_##ID] = &name##_feature,
const struct feature *const FEATURES[] = {FEATURE_TABLE(ENTRY)};
const size_t FEATURE_COUNT = ARRAY_SIZE(FEATURES);

_Static_assert(ARRAY_SIZE(FEATURES) <= MAX_FEATURES, "the core keeps a state for each");
