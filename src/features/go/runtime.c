#include "features/go/runtime.h"

// runtime.hmap and its buckets, which held labels until Go 1.24.
enum {
	BUCKET_SLOTS = 8,
	FIRST_LIVE_HASH = 5,
	SAME_SIZE_GROWTH = 8,
	MAX_LOG_BUCKETS = 6,
	MAX_CHAIN = 8,
	MAX_LISTED = 128,
};

struct go_string {
	uint64_t bytes, length;
};

struct map_header {
	uint64_t count;
	uint8_t flags, log_buckets;
	uint16_t overflows;
	uint32_t seed;
	uint64_t buckets, old_buckets;
};

struct bucket {
	uint8_t hashes[BUCKET_SLOTS];
	struct go_string keys[BUCKET_SLOTS], values[BUCKET_SLOTS];
	uint64_t overflow;
};

struct label_writer {
	struct go_memory *memory;
	char *text;
	size_t size;
};

static bool copy_string(struct go_memory *memory, struct go_string string, char *to)
{
	if (string.length && !memory->read(memory, string.bytes, to, string.length))
		return false;
	for (size_t i = 0; i < string.length; i++)
		to[i] = to[i] ? to[i] : '?';
	to[string.length] = 0;
	return true;
}

static void add_label(struct label_writer *writer, struct go_string key, struct go_string value)
{
	char *at = writer->text + writer->size;
	size_t size = key.length + value.length + 2;
	if (key.length && key.length < GO_MAX_LABELS_SIZE && value.length < GO_MAX_LABELS_SIZE &&
	    size <= GO_MAX_LABELS_SIZE - writer->size && copy_string(writer->memory, key, at) &&
	    copy_string(writer->memory, value, at + key.length + 1))
		writer->size += size;
}

static void add_buckets(struct label_writer *writer, uint64_t first, size_t count)
{
	struct bucket bucket;
	for (size_t i = 0; first && i < count; i++) {
		uint64_t address = first + i * sizeof(bucket);
		for (unsigned chain = 0; address && chain < MAX_CHAIN; chain++, address = bucket.overflow) {
			if (!writer->memory->read(writer->memory, address, &bucket, sizeof(bucket)))
				return;
			for (unsigned slot = 0; slot < BUCKET_SLOTS; slot++)
				if (bucket.hashes[slot] >= FIRST_LIVE_HASH)
					add_label(writer, bucket.keys[slot], bucket.values[slot]);
		}
	}
}

static void add_map(struct label_writer *writer, uint64_t labels)
{
	struct go_memory *memory = writer->memory;
	struct map_header map;
	if (!memory->read(memory, labels, &labels, sizeof(labels)) ||
	    !memory->read(memory, labels, &map, sizeof(map)) || map.log_buckets > MAX_LOG_BUCKETS)
		return;
	size_t count = (size_t)1 << map.log_buckets;
	add_buckets(writer, map.buckets, count);
	add_buckets(writer, map.old_buckets, map.flags & SAME_SIZE_GROWTH ? count : count / 2);
}

static void add_list(struct label_writer *writer, uint64_t labels)
{
	struct go_memory *memory = writer->memory;
	struct go_string list, pair[2];
	if (!memory->read(memory, labels, &list, sizeof(list)))
		return;
	for (size_t i = 0; i < MIN(list.length, MAX_LISTED); i++) {
		if (!memory->read(memory, list.bytes + i * sizeof(pair), pair, sizeof(pair)))
			return;
		add_label(writer, pair[0], pair[1]);
	}
}

size_t go_read_labels(struct go_memory *memory, enum go_labels_format format, uint64_t labels,
		      char text[GO_MAX_LABELS_SIZE])
{
	struct label_writer writer = {.memory = memory};
	writer.text = text;
	if (labels && format == GO_LABELS_MAP)
		add_map(&writer, labels);
	else if (labels && format == GO_LABELS_LIST)
		add_list(&writer, labels);
	return writer.size;
}
