// Tells whether a pause would be noticed by the threads that are asleep.
//
// A pause breaks into their system calls. Most go on afterwards as if nothing had happened. But a write that has begun
// returns short, and a few calls start their whole timeout again, so pauses that recur would keep them from ever
// ending.
#pragma once

#include <sys/types.h>

#include "base/map.h"

// As of a moment ago. The pause would leave the `spared` threads alone.
bool sleepers_mind_pause(pid_t pid, int pid_fd, const struct map *spared);
