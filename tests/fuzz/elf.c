// Takes an ELF file through everything that comes before a process is touched.
#include "cfi.h"
#include "fuzz.h"

#include "arch/machine.h"
#include "base/demangle.h"
#include "code/file.h"
#include "code/functions.h"
#include "code/source.h"
#include "probes/create.h"
#include "probes/image.h"
#include "probes/names.h"
#include "probes/requests.h"
#include "probes/selection.h"
#include "probes/solve.h"

enum {
	USUAL_SECTIONS = 40
};

static void describe(const struct plan *plan)
{
	struct sources *sources = sources_create(plan->binary);
	for (uint32_t i = 0; i < plan->binary->functions.count; i++) {
		AUTO(strings_deinit) string_vec names = {0};
		plan_function_names(plan, i, &names);
		REQUIRE(names.count);
		AUTO_FREE char *name = demangle_signature(names.items[0]);
		free(demangle_shorten(name));
		const struct function_plan *function = &plan->functions[i];
		REQUIRE(!function->selected || function->fragment || plan_traces(plan, i) || function->problem);
		uint32_t line;
		if (sources)
			sources_find(sources, plan->binary->functions.items[i].address, &line);
	}
	sources_destroy(sources);
}

static int compare_patches(const void *a, const void *b)
{
	return COMPARE(((const struct patch *)a)->address, ((const struct patch *)b)->address);
}

static void emit(const struct plan *plan, bool precise)
{
	if (!image_size(plan, precise))
		return;
	AUTO(image_deinit) struct image image;
	image_init(&image, (struct image_spec){.plan = plan,
					       .set = &(struct probe_set){0},
					       .style = precise,
					       .address = align_up(plan->binary->code_end, MACHINE_PAGE_SIZE)});
	REQUIRE(image.size == image_size(plan, precise));
	VEC_SORT(&image.patches, compare_patches);
	uint64_t end = 0;
	VEC_EACH(patch, &image.patches) {
		REQUIRE(patch->size && patch->size <= MAX_PATCH_SIZE && patch->address >= end);
		end = patch->address + patch->size;
		REQUIRE(binary_code_range(plan->binary, patch->address) && binary_code_range(plan->binary, end - 1));
	}
}

// Returns a size of 0 if there is no such section in the file.
static Elf64_Shdr section_at(const uint8_t *data, size_t size, unsigned choice)
{
	Elf64_Ehdr header = {0};
	Elf64_Shdr section = {0};
	memcpy(&header, data, MIN(size, sizeof(header)));
	struct cursor file = cursor_over(data, size);
	cursor_take(&file, header.e_shoff + choice % MAX(header.e_shnum, 1) * sizeof(section));
	const uint8_t *bytes = cursor_take(&file, sizeof(section));
	if (bytes)
		memcpy(&section, bytes, sizeof(section));
	return section.sh_offset < size && section.sh_size <= size - section.sh_offset ? section : (Elf64_Shdr){0};
}

// Inserting or removing a byte moves everything after it, and the file is then refused. So most mutations stay inside
// one section, and half of those inside the largest code section.
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed)
{
	Elf64_Shdr target = seed % 2 ? section_at(data, size, seed / 8) : (Elf64_Shdr){0};
	for (unsigned i = 0; seed % 2 == 0 && i < USUAL_SECTIONS; i++) {
		Elf64_Shdr section = section_at(data, size, i);
		if ((section.sh_flags & SHF_EXECINSTR) && section.sh_size > target.sh_size)
			target = section;
	}
	if (!target.sh_size || seed % 8 == 1)
		return LLVMFuzzerMutate(data, size, max_size);
	LLVMFuzzerMutate(data + target.sh_offset, target.sh_size, target.sh_size);
	return size;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct binary *binary;
	if (fuzz_refused(binary_open(fuzz_file(data, size), "/input", "", &binary)))
		return 0;
	binary_load_functions(binary, true);
	fuzz_cfi(binary);
	AUTO(selection_deinit) struct selection selection;
	selection_init(&selection);
	struct plan *plan = plan_create(binary, &selection);
	// A byte of the header's padding leaves some functions out, as -N does.
	uint8_t left_out = data[EI_PAD];
	if (!left_out)
		selection_apply(&selection, &plan, 1);
	for (uint32_t i = 0; left_out && i < binary->functions.count; i++)
		if (!(left_out >> i % 8 & 1) && !plan->functions[i].fragment)
			plan_select(plan, i);
	plan_solve(&(struct plan_member){plan}, 1);
	describe(plan);
	emit(plan, size % 2);
	plan_destroy(plan);
	binary_destroy(binary);
	return 0;
}
