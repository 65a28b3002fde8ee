// The table of calls.
#pragma once

#include "model/call.h"
#include "query/table.h"

// Some of its columns come from a feature. Call this only once.
const struct sql_table *calls_table_build(void);

// A row keeps payloads as its extra bytes, and this.
struct row_payloads {
	uint32_t entry_size;
	uint8_t entry_words, exit_words;
};

// Returns the extra bytes. `payloads` may be NULL.
struct cursor row_payloads_pack(struct row_payloads *row, const struct call_payloads *payloads);
// The result borrows the bytes.
struct call_payloads row_payloads_unpack(struct row_payloads row, struct cursor extra);
