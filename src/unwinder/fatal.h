// For what no caller could be told.
#pragma once

_Noreturn void fatal(const char *cause);
