// What readers need to know of Python.
#pragma once

#include "present/hooks.h"

extern const struct present_hooks python_present_hooks;
