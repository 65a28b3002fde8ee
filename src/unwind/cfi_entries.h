// Reads the entries of .eh_frame, which hold a module's call frame information (CFI). A frame description entry (FDE)
// covers one stretch of code, and points to a common information entry (CIE) for what it shares with others.
//
// Like all of this folder, it takes no lock, allocates nothing and calls neither the kernel nor a library. The bytes
// are untrusted.
#pragma once

#include "base/cursor.h"

// Some bytes of a module. Addresses come out as `address` goes in: those of the file, or those of a process.
struct cfi_section {
	const uint8_t *bytes;
	uint64_t size, address;
	uint64_t text_base, data_base; // for pointers relative to those, on machines whose ABI has them
};

struct cfi_pointer {
	uint64_t address; // 0 for none
	bool indirect;    // it is that of a word that holds the real one
};

struct cfi_cie {
	const uint8_t *start;
	uint64_t code_alignment;
	int64_t data_alignment;
	uint32_t return_register; // below MACHINE_DWARF_REGISTERS
	uint8_t address_encoding, lsda_encoding;
	bool has_augmentation_data;
	bool is_signal_frame; // its code is what a signal handler returns to
	struct cfi_pointer personality;
	struct cursor program; // sets the rules with which each FDE starts
};

// It points into its section, and to it.
struct cfi_fde {
	const struct cfi_section *section;
	struct cfi_cie cie;
	uint64_t address, size;  // of the code
	struct cfi_pointer lsda; // the language's own table of handlers
	struct cursor program;
};

static inline struct cfi_section cfi_section_over(struct cursor bytes, uint64_t address)
{
	return (struct cfi_section){.bytes = bytes.at, .size = cursor_left(&bytes), .address = address};
}

// From `offset` to the section's end.
static inline struct cursor cfi_section_from(const struct cfi_section *section, uint64_t offset)
{
	struct cursor bytes = cursor_over(section->bytes, section->size);
	cursor_take(&bytes, offset);
	return bytes;
}

// Each takes one of the DW_EH_PE encodings, and fails the cursor if it is unknown. A number uses only its low half.
uint64_t cfi_read_number(struct cursor *bytes, uint8_t encoding);
// `bytes` lies in `section`. `function` is the base of a pointer that is relative to its function.
struct cfi_pointer cfi_read_pointer(const struct cfi_section *section, struct cursor *bytes, uint8_t encoding,
				    uint64_t function);

// Must come before the first entry of a section is read into `fde`.
static inline void cfi_fde_init(struct cfi_fde *fde, const struct cfi_section *section)
{
	fde->section = section;
	fde->cie.start = NULL;
}

// Returns false if a CIE is at `offset`, or nothing readable. It is quicker if the last one read had the same CIE.
bool cfi_fde_read(struct cfi_fde *fde, uint64_t offset);

// Goes through a section. It starts zeroed.
struct cfi_position {
	uint64_t offset; // of the FDE that was read last
	uint64_t next_offset;
};

// Reads the next readable FDE. Returns false at the section's end.
bool cfi_fde_next(struct cfi_fde *fde, struct cfi_position *position);

static inline bool cfi_fde_covers(const struct cfi_fde *fde, uint64_t address)
{
	return address - fde->address < fde->size;
}
