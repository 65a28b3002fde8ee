// Looks at code that a program has made at run time. The agent uses this too, so it calls no library.
#pragma once

#include "base/util.h"

// A search that goes piece by piece misses nothing if the pieces overlap by so many bytes.
#define GENERATED_OVERLAP 8

// Whether the bytes hold an instruction that reads or sets the register by which probes find their thread.
bool generated_uses_thread_register(const uint8_t *code, size_t size);
