// Runs eBPF programs as perf takes a sample: one that reads Python's frames, and one that chooses among processes.
#pragma once

#include "features/python/layout.h"
#include "features/samples/source.h"

struct relay;

// This is quick, since the programs themselves are loaded only when they are needed.
struct error *relay_create(struct relay **out);
// It takes NULL too.
void relay_destroy(struct relay *relay);
struct error *relay_attach(const struct relay *relay, int event_fd);
// -1 for none.
struct error *relay_set_sieve(const struct relay *relay, int program_fd);
// As the sampler's function of that name.
struct error *relay_follow_python(struct relay *relay, pid_t pid, const struct python_layout *layout);
// That may fail later. This returns the error once.
struct error *relay_take_failure(struct relay *relay);
// Gives the sample its words, if it has any. They last until the next call. Samples must come in order of time, and
// `time_ns` is this one's by the kernel's own clock.
void relay_add_frames(struct relay *relay, struct raw_sample *sample, uint64_t time_ns);
