#include "unwind/cfi_entries.h"

#include <dwarf.h>

#include "arch/machine.h"

enum {
	FORMAT_MASK = 0x0f, // of an encoding
	BASE_MASK = 0x70,
	CIE_ID = 0, // where an FDE has the distance back to its CIE
};

// In place of an entry's length: the real one follows, in 64 bits.
#define LONG_LENGTH UINT32_MAX

ALWAYS_INLINE uint64_t read_number(struct cursor *bytes, uint8_t encoding)
{
	// Compilers write hardly any other.
	if (LIKELY((encoding & FORMAT_MASK) == DW_EH_PE_sdata4))
		return (uint64_t)(int32_t)cursor_u32(bytes);
	switch (encoding & FORMAT_MASK) {
	case DW_EH_PE_uleb128:
		return cursor_uleb(bytes);
	case DW_EH_PE_sleb128:
		return (uint64_t)cursor_sleb(bytes);
	case DW_EH_PE_udata2:
		return cursor_unsigned(bytes, 2);
	case DW_EH_PE_sdata2:
		return (uint64_t)(int16_t)cursor_unsigned(bytes, 2);
	case DW_EH_PE_udata4:
		return cursor_u32(bytes);
	case DW_EH_PE_absptr:
	case DW_EH_PE_signed:
	case DW_EH_PE_udata8:
	case DW_EH_PE_sdata8:
		return cursor_u64(bytes);
	default:
		cursor_fail(bytes);
		return 0;
	}
}

ALWAYS_INLINE uint64_t offset_of(const struct cfi_section *section, const struct cursor *bytes)
{
	return (uintptr_t)bytes->at - (uintptr_t)section->bytes;
}

ALWAYS_INLINE struct cfi_pointer read_pointer(const struct cfi_section *section, struct cursor *bytes, uint8_t encoding,
					      uint64_t function)
{
	if (encoding == DW_EH_PE_omit)
		return (struct cfi_pointer){0};
	uint64_t here = section->address + offset_of(section, bytes);
	uint8_t relative_to = encoding & BASE_MASK;
	uint64_t base = 0;
	if (LIKELY(relative_to == DW_EH_PE_pcrel))
		base = here;
	else if (relative_to == DW_EH_PE_textrel)
		base = section->text_base;
	else if (relative_to == DW_EH_PE_datarel)
		base = section->data_base;
	else if (relative_to == DW_EH_PE_funcrel)
		base = function;
	else if (relative_to == DW_EH_PE_aligned)
		cursor_take(bytes, align_up(here, sizeof(uint64_t)) - here);
	else if (relative_to != DW_EH_PE_absptr)
		cursor_fail(bytes);
	uint64_t value = read_number(bytes, encoding);
	// Zero is no pointer, whatever it is relative to.
	if (!value)
		return (struct cfi_pointer){0};
	return (struct cfi_pointer){.address = base + value, .indirect = encoding & DW_EH_PE_indirect};
}

uint64_t cfi_read_number(struct cursor *bytes, uint8_t encoding)
{
	return read_number(bytes, encoding);
}

struct cfi_pointer cfi_read_pointer(const struct cfi_section *section, struct cursor *bytes, uint8_t encoding,
				    uint64_t function)
{
	return read_pointer(section, bytes, encoding, function);
}

// What follows the length of the entry at `offset`. It is empty at the section's end.
ALWAYS_INLINE struct cursor entry_at(const struct cfi_section *section, uint64_t offset)
{
	struct cursor rest = cfi_section_from(section, offset);
	uint64_t length = cursor_u32(&rest);
	if (UNLIKELY(length == LONG_LENGTH))
		length = cursor_u64(&rest);
	return cursor_slice(&rest, length);
}

ALWAYS_INLINE struct cursor take_augmentation_data(const struct cfi_cie *cie, struct cursor *entry)
{
	uint64_t size = cie->has_augmentation_data ? cursor_uleb(entry) : 0;
	return cursor_slice(entry, size);
}

// Each letter announces a property, or the next field of the data.
static bool read_augmentation(const struct cfi_section *section, const uint8_t *letters, struct cursor data,
			      struct cfi_cie *cie)
{
	for (; *letters; letters++) {
		if (*letters == 'R') {
			cie->address_encoding = cursor_u8(&data);
		} else if (*letters == 'L') {
			cie->lsda_encoding = cursor_u8(&data);
		} else if (*letters == 'P') {
			uint8_t encoding = cursor_u8(&data);
			cie->personality = cfi_read_pointer(section, &data, encoding, 0);
		} else if (*letters == 'S') {
			cie->is_signal_frame = true;
		}
	}
	return !data.failed;
}

// Leaves `cie->start` NULL if it fails.
static bool read_cie(const struct cfi_section *section, uint64_t offset, struct cfi_cie *cie)
{
	*cie = (struct cfi_cie){.address_encoding = DW_EH_PE_absptr, .lsda_encoding = DW_EH_PE_omit};
	struct cursor entry = entry_at(section, offset);
	uint32_t id = cursor_u32(&entry);
	uint8_t version = cursor_u8(&entry);
	const uint8_t *letters = entry.at;
	while (cursor_u8(&entry))
		continue;
	if (entry.failed || id != CIE_ID)
		return false;
	if (version >= 4) {
		uint8_t address_size = cursor_u8(&entry);
		uint8_t segment_size = cursor_u8(&entry);
		if (address_size != sizeof(uint64_t) || segment_size)
			return false;
	}
	cie->code_alignment = cursor_uleb(&entry);
	cie->data_alignment = cursor_sleb(&entry);
	uint64_t return_register = version == 1 ? cursor_u8(&entry) : cursor_uleb(&entry);
	cie->has_augmentation_data = *letters == 'z';
	struct cursor data = take_augmentation_data(cie, &entry);
	if (entry.failed || return_register >= MACHINE_DWARF_REGISTERS ||
	    !read_augmentation(section, letters, data, cie))
		return false;
	cie->return_register = (uint32_t)return_register;
	cie->program = entry;
	cie->start = section->bytes + offset;
	return true;
}

ALWAYS_INLINE bool read_fde(struct cfi_fde *fde, struct cursor entry)
{
	const struct cfi_section *section = fde->section;
	uint64_t here = offset_of(section, &entry);
	uint32_t distance = cursor_u32(&entry);
	if (distance == CIE_ID || distance > here)
		return false;
	uint64_t cie_offset = here - distance;
	bool has_cie = fde->cie.start == section->bytes + cie_offset;
	if (!has_cie && !read_cie(section, cie_offset, &fde->cie))
		return false;
	struct cfi_pointer code = read_pointer(section, &entry, fde->cie.address_encoding, 0);
	fde->address = code.address;
	fde->size = read_number(&entry, fde->cie.address_encoding);
	struct cursor data = take_augmentation_data(&fde->cie, &entry);
	fde->lsda = read_pointer(section, &data, fde->cie.lsda_encoding, fde->address);
	fde->program = entry;
	return !entry.failed && !code.indirect;
}

bool cfi_fde_read(struct cfi_fde *fde, uint64_t offset)
{
	return read_fde(fde, entry_at(fde->section, offset));
}

bool cfi_fde_next(struct cfi_fde *fde, struct cfi_position *position)
{
	for (;;) {
		struct cursor entry = entry_at(fde->section, position->next_offset);
		if (!cursor_left(&entry))
			return false;
		position->offset = position->next_offset;
		position->next_offset = offset_of(fde->section, &entry) + cursor_left(&entry);
		if (read_fde(fde, entry))
			return true;
	}
}
