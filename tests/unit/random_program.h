// A random program, run as a model. It gives a trace with checkpoints, and the calls that the trace stands for.
#pragma once

#include "unit.h"

#include "model/calls.h"

struct known_call {
	int64_t id, parent_id; // the second is 0 for none
	uint32_t function, stack, depth;
	uint64_t start_ns, end_ns, self_ns, parked_ns;
	enum outcome outcome;
	bool recursive;
	bool stays_suspended; // its context is never resumed
	uint64_t revealed_ns; // when an event showed that it had ended
};

typedef VEC(struct known_call) known_call_vec;

// The calls are appended in order of their ids. The caller destroys the trace.
struct trace *random_program_run(uint64_t seed, unsigned steps, known_call_vec *calls);
