#include "features/go/agent_notes.h"

#include <stdatomic.h>

// A note is one word: its kind, then its number, then the goroutine's id.
enum {
	NUMBER_SHIFT = 38,
	KIND_SHIFT = 62,
	BUCKET_COUNT = 16384,
	NOTES_PER_BUCKET = 8,
};

static _Atomic uint64_t buckets[BUCKET_COUNT][NOTES_PER_BUCKET];

// Ids are handed out in order, so they spread evenly.
static _Atomic uint64_t *bucket_of(uint64_t id)
{
	return buckets[id % BUCKET_COUNT];
}

bool notes_add(uint64_t id, enum go_note note, uint64_t number)
{
	if (id >> NUMBER_SHIFT)
		return false;
	uint64_t word = (uint64_t)note << KIND_SHIFT | number << NUMBER_SHIFT | id;
	for (_Atomic uint64_t *slot = bucket_of(id); slot < bucket_of(id) + NOTES_PER_BUCKET; slot++)
		if (!*slot && atomic_compare_exchange_strong(slot, &(uint64_t){0}, word))
			return true;
	return false;
}

static _Atomic uint64_t *find(uint64_t id, enum go_note note)
{
	uint64_t without_number = (uint64_t)note << KIND_SHIFT | id;
	for (_Atomic uint64_t *slot = bucket_of(id); slot < bucket_of(id) + NOTES_PER_BUCKET; slot++)
		if ((*slot & ~(MAX_NOTED_NUMBER << NUMBER_SHIFT)) == without_number)
			return slot;
	return NULL;
}

bool notes_have(uint64_t id, enum go_note note)
{
	return find(id, note);
}

bool notes_take(uint64_t id, enum go_note note, uint64_t *number)
{
	_Atomic uint64_t *slot = find(id, note);
	if (!slot)
		return false;
	if (number)
		*number = *slot >> NUMBER_SHIFT & MAX_NOTED_NUMBER;
	*slot = 0;
	return true;
}
