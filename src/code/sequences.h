// Restartable sequences. The kernel sends a thread that is interrupted inside one to its abort handler, and tells
// that by the thread's address alone. So a sequence must run where it is.
#pragma once

#include "code/binary.h"

// The words that may be the two addresses in a descriptor.
struct sequence_search {
	VEC(struct pointer) pointers;
};

// To be shown every word of data that points into code.
void sequence_search_visit(struct sequence_search *search, const struct binary *binary, struct pointer pointer);
// Sets the binary's `sequences` and `abort_handlers`, and frees the search.
void sequence_search_finish(struct sequence_search *search, struct binary *binary);

// The index of the first sequence that starts at or after `address`.
size_t sequences_from(const struct binary *binary, uint64_t address);
// Whether a descriptor names this address as its abort handler.
bool sequences_abort_to(const struct binary *binary, uint64_t address);
// Whether the usual signature of an abort handler comes just before `address`.
bool sequences_signature_precedes(const struct binary *binary, uint64_t address);

#define ABORT_SIGNATURE_SIZE 4
