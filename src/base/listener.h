// The socket of one of weft's servers.
#pragma once

#include "base/error.h"

// `address` is [ADDR:]PORT, and a bare port means loopback. `option` is the one that gave it.
struct error *listener_open(const char *address, const char *option, int *out);
// As in "127.0.0.1:9464" or "[::1]:9464". The caller frees it.
char *listener_authority(int fd);
