// Keeps the results of long work in the user's cache folder. Any failure only means that the work is done again.
#pragma once

#include "base/error.h"

struct cache;

// Sums up everything that a result depends on.
struct cache_key {
	uint64_t halves[2];
};

struct cache_part {
	void *bytes;
	uint64_t size;
};

#define MAX_CACHE_PARTS 1024

// The folder is made when it is first written to. `*out` is NULL if the user has none, or wants no cache.
struct error *cache_create(struct cache **out);
void cache_destroy(struct cache *cache);

// Starts with this very build of weft, and the kind of result.
struct cache_key cache_key_for(const struct cache *cache, const char *kind);
void cache_key_add(struct cache_key *key, const void *bytes, size_t size);
// Adds what changes whenever the file does.
void cache_key_add_file(struct cache_key *key, int fd);

// Returns false unless the entry is whole, and only this user can have written it. The caller frees the parts.
bool cache_read(const struct cache *cache, struct cache_key key, struct cache_part *parts, size_t count);
// Also removes the entries that were used longest ago, to stay within the limit.
void cache_write(const struct cache *cache, struct cache_key key, const struct cache_part *parts, size_t count);

// These are for an entry that is too large for memory, and checks itself. The first two return -1 on failure.
int cache_open_file(const struct cache *cache, struct cache_key key);
int cache_begin_file(const struct cache *cache, struct cache_key key);
// Returns whether it has become an entry; a size of 0 drops it. Its descriptor stays good either way.
bool cache_end_file(const struct cache *cache, struct cache_key key, uint64_t size);
