// The file of an index: numbered blobs, each compressed and checked. It lies in the user's cache if it can, and
// otherwise in memory. Its key covers this very build of weft, so structures can be kept in it as they are.
#pragma once

#include "base/bytes.h"
#include "model/filter.h"

struct store;

// Gives the one from the cache if that is whole and of this state of the trace, and otherwise an empty one. With a
// filter, or without a `kind`, the cache is not used.
struct error *store_open(const struct trace *trace, const struct filter *filter, const char *kind, struct store **out);
// Takes NULL too.
void store_destroy(struct store *store);
bool store_is_sealed(const struct store *store);
// Before it is sealed, whether it still may be.
bool store_is_cached(const struct store *store);
uint64_t store_size(const struct store *store);

// Returns the blob's number. Any thread may call this and the next.
uint32_t store_put(struct store *store, const void *bytes, size_t size);
// The cursor is over `buffer`. It is empty if the blob cannot be read, which store_check() then reports.
struct cursor store_get(struct store *store, uint32_t blob, byte_vec *buffer);
// Ends the writing. The last blob is the one from which a reader finds the others.
struct error *store_seal(struct store *store);
uint32_t store_last(const struct store *store);
struct error *store_check(const struct store *store);

#define STORE_PUT_VEC(store, vec) store_put(store, (vec)->items, VEC_BYTES(vec))
#define STORE_GET_VEC(store, blob, vec)                                                                                \
	do {                                                                                                           \
		byte_vec store_bytes = {0};                                                                            \
		store_get(store, blob, &store_bytes);                                                                  \
		VEC_ADOPT(vec, (void *)store_bytes.items, store_bytes.count);                                          \
	} while (0)
