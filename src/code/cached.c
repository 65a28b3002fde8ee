#include "code/cached.h"

#include <sys/stat.h>
#include <time.h>

#include "base/bytes.h"

enum part {
	PART_SYMBOLS,
	PART_FRAMES,
	PART_FUNCTIONS,
	PART_POINTERS,
	PART_INITIALIZERS,
	PART_SEQUENCES,
	PART_ABORT_HANDLERS,
	PART_MAPS,  // where the file and its debug file were mapped, which is where most names pointed
	PART_NAMES, // the others, in order
	PART_COUNT,
};

struct file_map {
	const char *start;
	size_t size;
};

static void find_maps(const struct binary *binary, struct file_map maps[2])
{
	maps[0] = (struct file_map){(const char *)binary->bytes, binary->size};
	maps[1] = (struct file_map){0};
	if (binary->debug_elf)
		maps[1].start = elf_rawfile(binary->debug_elf, &maps[1].size);
}

static const struct file_map *map_holding(const struct file_map maps[2], const char *name)
{
	for (size_t i = 0; i < 2; i++)
		if ((uintptr_t)name - (uintptr_t)maps[i].start < maps[i].size)
			return &maps[i];
	return NULL;
}

static void identify(struct binary *binary)
{
	binary->key = cache_key_for(binary->cache, "binary");
	cache_key_add_file(&binary->key, binary->fd);
	cache_key_add_file(&binary->key, binary->debug_fd);
	cache_key_add_file(&binary->key, binary->dwz_fd);
	cache_key_add(&binary->key, binary->build_id, strlen(binary->build_id));
}

// A file's times change by the tick, so one that was written just now may yet change unnoticed.
static bool is_fresh(const struct binary *binary)
{
	enum {
		LONG_AGO_S = 10
	};
	struct stat file;
	struct timespec now;
	clock_gettime(CLOCK_REALTIME, &now);
	if (fstat(binary->fd, &file))
		return true;
	// Some file systems keep no fractions of a second.
	int64_t tick_ns = file.st_ctim.tv_nsec ? 20 * NS_PER_MS : 2 * NS_PER_S;
	int64_t age_s = MAX(MIN(now.tv_sec - file.st_ctim.tv_sec, LONG_AGO_S), -LONG_AGO_S);
	int64_t age_ns = age_s * (int64_t)NS_PER_S + now.tv_nsec - file.st_ctim.tv_nsec;
	return llabs(age_ns) < tick_ns;
}

bool cached_load(struct binary *binary)
{
	struct cache_part parts[PART_COUNT];
	if (is_fresh(binary))
		binary->cache = NULL;
	if (!binary->cache)
		return false;
	identify(binary);
	if (!cached_is_large(binary) || !cache_read(binary->cache, binary->key, parts, PART_COUNT))
		return false;
	VEC_ADOPT(&binary->symbols, parts[PART_SYMBOLS].bytes, parts[PART_SYMBOLS].size);
	VEC_ADOPT(&binary->frames, parts[PART_FRAMES].bytes, parts[PART_FRAMES].size);
	VEC_ADOPT(&binary->functions, parts[PART_FUNCTIONS].bytes, parts[PART_FUNCTIONS].size);
	VEC_ADOPT(&binary->code_pointers, parts[PART_POINTERS].bytes, parts[PART_POINTERS].size);
	VEC_ADOPT(&binary->initializers, parts[PART_INITIALIZERS].bytes, parts[PART_INITIALIZERS].size);
	VEC_ADOPT(&binary->sequences, parts[PART_SEQUENCES].bytes, parts[PART_SEQUENCES].size);
	VEC_ADOPT(&binary->abort_handlers, parts[PART_ABORT_HANDLERS].bytes, parts[PART_ABORT_HANDLERS].size);
	VEC_PUSH(&binary->owned_names, parts[PART_NAMES].bytes);
	AUTO_FREE struct file_map *old = parts[PART_MAPS].bytes;
	struct file_map maps[2];
	find_maps(binary, maps);
	struct cursor names = cursor_over(parts[PART_NAMES].bytes, parts[PART_NAMES].size);
	VEC_EACH(symbol, &binary->symbols) {
		const struct file_map *map = map_holding(old, symbol->name);
		symbol->name = map ? maps[map - old].start + (symbol->name - map->start) : cursor_string(&names);
	}
	return true;
}

void cached_save(const struct binary *binary)
{
	if (!binary->cache || !cached_is_large(binary))
		return;
	AUTO_VEC byte_vec names = {0};
	struct file_map maps[2];
	find_maps(binary, maps);
	VEC_EACH(symbol, &binary->symbols)
		if (!map_holding(maps, symbol->name))
			bytes_string(&names, symbol->name);
	const struct cache_part parts[PART_COUNT] = {
		[PART_SYMBOLS] = {binary->symbols.items, VEC_BYTES(&binary->symbols)},
		[PART_FRAMES] = {binary->frames.items, VEC_BYTES(&binary->frames)},
		[PART_FUNCTIONS] = {binary->functions.items, VEC_BYTES(&binary->functions)},
		[PART_POINTERS] = {binary->code_pointers.items, VEC_BYTES(&binary->code_pointers)},
		[PART_INITIALIZERS] = {binary->initializers.items, VEC_BYTES(&binary->initializers)},
		[PART_SEQUENCES] = {binary->sequences.items, VEC_BYTES(&binary->sequences)},
		[PART_ABORT_HANDLERS] = {binary->abort_handlers.items, VEC_BYTES(&binary->abort_handlers)},
		[PART_MAPS] = {maps, sizeof(maps)},
		[PART_NAMES] = {names.items, names.count},
	};
	cache_write(binary->cache, binary->key, parts, PART_COUNT);
}
