#include "cfi.h"

#include "fuzz.h"

#include "unwind/cfi_index.h"
#include "unwind/cfi_step.h"

// Some addresses are readable, and hold anything.
static bool read_noise(void *unused, uint64_t address, unsigned size, uint64_t *value)
{
	(void)unused;
	REQUIRE(size >= 1 && size <= sizeof(*value));
	*value = extend_bytes(address * 31, size, false);
	return address % 7;
}

static void step_by_each_row(const struct cfi_fde *fde, struct cfi_rows *rows)
{
	uint64_t end = fde->address;
	cfi_rows_begin(rows, fde);
	while (cfi_rows_next(rows)) {
		REQUIRE(rows->start == end && rows->end > rows->start && cfi_fde_covers(fde, rows->end - 1));
		end = rows->end;
		struct unwind_frame frame = {.known = UNWIND_ALL_KNOWN};
		for (unsigned number = 0; number < MACHINE_DWARF_REGISTERS; number++)
			frame.registers[number] = end + number;
		if (cfi_step(&fde->cie, &rows->row, &(struct unwind_memory){.read = read_noise}, &frame) == CFI_STEPPED)
			REQUIRE(frame.registers[MACHINE_DWARF_PC]);
	}
}

void fuzz_cfi(const struct binary *binary)
{
	uint64_t header_address = 0;
	struct cursor header = elf_section_named(binary->elf, ".eh_frame_hdr", &header_address);
	struct cfi_index index;
	cfi_index_read(&index, cfi_section_over(header, header_address));
	struct cfi_section section =
		cfi_section_over(binary_at(binary, binary->eh_frame_address), binary->eh_frame_address);
	struct cfi_fde fde;
	struct cfi_rows rows;
	cfi_fde_init(&fde, &section);
	cfi_rows_init(&rows);
	VEC_EACH(frame, &binary->frames) {
		if (cfi_index_find(&index, frame->address, &fde))
			REQUIRE(cfi_fde_covers(&fde, frame->address));
		REQUIRE(cfi_fde_read(&fde, frame->offset) && fde.address == frame->address);
		step_by_each_row(&fde, &rows);
	}
}
