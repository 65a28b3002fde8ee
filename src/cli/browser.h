// The user's web browser.
#pragma once

#include "base/util.h"

// Whether there is one to try.
bool browser_is_there(void);
// Returns whether it has started. It is not waited for.
bool browser_open(const char *path);
