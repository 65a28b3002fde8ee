// With -gsplit-dwarf, a binary has only the skeletons of its units. libdw looks for the rest, but does not say why it
// fails.
#pragma once

#include <elfutils/libdw.h>

#include "base/error.h"

// Fails if the entries of some unit cannot be read, with a phrase that lacks its subject. `path` and `root` are the
// binary's.
struct error *split_dwarf_check(Dwarf *dwarf, const char *path, const char *root);
