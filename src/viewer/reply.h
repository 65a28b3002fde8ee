// One JSON object for the page. It refers to names by their numbers, and ends with the texts of those that it has used.
#pragma once

#include "present/json.h"
#include "viewer/viewer.h"

// It points into itself, so it must stay in place.
struct reply {
	struct json json; // the object is open
	const struct viewer *viewer;
	char *text;
	size_t size;
	index_vec names;
	struct map has_name;
};

void reply_init(struct reply *reply, const struct viewer *viewer);
// Closes the object, which is then in `text`.
void reply_finish(struct reply *reply);
void reply_deinit(struct reply *reply);
void reply_name(struct reply *reply, const char *key, uint32_t name);
// As json_string(), cut to a length that a person would read.
void reply_text(struct reply *reply, const char *key, const char *text);
// Adds them to the open array.
void reply_numbers(struct reply *reply, const int64_t *numbers, size_t count);

#define REPLY_NUMBERS(reply, ...)                                                                                      \
	reply_numbers(reply, (const int64_t[]){__VA_ARGS__}, ARRAY_SIZE(((const int64_t[]){__VA_ARGS__})))
