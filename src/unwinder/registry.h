// The unwind entries that JITs hand over. Each FDE is listed by itself, so a search reads no table but the one for code
// that is in use, and none that another thread may be freeing.
#pragma once

#include "unwinder/abi.h"

union registration {
	struct {
		uint64_t version;
		uint64_t start, size; // of the code
		uint64_t fde;
		uint64_t text_base, data_base;
		uint64_t table, object; // as they were handed over. The first is 0 in a free one
	};
	uint64_t words[8];
};

// Gives the registration's number too.
bool registry_find(uint64_t address, union registration *found, uint32_t *number);
// It changes whenever that registration does.
uint64_t registry_version(uint32_t number);

// A table is a series of entries that ends with a length of 0. For the functions named so, it is a list of those that
// ends with NULL. `object` is only handed back.
EXPORT void __register_frame(const void *table);
EXPORT void __register_frame_info(const void *table, void *object);
EXPORT void __register_frame_info_bases(const void *table, void *object, void *text_base, void *data_base);
EXPORT void __register_frame_table(const void *tables);
EXPORT void __register_frame_info_table(const void *tables, void *object);
EXPORT void __register_frame_info_table_bases(const void *tables, void *object, void *text_base, void *data_base);
EXPORT void __deregister_frame(const void *table);
EXPORT void *__deregister_frame_info(const void *table);
EXPORT void *__deregister_frame_info_bases(const void *table);
