#include "features/samples/source_text.h"

#include "base/prefix.h"
#include "base/units.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

enum {
	LARGEST_FILE = 64 << 20,
	LONGEST_LINE = 1000,
	TAB_WIDTH = 8,
};

static const char BYTE_ORDER_MARK[] = "\xef\xbb\xbf";

// Tries the whole path within the folder, and then ever less of it.
static int open_source(const char *folder, const char *path)
{
	for (const char *rest = path; folder && rest; rest = strchr(rest + 1, '/')) {
		AUTO_FREE char *moved = must_format("%s/%s", folder, rest);
		int fd = open(moved, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
		if (fd >= 0)
			return fd;
	}
	return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

static char *expand_tabs(const char *start, const char *end)
{
	byte_vec line = {0};
	for (; start < end && line.count < LONGEST_LINE; start++) {
		VEC_PUSH(&line, *start == '\t' ? ' ' : (uint8_t)*start);
		while (*start == '\t' && line.count % TAB_WIDTH)
			VEC_PUSH(&line, ' ');
	}
	VEC_PUSH(&line, 0);
	return (char *)line.items;
}

// Compilers take any of the three line endings.
static void split_lines(struct source_file *file, const char *text)
{
	if (starts_with(text, BYTE_ORDER_MARK))
		text += strlen(BYTE_ORDER_MARK);
	while (*text) {
		const char *end = text + strcspn(text, "\r\n");
		VEC_PUSH(&file->lines, expand_tabs(text, end));
		text = end + (*end != 0) + (end[0] == '\r' && end[1] == '\n');
	}
}

static char *read_file(const struct source_texts *texts, struct source_file *file)
{
	AUTO_CLOSE int fd = open_source(texts->folder, file->path);
	struct stat status;
	if (fd < 0 || fstat(fd, &status))
		return must_format("cannot read %s: %s; 'weft annotate --source DIR' looks for it in another folder",
				   file->path, strerror(errno));
	if (!S_ISREG(status.st_mode) || status.st_size > LARGEST_FILE)
		return must_format("%s is not shown, since it is no regular file of up to 64 MiB", file->path);
	AUTO_FREE char *text = must_calloc((size_t)status.st_size + 1, 1);
	if (read(fd, text, (size_t)status.st_size) != (ssize_t)strlen(text))
		return must_format("%s is not shown, since it is not text in UTF-8; save it as that", file->path);
	split_lines(file, text);
	// A copy in another folder is as young as the copying.
	uint64_t changed_ns = timespec_ns(status.st_mtim);
	if (!texts->folder && changed_ns > texts->trace->start.wall_ns + texts->trace->end.duration_ns)
		return must_format("%s has changed since the recording, so its lines may have moved", file->path);
	return NULL;
}

const struct source_file *source_texts_find(struct source_texts *texts, const char *path)
{
	uint32_t index = map_get(&texts->file_by_hash, hash_string(path));
	if (index != NO_INDEX)
		return texts->files.items[index];
	struct source_file *file = NEW(struct source_file);
	file->path = path;
	file->problem = read_file(texts, file);
	map_put(&texts->file_by_hash, hash_string(path), (uint32_t)texts->files.count);
	VEC_PUSH(&texts->files, file);
	return file;
}

void source_texts_deinit(struct source_texts *texts)
{
	VEC_EACH(file, &texts->files) {
		strings_deinit(&(*file)->lines);
		free((*file)->problem);
		free(*file);
	}
	VEC_FREE(&texts->files);
	map_deinit(&texts->file_by_hash);
}

const char *source_file_line(const struct source_file *file, uint32_t line)
{
	return line - 1 < file->lines.count ? file->lines.items[line - 1] : NULL;
}
