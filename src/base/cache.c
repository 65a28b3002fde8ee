#include "base/cache.h"

#include <assert.h>
#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "base/parallel.h"
#include "base/units.h"
#include "base/vec.h"

#define SUFFIX ".plan"
#define FILE_SUFFIX ".index"
#define DEFAULT_LIMIT (UINT64_C(2) << 30)

enum {
	PIECE_SIZE = 256 << 10,
	PIECES_IN_BATCH = 8,
	ALL_ZERO = 0, // in place of a piece's checksum
};

struct cache {
	char *parent, *folder;
	uint64_t limit;
	struct cache_key build;
};

// Then come a checksum for each piece of each part, and the parts. Pieces of zeros are holes.
struct entry_header {
	uint64_t checksum; // of the rest of this, and of those
	struct cache_key key;
	uint64_t sizes[MAX_CACHE_PARTS]; // the file has only as many as there are parts
};

struct piece {
	uint8_t *bytes;
	uint64_t size, offset;
};

// The reading or writing of one entry, whose pieces all cores share.
struct transfer {
	int fd;
	VEC(struct piece) pieces;
	uint64_t *checksums; // one for each piece
	uint64_t header_size, checksums_size;
	uint64_t size; // of the file
	atomic_bool failed;
};

// NULL unless it is set to an absolute path.
static const char *folder_from_environment(const char *variable)
{
	const char *path = getenv(variable);
	return path && *path == '/' ? path : NULL;
}

struct error *cache_create(struct cache **out)
{
	*out = NULL;
	uint64_t limit = DEFAULT_LIMIT;
	const char *limit_text = getenv("WEFT_CACHE_SIZE");
	if (limit_text && *limit_text)
		TRY(error_wrap(parse_size(limit_text, &limit), "cannot use WEFT_CACHE_SIZE"));
	const char *cache_home = folder_from_environment("XDG_CACHE_HOME");
	const char *home = folder_from_environment("HOME");
	AUTO_CLOSE int self = open("/proc/self/exe", O_PATH | O_CLOEXEC);
	if (!limit || self < 0 || (!cache_home && !home))
		return NULL;
	struct cache *cache = NEW(struct cache);
	cache->parent = cache_home ? must_strdup(cache_home) : must_format("%s/.cache", home);
	cache->folder = must_format("%s/weft", cache->parent);
	cache->limit = limit;
	cache_key_add_file(&cache->build, self);
	*out = cache;
	return NULL;
}

void cache_destroy(struct cache *cache)
{
	if (!cache)
		return;
	free(cache->parent);
	free(cache->folder);
	free(cache);
}

struct cache_key cache_key_for(const struct cache *cache, const char *kind)
{
	struct cache_key key = cache->build;
	cache_key_add(&key, kind, strlen(kind));
	return key;
}

void cache_key_add(struct cache_key *key, const void *bytes, size_t size)
{
	XXH128_hash_t both[2] = {{key->halves[0], key->halves[1]}, XXH3_128bits(bytes, size)};
	XXH128_hash_t sum = XXH3_128bits(both, sizeof(both));
	*key = (struct cache_key){{sum.low64, sum.high64}};
}

void cache_key_add_file(struct cache_key *key, int fd)
{
	struct stat file = {0};
	fstat(fd, &file);
	uint64_t facts[] = {file.st_dev,
			    file.st_ino,
			    (uint64_t)file.st_size,
			    (uint64_t)file.st_mtim.tv_sec,
			    (uint64_t)file.st_mtim.tv_nsec,
			    (uint64_t)file.st_ctim.tv_sec,
			    (uint64_t)file.st_ctim.tv_nsec};
	cache_key_add(key, facts, sizeof(facts));
}

// A plan becomes code in the traced program, which may have more privileges than whoever else could write one.
static bool is_private(int fd, struct stat *status)
{
	return fd >= 0 && !fstat(fd, status) && status->st_uid == geteuid() && !(status->st_mode & (S_IWGRP | S_IWOTH));
}

static int open_folder(const struct cache *cache)
{
	AUTO_CLOSE int fd = open(cache->folder, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	return is_private(fd, &(struct stat){0}) ? take_fd(&fd) : -1;
}

// Under sudo the home may be another user's, where root should leave nothing.
static void make_folder(const char *path)
{
	AUTO_FREE char *parent = must_strndup(path, (size_t)(strrchr(path, '/') - path) + 1);
	struct stat status;
	if (!stat(parent, &status) && (status.st_uid == geteuid() || !status.st_uid))
		mkdir(path, S_IRWXU);
}

static char *name_of(struct cache_key key, const char *suffix)
{
	return must_format("%016" PRIx64 "%016" PRIx64 "%s", key.halves[0], key.halves[1], suffix);
}

static size_t header_size(size_t part_count)
{
	return offsetof(struct entry_header, sizes) + part_count * sizeof(uint64_t);
}

static void transfer_init(struct transfer *transfer, const struct cache_part *parts, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		for (uint64_t at = 0; at < parts[i].size; at += PIECE_SIZE) {
			struct piece piece = {
				.bytes = (uint8_t *)parts[i].bytes + at,
				.size = MIN(PIECE_SIZE, parts[i].size - at),
			};
			VEC_PUSH(&transfer->pieces, piece);
		}
	}
	transfer->header_size = header_size(count);
	transfer->checksums = NEW_ARRAY(uint64_t, transfer->pieces.count);
	transfer->checksums_size = transfer->pieces.count * sizeof(uint64_t);
	transfer->size = transfer->header_size + transfer->checksums_size;
	VEC_EACH(piece, &transfer->pieces) {
		piece->offset = transfer->size;
		transfer->size += piece->size;
	}
}

static void transfer_deinit(struct transfer *transfer)
{
	auto_close(&transfer->fd);
	VEC_FREE(&transfer->pieces);
	free(transfer->checksums);
}

static uint64_t header_checksum(const struct entry_header *header, const struct transfer *transfer)
{
	uint64_t of_pieces = XXH3_64bits(transfer->checksums, transfer->checksums_size);
	return XXH3_64bits_withSeed(&header->key, transfer->header_size - offsetof(struct entry_header, key),
				    of_pieces);
}

// It is never ALL_ZERO.
static uint64_t piece_checksum(const struct piece *piece)
{
	return XXH3_64bits(piece->bytes, piece->size) | 1;
}

static bool read_at(int fd, void *bytes, size_t size, uint64_t offset)
{
	return pread(fd, bytes, size, (off_t)offset) == (ssize_t)size;
}

static bool write_at(int fd, const void *bytes, size_t size, uint64_t offset)
{
	return pwrite(fd, bytes, size, (off_t)offset) == (ssize_t)size;
}

static void read_pieces(void *context, size_t begin, size_t end)
{
	struct transfer *transfer = context;
	for (size_t i = begin; i < end; i++) {
		const struct piece *piece = &transfer->pieces.items[i];
		if (transfer->checksums[i] == ALL_ZERO)
			continue;
		if (!read_at(transfer->fd, piece->bytes, piece->size, piece->offset) ||
		    piece_checksum(piece) != transfer->checksums[i])
			transfer->failed = true;
	}
}

static bool read_entry(struct transfer *transfer, struct cache_key key, struct cache_part *parts, size_t count)
{
	struct stat status;
	if (!is_private(transfer->fd, &status) || !S_ISREG(status.st_mode))
		return false;
	struct entry_header header;
	if (!read_at(transfer->fd, &header, header_size(count), 0) || memcmp(&header.key, &key, sizeof(key)) != 0)
		return false;
	for (size_t i = 0; i < count; i++) {
		if (header.sizes[i] > (uint64_t)status.st_size)
			return false;
		parts[i] = (struct cache_part){.bytes = must_calloc(header.sizes[i], 1), .size = header.sizes[i]};
	}
	transfer_init(transfer, parts, count);
	if (!read_at(transfer->fd, transfer->checksums, transfer->checksums_size, transfer->header_size) ||
	    header_checksum(&header, transfer) != header.checksum)
		return false;
	parallel_for(transfer->pieces.count, PIECES_IN_BATCH, read_pieces, transfer);
	// Its time says when it was last used.
	futimens(transfer->fd, NULL);
	return !transfer->failed;
}

bool cache_read(const struct cache *cache, struct cache_key key, struct cache_part *parts, size_t count)
{
	assert(count <= MAX_CACHE_PARTS);
	AUTO_CLOSE int folder = open_folder(cache);
	AUTO_FREE char *name = name_of(key, SUFFIX);
	AUTO(transfer_deinit) struct transfer transfer = {.fd = -1};
	if (folder >= 0)
		transfer.fd = openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	memset(parts, 0, count * sizeof(*parts));
	if (read_entry(&transfer, key, parts, count))
		return true;
	for (size_t i = 0; i < count; i++)
		free(parts[i].bytes);
	return false;
}

struct entry {
	uint64_t used_ns, size;
	char name[NAME_MAX + 1];
};

static int latest_first(const void *a, const void *b)
{
	return COMPARE(((const struct entry *)b)->used_ns, ((const struct entry *)a)->used_ns);
}

static void shrink_to(const struct cache *cache, uint64_t room)
{
	int fd = open_folder(cache);
	DIR *folder = fd < 0 ? NULL : fdopendir(fd);
	if (!folder)
		return;
	AUTO_VEC VEC(struct entry) entries = {0};
	for (struct dirent *file = readdir(folder); file; file = readdir(folder)) {
		struct stat status;
		bool is_entry = strstr(file->d_name, SUFFIX) || strstr(file->d_name, FILE_SUFFIX);
		if (!is_entry || fstatat(fd, file->d_name, &status, AT_SYMLINK_NOFOLLOW))
			continue;
		struct entry entry = {
			.used_ns = timespec_ns(status.st_mtim),
			.size = (uint64_t)status.st_size,
		};
		snprintf(entry.name, sizeof(entry.name), "%s", file->d_name);
		VEC_PUSH(&entries, entry);
	}
	VEC_SORT(&entries, latest_first);
	uint64_t total = 0;
	VEC_EACH(entry, &entries) {
		total += entry->size;
		if (total > room)
			unlinkat(fd, entry->name, 0);
	}
	closedir(folder);
}

static void write_pieces(void *context, size_t begin, size_t end)
{
	struct transfer *transfer = context;
	for (size_t i = begin; i < end && !transfer->failed; i++) {
		const struct piece *piece = &transfer->pieces.items[i];
		bool is_all_zero = !piece->bytes[0] && !memcmp(piece->bytes, piece->bytes + 1, piece->size - 1);
		if (is_all_zero)
			continue;
		transfer->checksums[i] = piece_checksum(piece);
		if (!write_at(transfer->fd, piece->bytes, piece->size, piece->offset))
			transfer->failed = true;
	}
}

static bool write_entry(struct transfer *transfer, struct cache_key key, const struct cache_part *parts, size_t count)
{
	if (ftruncate(transfer->fd, (off_t)transfer->size))
		return false;
	parallel_for(transfer->pieces.count, PIECES_IN_BATCH, write_pieces, transfer);
	if (transfer->failed)
		return false;
	struct entry_header header = {.key = key};
	for (size_t i = 0; i < count; i++)
		header.sizes[i] = parts[i].size;
	header.checksum = header_checksum(&header, transfer);
	return write_at(transfer->fd, &header, transfer->header_size, 0) &&
	       write_at(transfer->fd, transfer->checksums, transfer->checksums_size, transfer->header_size);
}

void cache_write(const struct cache *cache, struct cache_key key, const struct cache_part *parts, size_t count)
{
	assert(count <= MAX_CACHE_PARTS);
	AUTO(transfer_deinit) struct transfer transfer = {.fd = -1};
	transfer_init(&transfer, parts, count);
	if (transfer.size > cache->limit)
		return;
	make_folder(cache->parent);
	make_folder(cache->folder);
	AUTO_CLOSE int folder = open_folder(cache);
	if (folder < 0)
		return;
	shrink_to(cache, cache->limit - transfer.size);
	AUTO_FREE char *name = name_of(key, SUFFIX);
	AUTO_FREE char *temporary = must_format("%s.%d", name, gettid());
	transfer.fd = openat(folder, temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
	if (transfer.fd < 0)
		return;
	if (!write_entry(&transfer, key, parts, count) || renameat(folder, temporary, folder, name))
		unlinkat(folder, temporary, 0);
}

int cache_open_file(const struct cache *cache, struct cache_key key)
{
	AUTO_CLOSE int folder = open_folder(cache);
	AUTO_FREE char *name = name_of(key, FILE_SUFFIX);
	AUTO_CLOSE int fd = folder < 0 ? -1 : openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	struct stat status;
	if (!is_private(fd, &status) || !S_ISREG(status.st_mode))
		return -1;
	futimens(fd, NULL);
	return take_fd(&fd);
}

static char *draft_name_of(struct cache_key key)
{
	AUTO_FREE char *name = name_of(key, FILE_SUFFIX);
	return must_format("%s.%d", name, getpid());
}

int cache_begin_file(const struct cache *cache, struct cache_key key)
{
	make_folder(cache->parent);
	make_folder(cache->folder);
	AUTO_CLOSE int folder = open_folder(cache);
	AUTO_FREE char *draft = draft_name_of(key);
	if (folder < 0)
		return -1;
	unlinkat(folder, draft, 0);
	return openat(folder, draft, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
}

bool cache_end_file(const struct cache *cache, struct cache_key key, uint64_t size)
{
	AUTO_CLOSE int folder = open_folder(cache);
	AUTO_FREE char *draft = draft_name_of(key);
	AUTO_FREE char *name = name_of(key, FILE_SUFFIX);
	bool is_kept = size && size <= cache->limit && !renameat(folder, draft, folder, name);
	if (is_kept)
		shrink_to(cache, cache->limit);
	else
		unlinkat(folder, draft, 0);
	return is_kept;
}
