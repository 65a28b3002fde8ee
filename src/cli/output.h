// The file that an export or a page goes to.
#pragma once

#include "cli/reading.h"
#include "present/scene.h"

// NULL and "-" mean stdout.
struct error *output_open(const char *path, const struct trace *trace, FILE **out);
struct error *output_close(const char *path, FILE *out);
// Says what a play has left out, and how to see it. With JSON it also adds that to the open result.
void output_say_omissions(struct reading *reading, const struct scene *scene, uint64_t size, const char *other_way);
