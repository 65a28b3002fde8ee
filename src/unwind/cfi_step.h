// Steps from a frame to its caller's with every register, by the rules of a row. For return addresses alone, the
// compact table in unwind/rows.h is far quicker.
#pragma once

#include "unwind/cfi_rows.h"
#include "unwind/frame.h"

enum cfi_outcome {
	CFI_STEPPED,
	CFI_OUTERMOST, // there is no caller
	CFI_STUCK,     // the rules are invalid, or the CFA or the return address needs something that cannot be read
};

bool cfi_find_cfa(const struct cfi_cie *cie, const struct cfi_row *row, const struct unwind_memory *memory,
		  const struct unwind_frame *frame, uint64_t *cfa);

// `row` is the one for unwind_frame_address(), from an FDE with this CIE. The frame changes only with CFI_STEPPED. Any
// other register that cannot be recovered becomes unknown, so a partial copy of a stack is of use as far as it goes.
//
// Damaged rules can lead in a circle, so the caller must bound its walk.
enum cfi_outcome cfi_step(const struct cfi_cie *cie, const struct cfi_row *row, const struct unwind_memory *memory,
			  struct unwind_frame *frame);
