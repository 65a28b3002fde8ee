#include "code/split_dwarf.h"

#include <string.h>

#include "base/memory.h"
#include "code/dwarf.h"

static const char *text_of(Dwarf_Die *die, unsigned name)
{
	Dwarf_Attribute attribute;
	return dwarf_formstring(dwarf_attr(die, name, &attribute));
}

// Where the compiler wrote it. The caller frees it.
static char *dwo_path_of(Dwarf_Die *skeleton)
{
	const char *name = text_of(skeleton, DW_AT_dwo_name);
	if (!name)
		name = text_of(skeleton, DW_AT_GNU_dwo_name);
	if (!name)
		return must_strdup("one without a name");
	const char *folder = text_of(skeleton, DW_AT_comp_dir);
	return folder && *name != '/' ? must_format("%s/%s", folder, name) : must_strdup(name);
}

static bool has_entries(Dwarf_CU *skeleton)
{
	Dwarf_Die split;
	return !dwarf_cu_info(skeleton, NULL, NULL, NULL, &split, NULL, NULL, NULL) && split.addr;
}

// Returns NULL if it has none. The caller frees it.
static char *find_package(const char *path, const char *root)
{
	AUTO_FREE char *in_root = must_format("%s%s.dwp", root, path);
	AUTO_FREE char *real = realpath(path, NULL);
	AUTO_FREE char *beside_real = must_format("%s.dwp", real ? real : path);
	if (!access(in_root, F_OK))
		return must_format("%s.dwp", path);
	return access(beside_real, F_OK) ? NULL : must_strdup(beside_real);
}

static struct error *explain(const char *dwo, const char *path, const char *root)
{
	if (!access(dwo, F_OK))
		return error_create(
			"is split, and its .dwo file %s is unreadable, from another build, or compressed with "
			"zstd; build it again, without -gz=zstd",
			dwo);
	AUTO_FREE char *package = find_package(path, root);
	if (package)
		return error_create(
			"is in the .dwp package %s, which weft cannot read; put back the .dwo files, such as "
			"%s, or build without -gsplit-dwarf",
			package, dwo);
	return error_create(
		"is split into .dwo files, and %s is missing; put them back, or build without -gsplit-dwarf", dwo);
}

struct error *split_dwarf_check(Dwarf *dwarf, const char *path, const char *root)
{
	Dwarf_Die die;
	uint8_t type;
	bool has_read_one = false;
	for (Dwarf_CU *unit = NULL; !dwarf_get_units(dwarf, unit, &unit, NULL, &type, &die, NULL);) {
		if (type != DW_UT_skeleton)
			continue;
		AUTO_FREE char *dwo = dwo_path_of(&die);
		// There may be thousands, so the others that exist are taken to be like the first.
		if (has_read_one && !access(dwo, R_OK))
			continue;
		if (!has_entries(unit))
			return explain(dwo, path, root);
		has_read_one = true;
	}
	return NULL;
}
