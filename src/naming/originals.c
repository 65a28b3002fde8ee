#include "naming/originals.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/units.h"
#include "code/file.h"
#include "code/functions.h"

// Without a build id, only its age can tell.
static bool is_original(const struct trace *trace, const struct trace_module *module, const struct binary *binary)
{
	if (*module->build_id)
		return !strcmp(binary->build_id, module->build_id);
	struct stat status;
	return !fstat(binary->fd, &status) && timespec_ns(status.st_ctim) <= trace->start.wall_ns;
}

static struct error *open_module(struct originals *originals, const struct trace_module *module, struct binary **out)
{
	AUTO_FREE char *path = realpath(module->path, NULL);
	int fd = path ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
	if (fd < 0)
		return error_advise(error_from_errno("cannot read %s", module->path), "put the file that ran there");
	struct binary *binary;
	TRY(binary_open(fd, path, "", &binary));
	if (!is_original(originals->trace, module, binary)) {
		binary_destroy(binary);
		return error_create("%s has changed since the recording; put the file that ran there", module->path);
	}
	if (!originals->cache)
		error_discard(cache_create(&originals->cache));
	binary->cache = originals->cache;
	binary_load_functions(binary, true);
	*out = binary;
	return NULL;
}

struct error *originals_find(struct originals *originals, uint32_t module, const struct binary **out)
{
	if (!originals->binaries)
		originals->binaries = NEW_ARRAY(struct binary *, originals->trace->modules.count);
	if (!originals->binaries[module])
		TRY(open_module(originals, &originals->trace->modules.items[module], &originals->binaries[module]));
	*out = originals->binaries[module];
	return NULL;
}

void originals_deinit(struct originals *originals)
{
	for (size_t i = 0; originals->binaries && i < originals->trace->modules.count; i++)
		binary_destroy(originals->binaries[i]);
	free(originals->binaries);
	cache_destroy(originals->cache);
}
