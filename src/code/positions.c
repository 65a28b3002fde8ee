#include "code/positions.h"

#include <gelf.h>

#include "base/bytes.h"
#include "base/map.h"
#include "code/source.h"

// The next recording will ask for other functions, so a file with no more than these has all of them looked up at once.
#define MOST_FUNCTIONS_KEPT 16384

enum part {
	PART_POSITIONS, // one for each function
	PART_FILES,
	PART_COUNT,
};

struct position {
	uint32_t file; // an offset among the files' names
	uint32_t line; // or 0 if it is not known
};

static bool has_compressed_section(Elf *elf)
{
	GElf_Shdr header;
	for (Elf_Scn *section = elf ? elf_nextscn(elf, NULL) : NULL; section; section = elf_nextscn(elf, section))
		if (gelf_getshdr(section, &header) && (header.sh_flags & SHF_COMPRESSED))
			return true;
	return false;
}

bool positions_are_packed(const struct binary *binary)
{
	return has_compressed_section(binary->debug_elf);
}

static bool is_worth_keeping(const struct binary *binary)
{
	return binary->cache && positions_are_packed(binary) && binary->functions.count <= MOST_FUNCTIONS_KEPT;
}

static void look_up_all(const struct binary *binary, struct cache_part parts[PART_COUNT])
{
	struct sources *sources = sources_create(binary);
	struct position *positions = NEW_ARRAY(struct position, binary->functions.count);
	AUTO(map_deinit) struct map offsets = {0};
	byte_vec files = {0};
	for (size_t i = 0; i < binary->functions.count; i++) {
		uint32_t line;
		const char *file = sources_find(sources, binary->functions.items[i].address, &line);
		if (!file)
			continue;
		uint64_t hash = hash_string(file);
		if (map_get(&offsets, hash) == NO_INDEX) {
			map_put(&offsets, hash, (uint32_t)files.count);
			bytes_append(&files, file, strlen(file) + 1);
		}
		positions[i] = (struct position){.file = map_get(&offsets, hash), .line = line};
	}
	sources_destroy(sources);
	parts[PART_POSITIONS] = (struct cache_part){positions, binary->functions.count * sizeof(*positions)};
	parts[PART_FILES] = (struct cache_part){files.items, files.count};
}

static void find_with_cache(const struct binary *binary, const index_vec *functions, position_callback *report,
			    void *context)
{
	struct cache_key key = binary->key;
	cache_key_add(&key, "positions", strlen("positions"));
	cache_key_add(&key, &binary->functions.count, sizeof(binary->functions.count));
	struct cache_part parts[PART_COUNT];
	if (!cache_read(binary->cache, key, parts, PART_COUNT)) {
		look_up_all(binary, parts);
		cache_write(binary->cache, key, parts, PART_COUNT);
	}
	AUTO_FREE struct position *positions = parts[PART_POSITIONS].bytes;
	AUTO_FREE char *files = parts[PART_FILES].bytes;
	VEC_EACH(function, functions)
		if (positions[*function].line)
			report(context, *function, files + positions[*function].file, positions[*function].line);
}

void positions_find(const struct binary *binary, const index_vec *functions, position_callback *report, void *context)
{
	if (is_worth_keeping(binary)) {
		find_with_cache(binary, functions, report, context);
		return;
	}
	struct sources *sources = sources_create(binary);
	VEC_EACH(function, functions) {
		uint32_t line;
		const char *file = sources_find(sources, binary->functions.items[*function].address, &line);
		if (file)
			report(context, *function, file, line);
	}
	sources_destroy(sources);
}
