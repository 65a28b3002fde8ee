// What timing_loops.S defines: small functions with probes and without, which are timed to learn what a probe costs.
#pragma once

#include "arch/x86_64/protocol/stub_area.h"

#pragma GCC visibility push(hidden)

typedef uint64_t sample_function(uint64_t);
sample_function untraced_empty_sample, plain_empty_sample, fenced_empty_sample;
sample_function untraced_working_sample, fenced_working_sample;
// These take the address of 2 * GLUE_DEPTH + 1 words, of which the first holds that address.
sample_function untraced_glue_sample, fenced_glue_sample;

#pragma GCC visibility pop
