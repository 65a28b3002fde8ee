// Puts a guard on each system call that a stop could cut short, if samples are taken by stopping threads.
#pragma once

#include "probes/hooks.h"

extern const struct probe_hooks samples_probe_hooks;
