// Says what the runtime's facts about a goroutine are in a trace's terms, for new goroutines and those found at
// attaching.
#pragma once

#include "capture/code_views.h"
#include "capture/sink.h"
#include "code/go/module.h"

enum task_state go_state_of(uint64_t status);
// The trace's number for its text, plus one; or 0.
uint32_t go_wait_reason(struct sink *sink, const struct go_module *go, uint64_t reason);
// Like code_views_number(), but it sees through the wrappers that goroutines start with.
uint32_t go_start_number(struct sink *sink, const struct code_views *code, uint64_t pc);
// Appends the whole labels in `text`, in order of their keys.
void go_append_labels(byte_vec *out, const char *text, size_t size);

// As the capture hook.
void go_deinit_sink(void *state);
