// What a Go binary says of how it was built.
#pragma once

#include "code/go/module.h"

// The address of that, or 0.
uint64_t go_find_build_info(const struct binary *binary);
// Sets the version and the release, from `go->build_info`.
void go_read_version(const struct binary *binary, struct go_module *go);
// An older plugin does not say its release, but Go loads it only into a host of the same.
void go_adopt_release(struct go_module *plugin, const struct go_module *host);
// Looks for the text in the build's flags and default settings, which Go 1.18 and later keep.
bool go_was_built_with(const struct binary *binary, const char *setting);
