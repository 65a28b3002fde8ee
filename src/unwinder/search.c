#include "unwinder/search.h"

#include "unwinder/memory.h"
#include "unwinder/registry.h"

static bool enter_module(uint64_t address, struct loaded_module *module)
{
	return address - module->start < module->size || modules_find(address, module);
}

static uint32_t half_word(uint64_t address)
{
	uint32_t value;
	__builtin_memcpy(&value, (const void *)address, sizeof(value));
	return value;
}

static uint64_t digest_entry(uint64_t entry)
{
	uint64_t last = entry + sizeof(uint32_t) + half_word(entry) - sizeof(uint64_t), digest = entry;
	for (uint64_t at = entry; at < last; at += sizeof(uint64_t))
		digest = hash_mix(digest, memory_word(at));
	return hash_mix(digest, memory_word(last));
}

// Or 0, for the forms with lengths of 64 bits.
static uint64_t digest_fde(uint64_t fde)
{
	if (half_word(fde) == UINT32_MAX)
		return 0;
	uint64_t cie = fde + sizeof(uint32_t) - half_word(fde + sizeof(uint32_t));
	return half_word(cie) == UINT32_MAX ? 0 : hash_mix(digest_entry(fde), 3 * digest_entry(cie));
}

static bool read_fde(uint64_t address, struct finding *finding)
{
	cfi_fde_init(&finding->fde, &finding->memory);
	return cfi_fde_read(&finding->fde, finding->fde_address - finding->memory.address) &&
	       cfi_fde_covers(&finding->fde, address);
}

static bool find_in_module(uint64_t address, const struct loaded_module *module, struct finding *finding)
{
	const struct cfi_index *index = &module->index;
	finding->memory = memory_from(index->eh_frame_address);
	finding->receipt = (struct receipt){.origin = module->is_permanent ? ORIGIN_PERMANENT : ORIGIN_UNSURE};
	if (!index->count) {
		cfi_fde_init(&finding->fde, &finding->memory);
		struct cfi_position position = {0};
		bool is_found = false;
		while (index->eh_frame_address && !is_found && cfi_fde_next(&finding->fde, &position))
			is_found = cfi_fde_covers(&finding->fde, address);
		finding->fde_address = index->eh_frame_address + position.offset;
		return is_found;
	}
	uint64_t number = cfi_index_search(index, address);
	finding->fde_address = cfi_index_fde_address(index, number);
	if (!read_fde(address, finding))
		return false;
	uint64_t digest = module->is_permanent ? 0 : digest_fde(finding->fde_address);
	if (digest)
		finding->receipt = (struct receipt){ORIGIN_LIBRARY, (uint32_t)number, digest};
	return true;
}

bool search_find(uint64_t address, struct loaded_module *module, struct finding *finding)
{
	if (enter_module(address, module) && find_in_module(address, module, finding))
		return true;
	union registration registration;
	if (!registry_find(address, &registration, &finding->receipt.number))
		return false;
	finding->receipt.origin = ORIGIN_REGISTRY;
	finding->receipt.stamp = registration.version;
	finding->memory = memory_whole();
	finding->memory.text_base = registration.text_base;
	finding->memory.data_base = registration.data_base;
	finding->fde_address = registration.fde;
	return read_fde(address, finding);
}

bool search_confirm(uint64_t address, struct loaded_module *module, struct receipt receipt)
{
	if (receipt.origin == ORIGIN_REGISTRY)
		return registry_version(receipt.number) == receipt.stamp;
	// A row that was compiled before the library's constructor ran can have a better receipt now.
	return enter_module(address, module) && !module->is_permanent && receipt.number < module->index.count &&
	       digest_fde(cfi_index_fde_address(&module->index, receipt.number)) == receipt.stamp;
}

static const void *find_fde(uint64_t address, struct bases *bases)
{
	struct finding finding;
	if (!search_find(address, &(struct loaded_module){0}, &finding))
		return NULL;
	*bases = (struct bases){finding.memory.text_base, finding.memory.data_base, finding.fde.address};
	return (const void *)finding.fde_address;
}

const void *_Unwind_Find_FDE(const void *pc, struct bases *bases)
{
	return find_fde((uint64_t)pc, bases);
}

void *_Unwind_FindEnclosingFunction(const void *return_address)
{
	struct bases bases;
	return find_fde((uint64_t)return_address - 1, &bases) ? (void *)bases.function : NULL;
}
