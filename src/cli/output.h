// The file that an export or a page goes to.
#pragma once

#include "cli/hooks.h"
#include "cli/reading.h"
#include "present/scene.h"

// NULL and "-" mean stdout.
struct error *output_open(const char *path, const struct trace *trace, FILE **out);
struct error *output_close(const char *path, FILE *out);
// Says what a play has left out, and how to see it. With JSON it also adds that to the open result.
void output_say_omissions(struct reading *reading, const struct scene *scene, uint64_t size);

// clang-format off
#define PATH_WISH_OPTIONS(wish) \
	{0, "call", "ID", "Show the critical path of the call with this id", option_text, &(wish)->call_id}, \
	{0, "why", "GLOB", "Show those of these functions' slowest calls", option_text, &(wish)->glob}
// clang-format on

// Has the features add the paths to a scene that has been set up. `page` may be NULL.
struct error *output_mark_paths(struct reading *reading, const struct path_wish *wish, struct scene *scene,
				struct json *page);
