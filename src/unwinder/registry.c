#include "unwinder/registry.h"

#include <sys/mman.h>

#include "unwinder/fatal.h"
#include "unwinder/memory.h"
#include "unwinder/modules.h"
#include "unwinder/versioned.h"

enum {
	WORDS = sizeof(union registration) / sizeof(uint64_t),
	CHUNK_SIZE = 1 << 14,
	MOST_CHUNKS = 1 << 10,
};

#define FIELD(record, name)                                                                                            \
	atomic_load_explicit(&(record)[offsetof(union registration, name) / sizeof(uint64_t)], memory_order_relaxed)

// Chunks are never freed.
static versioned_word *_Atomic chunks[MOST_CHUNKS];
static _Atomic uint32_t used;       // all below this have their chunk
static _Atomic uint32_t first_free; // a hint

static versioned_word *record_at(uint32_t number)
{
	return atomic_load_explicit(&chunks[number / CHUNK_SIZE], memory_order_acquire) +
	       (size_t)(number % CHUNK_SIZE) * WORDS;
}

bool registry_find(uint64_t address, union registration *found, uint32_t *number)
{
	for (*number = atomic_load_explicit(&used, memory_order_acquire); (*number)--;) {
		const versioned_word *record = record_at(*number);
		if (address - FIELD(record, start) < FIELD(record, size) &&
		    versioned_read(record, found->words, WORDS) && address - found->start < found->size)
			return true;
	}
	return false;
}

uint64_t registry_version(uint32_t number)
{
	return FIELD(record_at(number), version);
}

// Another thread may do it first.
static void grow(uint32_t count)
{
	if (count / CHUNK_SIZE >= MOST_CHUNKS)
		fatal("more than 16,777,216 functions have registered their frames; deregister those that have gone");
	if (!chunks[count / CHUNK_SIZE]) {
		size_t size = CHUNK_SIZE * sizeof(union registration);
		void *chunk = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		if (chunk == MAP_FAILED)
			fatal("there is no memory left for registering frames");
		if (!atomic_compare_exchange_strong(&chunks[count / CHUNK_SIZE], &(versioned_word *){NULL}, chunk))
			munmap(chunk, size);
	}
	atomic_compare_exchange_strong(&used, &count, count + 1);
}

static void add(const union registration *registration)
{
	uint32_t hint = first_free;
	for (uint32_t number = hint;; number++) {
		if (number >= used)
			grow(number);
		union registration old;
		versioned_word *record = record_at(number);
		if (versioned_read(record, old.words, WORDS) && !old.table &&
		    versioned_write(record, old.version, registration->words, WORDS)) {
			atomic_compare_exchange_strong(&first_free, &hint, number + 1);
			return;
		}
	}
}

// A static program registers all its own entries, which its index has already, if it has one.
static bool is_indexed(const struct cfi_fde *fde, uint64_t table)
{
	struct loaded_module module;
	struct cfi_fde found;
	cfi_fde_init(&found, fde->section);
	return modules_find(fde->address, &module) && module.index.count && table >= module.index.eh_frame_address &&
	       cfi_index_find(&module.index, fde->address, &found) && found.program.at == fde->program.at;
}

static size_t add_entries(union registration registration, uint64_t table)
{
	struct cfi_section memory = memory_whole();
	memory.text_base = registration.text_base;
	memory.data_base = registration.data_base;
	struct cfi_fde fde;
	cfi_fde_init(&fde, &memory);
	size_t count = 0;
	for (struct cfi_position at = {.next_offset = table - memory.address}; cfi_fde_next(&fde, &at);) {
		if (!fde.address)
			continue;
		if (!count++ && is_indexed(&fde, table))
			return 0;
		registration.start = fde.address;
		registration.size = fde.size;
		registration.fde = memory.address + at.offset;
		add(&registration);
	}
	return count;
}

static void add_tables(const void *key, const void *const *tables, void *object, void *text_base, void *data_base)
{
	union registration registration = {.text_base = (uint64_t)text_base,
					   .data_base = (uint64_t)data_base,
					   .table = (uint64_t)key,
					   .object = (uint64_t)object};
	size_t count = 0;
	for (; *tables; tables++)
		count += add_entries(registration, (uint64_t)*tables);
	if (!count && key && object)
		add(&registration);
}

static void *remove_table(const void *table)
{
	uint64_t object = 0;
	for (uint32_t number = table ? used : 0; number--;) {
		union registration old;
		versioned_word *record = record_at(number);
		if (FIELD(record, table) != (uint64_t)table || !versioned_read(record, old.words, WORDS) ||
		    old.table != (uint64_t)table ||
		    !versioned_write(record, old.version, (union registration){0}.words, WORDS))
			continue;
		object = old.object;
		uint32_t hint = first_free;
		while (number < hint && !atomic_compare_exchange_weak(&first_free, &hint, number))
			continue;
	}
	return (void *)object;
}

void __register_frame(const void *table)
{
	add_tables(table, (const void *[]){table, NULL}, NULL, NULL, NULL);
}

void __register_frame_info(const void *table, void *object)
{
	add_tables(table, (const void *[]){table, NULL}, object, NULL, NULL);
}

void __register_frame_info_bases(const void *table, void *object, void *text_base, void *data_base)
{
	add_tables(table, (const void *[]){table, NULL}, object, text_base, data_base);
}

void __register_frame_table(const void *tables)
{
	add_tables(tables, tables, NULL, NULL, NULL);
}

void __register_frame_info_table(const void *tables, void *object)
{
	add_tables(tables, tables, object, NULL, NULL);
}

void __register_frame_info_table_bases(const void *tables, void *object, void *text_base, void *data_base)
{
	add_tables(tables, tables, object, text_base, data_base);
}

void __deregister_frame(const void *table)
{
	remove_table(table);
}

void *__deregister_frame_info(const void *table)
{
	return remove_table(table);
}

void *__deregister_frame_info_bases(const void *table)
{
	return remove_table(table);
}
