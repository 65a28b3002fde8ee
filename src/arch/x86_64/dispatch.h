// Works out how an indirect jump gets its destination from a table, by following its operands backwards.
#pragma once

#include "arch/x86_64/decoder.h"

// The destination is `base` plus one of the table's entries.
struct dispatch {
	uint64_t table, base;
	uint8_t width; // of an entry, in bytes
	bool is_signed;
};

// The instructions from `first` up to `jump` are taken to run in that order. Returns false for any other kind of jump.
bool dispatch_find(const struct decoder *decoder, const struct instruction *first, const struct instruction *jump,
		   struct dispatch *dispatch);
// Where the table's next entry leads.
uint64_t dispatch_next(const struct dispatch *dispatch, struct cursor *entries);
