#include "base/sort.h"

#include <assert.h>

#include "base/parallel.h"

enum {
	BUCKET_BITS = 9,
	BUCKETS = 1 << BUCKET_BITS,
	FEW = 24,       // so many are sorted by insertion
	MANY = 1 << 16, // more are worth sharing among the cores
	MAX_WORDS = 4,
};

struct sorting {
	uint64_t *items, *spare;
	size_t words; // in an item
	int (*compare)(const void *, const void *);
	const size_t *starts; // of the buckets
};

ALWAYS_INLINE void copy_item(uint64_t *to, const uint64_t *from, size_t words)
{
	for (size_t i = 0; i < MAX_WORDS; i++)
		if (i < words)
			to[i] = from[i];
}

ALWAYS_INLINE bool is_after(const struct sorting *sorting, const uint64_t *a, const uint64_t *b)
{
	return *a > *b || (*a == *b && sorting->compare(a, b) > 0);
}

static void insertion_sort(const struct sorting *sorting, size_t count)
{
	size_t words = sorting->words;
	for (uint64_t *next = sorting->items + words; next < sorting->items + count * words; next += words) {
		uint64_t item[MAX_WORDS] = {0};
		uint64_t *at = next;
		copy_item(item, next, words);
		for (; at > sorting->items && is_after(sorting, at - words, item); at -= words)
			copy_item(at, at - words, words);
		copy_item(at, item, words);
	}
}

static void sort_part(struct sorting sorting, size_t count);

// The buckets lie in the spare room, and go back as they are sorted.
static void sort_buckets(void *context, size_t begin, size_t end)
{
	const struct sorting *whole = context;
	for (size_t bucket = begin; bucket < end; bucket++) {
		size_t count = whole->starts[bucket + 1] - whole->starts[bucket];
		if (!count)
			continue;
		size_t offset = whole->starts[bucket] * whole->words;
		struct sorting part = {
			.items = whole->items + offset,
			.spare = whole->spare + offset,
			.words = whole->words,
			.compare = whole->compare,
		};
		memcpy(part.items, part.spare, count * part.words * sizeof(uint64_t));
		sort_part(part, count);
	}
}

// Deals the items into buckets by the highest bits in which their keys differ, and sorts each.
static void distribute(struct sorting sorting, size_t count, uint64_t lowest, uint64_t range)
{
	unsigned bits = 64 - (unsigned)__builtin_clzll(range);
	unsigned shift = bits - MIN(bits, BUCKET_BITS);
	size_t words = sorting.words;
	// Counts go in two places on. Summing leaves each bucket's start one place on, and dealing makes that its end.
	size_t starts[BUCKETS + 2] = {0};
	for (size_t i = 0; i < count; i++) {
		size_t bucket = (sorting.items[i * words] - lowest) >> shift;
		starts[bucket + 2]++;
	}
	for (size_t i = 2; i < BUCKETS + 2; i++)
		starts[i] += starts[i - 1];
	for (const uint64_t *item = sorting.items; item < sorting.items + count * words; item += words) {
		size_t bucket = (*item - lowest) >> shift;
		size_t place = starts[bucket + 1]++;
		copy_item(sorting.spare + place * words, item, words);
	}
	sorting.starts = starts;
	if (count > MANY)
		parallel_for(BUCKETS, 4, sort_buckets, &sorting);
	else
		sort_buckets(&sorting, 0, BUCKETS);
}

static void sort_part(struct sorting sorting, size_t count)
{
	if (count <= FEW) {
		insertion_sort(&sorting, count);
		return;
	}
	uint64_t lowest = *sorting.items, highest = lowest;
	bool sorted = true;
	for (size_t i = 1; i < count; i++) {
		uint64_t key = sorting.items[i * sorting.words];
		sorted &= key > highest;
		lowest = MIN(lowest, key);
		highest = MAX(highest, key);
	}
	if (lowest == highest)
		qsort(sorting.items, count, sorting.words * sizeof(uint64_t), sorting.compare);
	else if (!sorted)
		distribute(sorting, count, lowest, highest - lowest);
}

void sort_by_key(void *items, size_t count, size_t size, int (*compare)(const void *, const void *))
{
	size_t words = size / sizeof(uint64_t);
	assert(size % sizeof(uint64_t) == 0 && words <= MAX_WORDS);
	if (!count)
		return;
	AUTO_FREE uint64_t *spare = must_realloc(NULL, count, size);
	sort_part((struct sorting){.items = items, .spare = spare, .words = words, .compare = compare}, count);
}
