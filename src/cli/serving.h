// `weft view --serve`, once its page is ready.
#pragma once

#include "cli/reading.h"
#include "viewer/site.h"

// Prints the address, and serves until a signal asks it to stop. It destroys the site.
struct error *serving_run(struct site *site, struct reading *reading, struct reply *rest, bool opens_browser);
