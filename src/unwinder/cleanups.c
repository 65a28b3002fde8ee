#include "unwinder/cleanups.h"

#include <dwarf.h>

#include "unwinder/context.h"
#include "unwinder/memory.h"

// Or 0.
static uint64_t find_landing_pad(struct context *context, uint64_t lsda)
{
	struct cfi_section memory = memory_from(lsda);
	struct cursor bytes = cfi_section_from(&memory, 0);
	uint64_t function = _Unwind_GetRegionStart(context), base = function;
	uint8_t encoding = cursor_u8(&bytes);
	if (encoding != DW_EH_PE_omit)
		base = memory_follow(cfi_read_pointer(&memory, &bytes, encoding, function));
	// The table of types.
	if (cursor_u8(&bytes) != DW_EH_PE_omit)
		cursor_uleb(&bytes);

	int is_interrupted;
	uint64_t offset = _Unwind_GetIPInfo(context, &is_interrupted) - function;
	offset -= !is_interrupted;
	encoding = cursor_u8(&bytes);
	uint64_t table_size = cursor_uleb(&bytes);
	for (struct cursor sites = cursor_slice(&bytes, table_size); cursor_left(&sites);) {
		uint64_t start = cfi_read_number(&sites, encoding);
		uint64_t size = cfi_read_number(&sites, encoding);
		uint64_t pad = cfi_read_number(&sites, encoding);
		cursor_uleb(&sites); // its action
		if (offset - start < size)
			return pad ? base + pad : 0;
	}
	return 0;
}

enum reason __gcc_personality_v0(int version, int actions, uint64_t kind, struct exception *exception,
				 struct context *context)
{
	(void)kind;
	if (version != ABI_VERSION)
		return REASON_SEARCH_FAILED;
	uint64_t lsda = actions & ACTION_CLEAN_UP ? _Unwind_GetLanguageSpecificData(context) : 0;
	uint64_t pad = lsda ? find_landing_pad(context, lsda) : 0;
	if (!pad)
		return REASON_CONTINUE;
	_Unwind_SetGR(context, __builtin_eh_return_data_regno(0), (uint64_t)exception);
	_Unwind_SetGR(context, __builtin_eh_return_data_regno(1), 0);
	_Unwind_SetIP(context, pad);
	return REASON_INSTALL;
}
