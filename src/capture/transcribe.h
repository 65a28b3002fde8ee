// Turns a thread's raw slots into a trace's events. This is the recorder's hot loop.
#pragma once

#include "capture/translate.h"

// The slots lie in one block. Returns how many made no sense.
size_t transcribe(struct sink *sink, struct code_views *code, struct thread_transcript *thread,
		  const volatile struct slot *slots, size_t count);
// The same, but only the digest hears of them.
size_t transcribe_skim(struct sink *sink, struct tracker *digest, struct code_views *code,
		       struct thread_transcript *thread, const volatile struct slot *slots, size_t count);
// Adds the spans off the CPU that had ended by then. No slot from before may be left.
void transcribe_switches(struct sink *sink, struct thread_transcript *thread, uint64_t until_ns);
// Adds the calls that a page of counters has gained.
void transcribe_counters(struct sink *sink, struct thread_transcript *thread, struct block_header *page,
			 uint32_t page_number, uint64_t time_ns);
// Ends a thread that did not end itself, and adds its figures to the sink's. It has been gone for `late_ns`.
void transcribe_end(struct sink *sink, struct thread_transcript *thread, enum end_reason reason, uint64_t late_ns);
