#include "unwind/cfi_index.h"

#include <dwarf.h>

enum {
	HEADER_VERSION = 1
};

enum field {
	FIELD_CODE,
	FIELD_FDE,
	FIELD_COUNT
};

// 0 if it varies.
static uint8_t encoded_size(uint8_t encoding)
{
	switch (encoding & 0x07) {
	case DW_EH_PE_udata2:
		return 2;
	case DW_EH_PE_udata4:
		return 4;
	case DW_EH_PE_absptr:
	case DW_EH_PE_udata8:
		return 8;
	default:
		return 0;
	}
}

bool cfi_index_read(struct cfi_index *index, struct cfi_section header)
{
	header.data_base = header.address;
	*index = (struct cfi_index){.header = header};
	struct cursor bytes = cfi_section_from(&header, 0);
	uint8_t version = cursor_u8(&bytes);
	uint8_t pointer_encoding = cursor_u8(&bytes);
	uint8_t count_encoding = cursor_u8(&bytes);
	index->encoding = cursor_u8(&bytes);
	struct cfi_pointer eh_frame = cfi_read_pointer(&header, &bytes, pointer_encoding, 0);
	if (version != HEADER_VERSION || !eh_frame.address || eh_frame.indirect)
		return false;
	index->eh_frame_address = eh_frame.address;

	uint64_t count = cfi_read_pointer(&header, &bytes, count_encoding, 0).address;
	index->field_size = encoded_size(index->encoding);
	index->table_offset = header.size - cursor_left(&bytes);
	if (index->field_size && count <= cursor_left(&bytes) / FIELD_COUNT / index->field_size)
		index->count = count;
	return true;
}

static uint64_t read_field(const struct cfi_index *index, uint64_t entry, enum field field)
{
	uint64_t offset = index->table_offset + (entry * FIELD_COUNT + field) * index->field_size;
	struct cursor bytes = cfi_section_from(&index->header, offset);
	return cfi_read_pointer(&index->header, &bytes, index->encoding, 0).address;
}

static bool find_without_table(uint64_t address, struct cfi_fde *fde)
{
	struct cfi_position position = {0};
	while (cfi_fde_next(fde, &position))
		if (cfi_fde_covers(fde, address))
			return true;
	return false;
}

// It is the last that starts at or before the address.
uint64_t cfi_index_search(const struct cfi_index *index, uint64_t address)
{
	uint64_t low = 0, high = index->count;
	while (high - low > 1) {
		uint64_t middle = low + (high - low) / 2;
		if (read_field(index, middle, FIELD_CODE) <= address)
			low = middle;
		else
			high = middle;
	}
	return low;
}

uint64_t cfi_index_fde_address(const struct cfi_index *index, uint64_t number)
{
	return read_field(index, number, FIELD_FDE);
}

bool cfi_index_find(const struct cfi_index *index, uint64_t address, struct cfi_fde *fde)
{
	if (!index->count)
		return find_without_table(address, fde);
	uint64_t offset = cfi_index_fde_address(index, cfi_index_search(index, address)) - fde->section->address;
	return cfi_fde_read(fde, offset) && cfi_fde_covers(fde, address);
}
