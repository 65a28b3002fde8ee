// Opens one of the eBPF programs that are built into weft. Each includes tasks.bpf.h.
#pragma once

#include <bpf/libbpf.h>

#include "base/error.h"

// It has yet to be loaded. Close `*out` whatever this returns.
struct error *bpf_object_open_image(const uint8_t *image, size_t size, struct bpf_object **out);
struct error *bpf_object_load_image(struct bpf_object *object);
