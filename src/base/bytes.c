#include "base/bytes.h"

#include <errno.h>
#include <fcntl.h>

void bytes_sleb(byte_vec *bytes, int64_t value)
{
	VEC_RESERVE(bytes, bytes->count + LONGEST_LEB);
	bytes->count = (size_t)(put_sleb(bytes->items + bytes->count, value) - bytes->items);
}

void bytes_string(byte_vec *bytes, const char *text)
{
	bytes_append(bytes, text, strlen(text) + 1);
}

bool bytes_read_all(byte_vec *bytes, int fd)
{
	for (;;) {
		VEC_RESERVE(bytes, bytes->count + 8192);
		ssize_t size = read(fd, bytes->items + bytes->count, bytes->capacity - bytes->count);
		if (size < 0 && errno != EINTR)
			return false;
		if (size == 0)
			break;
		bytes->count += (size_t)MAX(size, 0);
	}
	bytes->items[bytes->count] = 0;
	return true;
}

struct error *bytes_read_file(byte_vec *bytes, const char *path)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0 || !bytes_read_all(bytes, fd))
		return error_from_errno("cannot read %s", path);
	return NULL;
}
