// Numbers the places that stacks have been at.
#pragma once

#include "capture/sink.h"
#include "capture/stack_entry.h"

// Both return the trace's number plus one, or 0 if there is no room or no use for it.
uint32_t places_number(struct sink *sink, struct stack_entry entry);
// This one is always new.
uint32_t places_add(struct sink *sink, uint32_t function, uint64_t address);
void places_note_loss(struct sink *sink);
