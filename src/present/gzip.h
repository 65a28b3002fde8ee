// Compresses in gzip's format.
#pragma once

#include "base/bytes.h"

// Appends the bytes as one gzip member.
void gzip_append(byte_vec *out, const void *bytes, size_t size);
