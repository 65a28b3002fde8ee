// Turns a thread's raw slots into a trace's events. This is the recorder's hot loop.
#pragma once

#include "capture/transcript.h"

// The slots lie in one block. Returns how many made no sense.
size_t transcribe(const struct transcriber *at, const volatile struct slot *slots, size_t count);
// The same, but only the tracker hears of them.
size_t transcribe_skim(const struct transcriber *at, struct tracker *tracker, const volatile struct slot *slots,
		       size_t count);
// Adds the features' own events from before a moment at which the thread ran. No slot from before may be left.
void transcribe_before(const struct transcriber *at, uint64_t time_ns);
// Adds the features' own events up to this time. No slot from before may be left.
void transcribe_until(const struct transcriber *at, uint64_t until_ns);
// Adds the calls that a page of counters has gained.
void transcribe_counters(const struct transcriber *at, struct block_header *page, uint32_t page_number,
			 uint64_t time_ns);
// Ends a thread that did not end itself, and adds its figures to the sink's. It has been gone for `late_ns`.
void transcribe_end(const struct transcriber *at, enum end_reason reason, uint64_t late_ns);
