#include "target/maps.h"

#include <errno.h>

#include "arch/machine.h"

// Steps over the character that ends a field, unless it ends the line.
static char *after_separator(char *at)
{
	return *at ? at + 1 : at;
}

// A line is "START-END rwxp OFFSET DEVICE INODE PATH". Returns the next.
static char *parse_mapping(char *line, struct mapping *mapping)
{
	char *end = strchrnul(line, '\n');
	char *next = after_separator(end);
	*end = 0;
	char *at;
	mapping->start = strtoull(line, &at, 16);
	mapping->end = strtoull(after_separator(at), &at, 16);
	if (end - at > 5) {
		char *permissions = at + 1;
		mapping->writable = permissions[1] == 'w';
		mapping->executable = permissions[2] == 'x';
		mapping->shared = permissions[3] == 's';
		mapping->file_offset = strtoull(permissions + 4, &at, 16);
		char *after_device = strchrnul(after_separator(at), ' ');
		mapping->inode = strtoull(after_device, &at, 10);
	}
	mapping->path = at + strspn(at, " ");
	return next;
}

struct error *maps_read(struct maps *maps, int fd)
{
	maps->mappings.count = 0;
	maps->text.count = 0;
	if (lseek(fd, 0, SEEK_SET) < 0 || !bytes_read_all(&maps->text, fd))
		return error_from_errno("cannot read the process's memory map");
	for (char *line = (char *)maps->text.items; *line;) {
		struct mapping mapping = {0};
		line = parse_mapping(line, &mapping);
		VEC_PUSH(&maps->mappings, mapping);
	}
	errno = ESRCH;
	return maps->mappings.count ? NULL : error_from_errno("the process has ended");
}

void maps_deinit(struct maps *maps)
{
	VEC_FREE(&maps->mappings);
	VEC_FREE(&maps->text);
}

void maps_add(struct maps *maps, uint64_t start, uint64_t end)
{
	size_t at = COUNT_UP_TO(maps->mappings.items, maps->mappings.count, start, start);
	VEC_INSERT(&maps->mappings, at, (struct mapping){.start = start, .end = end, .path = ""});
}

const struct mapping *maps_find(const struct maps *maps, uint64_t address)
{
	size_t before = COUNT_UP_TO(maps->mappings.items, maps->mappings.count, start, address);
	if (!before)
		return NULL;
	const struct mapping *last = &maps->mappings.items[before - 1];
	return address < last->end ? last : NULL;
}

bool maps_has_writable_code(const struct maps *maps, uint64_t start, uint64_t end)
{
	VEC_EACH(mapping, &maps->mappings)
		if (mapping->start < end && mapping->end > start && mapping->executable && mapping->writable)
			return true;
	return false;
}

bool maps_has_moved_code(const struct maps *maps, uint64_t start, uint64_t end, uint64_t inode)
{
	const struct mapping *all = maps->mappings.items;
	size_t count = maps->mappings.count;
	size_t first = COUNT_UP_TO(all, count, end, start);
	for (size_t i = first; i < count && all[i].start < end; i++) {
		if (!all[i].executable || all[i].inode == inode)
			continue;
		// Code from another file is a copy if the module's data still follows. Else another module took its
		// place.
		size_t next = i;
		while (next < count && all[next].inode == all[i].inode)
			next++;
		if (!all[i].inode || (next < count && all[next].inode == inode))
			return true;
	}
	return false;
}

uint64_t maps_find_room(const struct maps *maps, uint64_t start, uint64_t end, uint64_t size)
{
	// The lowest addresses stay empty so that null pointers with an offset still fault.
	const uint64_t null_guard = 2 << 20;
	const uint64_t stack_room = 128 << 20;
	uint64_t lowest = null_guard;
	if (end > MACHINE_JUMP_REACH + null_guard)
		lowest = align_up(end - MACHINE_JUMP_REACH, MACHINE_PAGE_SIZE);
	uint64_t highest = MIN(start + MACHINE_JUMP_REACH, MACHINE_ADDRESS_LIMIT - MACHINE_PAGE_SIZE);
	uint64_t below = 0, above = 0, gap_start = 0;
	VEC_EACH(mapping, &maps->mappings) {
		uint64_t gap_end = mapping->start;
		if (!strcmp(mapping->path, "[stack]"))
			gap_end -= MIN(stack_room, gap_end);
		uint64_t from = MAX(gap_start, lowest);
		uint64_t to = MIN(gap_end, highest);
		bool fits = to > from && to - from >= size;
		// Above a program lies the room that its heap grows into, so there the farthest place is the best.
		if (fits && to <= start)
			below = to - size;
		else if (fits)
			above = to - size;
		gap_start = mapping->end;
	}
	return below ? below : above;
}
