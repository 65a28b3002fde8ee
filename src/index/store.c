#include "index/store.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <xxhash.h>
#include <zstd.h>

#include "base/cache.h"
#include "base/parallel.h"

enum {
	COMPRESSION_LEVEL = 1,
	BLOBS_IN_BATCH = 64,
};

struct blob_place {
	uint64_t offset, size, packed_size, checksum;
};

// The file ends with the places of its blobs, and then this.
struct trailer {
	struct cache_key key;
	uint64_t blob_count, checksum;
};

struct store {
	struct cache *cache; // NULL unless the file is there, or may come to be
	struct cache_key key;
	int fd;
	bool is_sealed;
	pthread_mutex_t lock; // of the next two, until then
	VEC(struct blob_place) blobs;
	uint64_t size;
	atomic_int write_errno;
	atomic_bool is_damaged;
};

static bool read_packed(const struct store *store, const struct blob_place *place, byte_vec *packed)
{
	VEC_RESERVE(packed, place->packed_size);
	ssize_t got = pread(store->fd, packed->items, place->packed_size, (off_t)place->offset);
	return got == (ssize_t)place->packed_size && XXH3_64bits(packed->items, place->packed_size) == place->checksum;
}

static void check_blobs(void *context, size_t begin, size_t end)
{
	struct store *store = context;
	AUTO_VEC byte_vec packed = {0};
	for (size_t i = begin; i < end; i++)
		if (!read_packed(store, &store->blobs.items[i], &packed))
			store->is_damaged = true;
}

// All of it is checked now, since later an answer may be half given.
static bool read_cached(struct store *store)
{
	struct stat status;
	struct trailer trailer;
	if (fstat(store->fd, &status) || (size_t)status.st_size < sizeof(trailer))
		return false;
	store->size = (uint64_t)status.st_size;
	uint64_t end = store->size - sizeof(trailer);
	if (pread(store->fd, &trailer, sizeof(trailer), (off_t)end) != sizeof(trailer))
		return false;
	bool fits = trailer.blob_count && trailer.blob_count <= end / sizeof(struct blob_place);
	if (!fits || memcmp(&trailer.key, &store->key, sizeof(store->key)) != 0)
		return false;
	VEC_EXTEND_TO(&store->blobs, trailer.blob_count);
	size_t size = VEC_BYTES(&store->blobs);
	if (pread(store->fd, store->blobs.items, size, (off_t)(end - size)) != (ssize_t)size ||
	    XXH3_64bits(store->blobs.items, size) != trailer.checksum)
		return false;
	parallel_for(store->blobs.count, BLOBS_IN_BATCH, check_blobs, store);
	return !store->is_damaged;
}

struct error *store_open(const struct trace *trace, const struct filter *filter, const char *kind, struct store **out)
{
	struct cache *cache = NULL;
	if (kind && !filter_hides_calls(filter) && !filter->raw)
		TRY(cache_create(&cache));
	struct store *store = NEW(struct store);
	*store = (struct store){.cache = cache, .fd = -1, .lock = PTHREAD_MUTEX_INITIALIZER};
	*out = store;
	if (!cache)
		return NULL;
	store->key = cache_key_for(cache, kind);
	cache_key_add_file(&store->key, trace->fd);
	cache_key_add(&store->key, &trace->size, sizeof(trace->size));
	cache_key_add(&store->key, &trace->is_native_only, sizeof(trace->is_native_only));
	store->fd = cache_open_file(cache, store->key);
	store->is_sealed = store->fd >= 0 && read_cached(store);
	if (store->is_sealed)
		return NULL;
	auto_close(&store->fd);
	store->fd = -1;
	store->blobs.count = store->size = 0;
	store->is_damaged = false;
	return NULL;
}

void store_destroy(struct store *store)
{
	if (!store)
		return;
	if (store->cache && store->fd >= 0 && !store->is_sealed)
		cache_end_file(store->cache, store->key, 0);
	auto_close(&store->fd);
	cache_destroy(store->cache);
	VEC_FREE(&store->blobs);
	free(store);
}

bool store_is_sealed(const struct store *store)
{
	return store->is_sealed;
}

bool store_is_cached(const struct store *store)
{
	return store->cache != NULL;
}

uint64_t store_size(const struct store *store)
{
	return store->size;
}

static void leave_cache(struct store *store)
{
	cache_destroy(store->cache);
	store->cache = NULL;
}

// What has been written goes along.
static void move_to_memory(struct store *store)
{
	AUTO_CLOSE int old = store->fd;
	store->fd = memfd_create("weft index", MFD_CLOEXEC);
	off_t copied = 0;
	while ((uint64_t)copied < store->size && sendfile(store->fd, old, &copied, store->size - (uint64_t)copied) > 0)
		continue;
	if ((uint64_t)copied < store->size)
		store->write_errno = errno;
	if (old >= 0)
		cache_end_file(store->cache, store->key, 0);
	leave_cache(store);
}

static bool write_at_end(const struct store *store, const void *bytes, size_t size)
{
	errno = ENOSPC;
	return store->fd >= 0 && pwrite(store->fd, bytes, size, (off_t)store->size) == (ssize_t)size;
}

// The caller holds the lock.
static void append(struct store *store, const void *bytes, size_t size)
{
	if (store->fd < 0 && store->cache)
		store->fd = cache_begin_file(store->cache, store->key);
	if (!write_at_end(store, bytes, size)) {
		if (store->cache || store->fd < 0)
			move_to_memory(store);
		if (!write_at_end(store, bytes, size))
			store->write_errno = errno;
	}
	store->size += size;
}

uint32_t store_put(struct store *store, const void *bytes, size_t size)
{
	size_t room = ZSTD_compressBound(size);
	AUTO_FREE void *packed = must_realloc(NULL, room, 1);
	struct blob_place place = {.size = size};
	place.packed_size = ZSTD_compress(packed, room, bytes, size, COMPRESSION_LEVEL);
	// With so much room it fails only for lack of memory.
	if (ZSTD_isError(place.packed_size))
		out_of_memory();
	place.checksum = XXH3_64bits(packed, place.packed_size);

	LOCK_SCOPE(&store->lock);
	place.offset = store->size;
	append(store, packed, place.packed_size);
	VEC_PUSH(&store->blobs, place);
	return (uint32_t)store->blobs.count - 1;
}

struct cursor store_get(struct store *store, uint32_t blob, byte_vec *buffer)
{
	const struct blob_place *place = &store->blobs.items[blob];
	AUTO_VEC byte_vec packed = {0};
	VEC_RESERVE(buffer, place->size + 1);
	bool is_whole = read_packed(store, place, &packed) &&
			ZSTD_decompress(buffer->items, place->size, packed.items, place->packed_size) == place->size;
	if (!is_whole)
		store->is_damaged = true;
	buffer->count = is_whole ? place->size : 0;
	return cursor_over(buffer->items, buffer->count);
}

struct error *store_seal(struct store *store)
{
	struct trailer trailer = {
		.key = store->key,
		.blob_count = store->blobs.count,
		.checksum = XXH3_64bits(store->blobs.items, VEC_BYTES(&store->blobs)),
	};
	append(store, store->blobs.items, VEC_BYTES(&store->blobs));
	append(store, &trailer, sizeof(trailer));
	if (store->write_errno) {
		errno = store->write_errno;
		return error_advise(error_from_errno("cannot keep the trace's index in the cache or in memory"),
				    "set XDG_CACHE_HOME to a folder with room");
	}
	store->is_sealed = true;
	if (store->cache && !cache_end_file(store->cache, store->key, store->size))
		leave_cache(store);
	return NULL;
}

uint32_t store_last(const struct store *store)
{
	return (uint32_t)store->blobs.count - 1;
}

struct error *store_check(const struct store *store)
{
	if (!store->is_damaged)
		return NULL;
	return error_create("the trace's index was damaged while in use; run the command again, and it is rebuilt");
}
