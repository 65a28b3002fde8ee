#include "code/jit_file.h"

#include <ctype.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "base/cursor.h"

enum {
	PAGE_SHIFT = 12,
	LARGEST_CODE = 64 << 20,
	LONGEST_NAME = 1000,
	MOST_LINKS = 1 << 21,
	BUFFER_SIZE = 1 << 20,
};

// From the jitdump specification.
enum {
	DUMP_MAGIC = 0x4A695444,
	DUMP_HEADER_SIZE = 40,
	DUMP_USES_CYCLES = 1,
	RECORD_HEAD_SIZE = 16,
	RECORD_LOAD = 0,
	RECORD_MOVE = 1,
	LOAD_HEAD_SIZE = RECORD_HEAD_SIZE + 40,
};

static void forget_symbols(struct jit_file *file)
{
	VEC_FREE(&file->symbols);
	VEC_FREE(&file->names);
	VEC_FREE(&file->links);
	map_deinit(&file->link_by_page);
	file->link_by_page = (struct map){0};
}

void jit_file_deinit(struct jit_file *file)
{
	auto_close(&file->fd);
	forget_symbols(file);
}

static void add_symbol(struct jit_file *file, struct jit_symbol symbol, const char *name, size_t length)
{
	if (!symbol.size || symbol.size > LARGEST_CODE || symbol.start + symbol.size < symbol.start || !length)
		return;
	if (file->links.count >= MOST_LINKS) {
		forget_symbols(file);
		file->has_forgotten = true;
	}
	symbol.name = file->names.count;
	bytes_append(&file->names, name, MIN(length, LONGEST_NAME));
	VEC_PUSH(&file->names, 0);
	for (uint64_t page = symbol.start >> PAGE_SHIFT; page <= (symbol.start + symbol.size - 1) >> PAGE_SHIFT;
	     page++) {
		VEC_PUSH(&file->links, (struct jit_link){.symbol = (uint32_t)file->symbols.count,
							 .earlier = map_get(&file->link_by_page, page)});
		map_put(&file->link_by_page, page, (uint32_t)file->links.count - 1);
	}
	VEC_PUSH(&file->symbols, symbol);
}

// START SIZE NAME, with the numbers in hexadecimal.
static void read_line(struct jit_file *file, const char *line)
{
	char *after_start, *after_size;
	struct jit_symbol symbol = {0};
	symbol.start = strtoull(line, &after_start, 16);
	symbol.size = strtoull(after_start, &after_size, 16);
	if (!isblank((unsigned char)*after_start) || !isblank((unsigned char)*after_size))
		return;
	const char *name = after_size + strspn(after_size, " \t");
	size_t length = strlen(name);
	while (length && isspace((unsigned char)name[length - 1]))
		length--;
	add_symbol(file, symbol, name, length);
}

// These two return how many bytes of the file they are done with, which may be more than they were given.
static uint64_t read_lines(struct jit_file *file, char *text, size_t size)
{
	char *line = text;
	for (char *end; (end = memchr(line, '\n', size - (size_t)(line - text))); line = end + 1) {
		*end = 0;
		read_line(file, line);
	}
	return line == text && size == BUFFER_SIZE ? size : (uint64_t)(line - text);
}

static void read_record(struct jit_file *file, uint32_t type, uint64_t time_ns, struct cursor fields)
{
	cursor_take(&fields,
		    2 * sizeof(uint32_t) + sizeof(uint64_t)); // the pid, the tid, and an address that is repeated
	uint64_t old_start = type == RECORD_MOVE ? cursor_u64(&fields) : 0;
	struct jit_symbol symbol = {.time_ns = time_ns};
	symbol.start = cursor_u64(&fields);
	symbol.size = cursor_u64(&fields);
	cursor_take(&fields, sizeof(uint64_t)); // its index
	const char *name = type == RECORD_MOVE ? jit_file_find(file, old_start, time_ns) : cursor_string(&fields);
	AUTO_FREE char *copy = name && !fields.failed ? must_strdup(name) : NULL;
	if (copy)
		add_symbol(file, symbol, copy, strlen(copy));
}

static uint64_t read_dump_header(struct jit_file *file, struct cursor bytes)
{
	if (cursor_left(&bytes) < DUMP_HEADER_SIZE)
		return 0;
	uint32_t magic = cursor_u32(&bytes);
	cursor_take(&bytes, sizeof(uint32_t)); // the version
	uint32_t size = cursor_u32(&bytes);
	cursor_take(&bytes, 3 * sizeof(uint32_t) + sizeof(uint64_t));
	file->has_times = !(cursor_u64(&bytes) & DUMP_USES_CYCLES);
	file->is_damaged = magic != DUMP_MAGIC || size < DUMP_HEADER_SIZE;
	return size;
}

static uint64_t read_records(struct jit_file *file, const char *bytes, size_t size)
{
	if (!file->offset)
		return read_dump_header(file, cursor_over(bytes, size));
	uint64_t done = 0;
	while (done + RECORD_HEAD_SIZE <= size) {
		struct cursor record = cursor_over(bytes + done, size - done);
		uint32_t type = cursor_u32(&record);
		uint32_t record_size = cursor_u32(&record);
		uint64_t time_ns = cursor_u64(&record);
		file->is_damaged = record_size < RECORD_HEAD_SIZE;
		// The code that follows a name is of no use.
		if (file->is_damaged || MIN(record_size, LOAD_HEAD_SIZE + BUFFER_SIZE / 2) > size - done)
			break;
		time_ns = file->has_times ? time_ns : 0;
		if (type == RECORD_LOAD || type == RECORD_MOVE)
			read_record(file, type, time_ns,
				    cursor_slice(&record, MIN(record_size, size - done) - RECORD_HEAD_SIZE));
		file->latest_ns = MAX(file->latest_ns, time_ns);
		done += record_size;
	}
	return done;
}

static uint64_t digest_ending(const struct jit_file *file)
{
	char bytes[256];
	size_t size = MIN(file->offset, sizeof(bytes));
	if (!size || pread(file->fd, bytes, size, (off_t)(file->offset - size)) != (ssize_t)size)
		return 0;
	return XXH3_64bits(bytes, size);
}

bool jit_file_catch_up(struct jit_file *file)
{
	struct stat status;
	if (file->is_damaged || fstat(file->fd, &status))
		return false;
	// Some compilers write the whole map anew each time that they are asked for it.
	if (!file->is_dump && digest_ending(file) != file->ending)
		file->offset = 0;
	uint64_t before = file->offset;
	while (file->offset < (uint64_t)status.st_size && !file->is_damaged) {
		size_t wanted = MIN((uint64_t)status.st_size - file->offset, BUFFER_SIZE);
		AUTO_FREE char *bytes = must_realloc(NULL, wanted, 1);
		ssize_t size = pread(file->fd, bytes, wanted, (off_t)file->offset);
		if (size <= 0)
			break;
		uint64_t done =
			file->is_dump ? read_records(file, bytes, (size_t)size) : read_lines(file, bytes, (size_t)size);
		if (!done)
			break;
		file->offset += done;
	}
	if (file->offset != before || !before)
		file->ending = digest_ending(file);
	return file->offset != before;
}

const char *jit_file_find(const struct jit_file *file, uint64_t address, uint64_t time_ns)
{
	const struct jit_symbol *found = NULL;
	for (uint32_t at = map_get(&file->link_by_page, address >> PAGE_SHIFT); at != NO_INDEX;
	     at = file->links.items[at].earlier) {
		const struct jit_symbol *symbol = &file->symbols.items[file->links.items[at].symbol];
		if (address - symbol->start >= symbol->size)
			continue;
		// Code can run a moment before its record is made, so failing all else the earliest will do.
		found = symbol;
		if (symbol->time_ns <= time_ns)
			break;
	}
	return found ? (const char *)file->names.items + found->name : NULL;
}
