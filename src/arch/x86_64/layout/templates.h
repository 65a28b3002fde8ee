// What templates.S defines.
#pragma once

#include "arch/x86_64/protocol/stub_area.h"

// Each is followed by its bodies.
extern const struct stub_area_header plain_template, fenced_template, gated_template, gated_fenced_template;
