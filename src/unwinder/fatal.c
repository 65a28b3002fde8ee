#include "unwinder/fatal.h"

#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

void fatal(const char *cause)
{
	static const char name[] = "weft-unwind: ";
	struct iovec parts[] = {{(char *)name, sizeof(name) - 1}, {(char *)cause, strlen(cause)}, {"\n", 1}};
	(void)!writev(STDERR_FILENO, parts, sizeof(parts) / sizeof(*parts));
	abort();
}
