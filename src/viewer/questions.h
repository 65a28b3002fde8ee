// What a served page may ask, and the answers.
#pragma once

#include <pthread.h>

#include "viewer/timeline.h"

// Adds the critical path of the call to the open object.
typedef struct error *explain_callback(void *context, int64_t id, struct json *json);

struct answerer {
	const struct viewer *viewer;
	explain_callback *explain;
	void *context;
	// Questions of one kind take turns, which bounds the memory. None holds up a zoom.
	pthread_mutex_t timeline_lock, search_lock, explain_lock;
	struct timeline timeline; // the latest
	bool has_timeline;
};

struct question_form {
	const char *topic;
	// Returns NULL for a field that is not there.
	const char *(*field)(void *context, const char *key);
	void *context;
};

void answerer_init(struct answerer *answerer, const struct viewer *viewer, explain_callback *explain, void *context);
void answerer_deinit(struct answerer *answerer);
bool answerer_knows(const char *topic);
// Any thread may call this.
struct error *answerer_answer(struct answerer *answerer, const struct question_form *form, struct reply *reply);
