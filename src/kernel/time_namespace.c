#include "kernel/time_namespace.h"

#include <sys/stat.h>

#include "base/units.h"
#include "target/procfs.h"

static const ino_t FIRST_NAMESPACE = 0xeffffffa;

// A kernel without time namespaces has only the first.
static ino_t namespace_of(pid_t pid, const char *link)
{
	AUTO_FREE char *path = must_format("/proc/%d/ns/%s", pid, link);
	struct stat status;
	return stat(path, &status) ? FIRST_NAMESPACE : status.st_ino;
}

// The file describes the namespace that the process's children will be in, which need not be its own.
static bool read_offset(pid_t pid, ino_t namespace, int64_t *offset_ns)
{
	if (namespace_of(pid, "time_for_children") != namespace)
		return false;
	AUTO_FREE char *text = procfs_text(pid, "timens_offsets");
	char *at = strchr(text, ' ');
	if (!at)
		return false;
	// The first line is the monotonic clock's: a name, seconds and nanoseconds.
	int64_t seconds = strtoll(at, &at, 10);
	*offset_ns = seconds * (int64_t)NS_PER_S + strtoll(at, NULL, 10);
	return true;
}

struct error *time_namespace_offset(pid_t pid, int64_t *offset_ns)
{
	ino_t namespace = namespace_of(pid, "time");
	*offset_ns = 0;
	if (namespace == FIRST_NAMESPACE || read_offset(pid, namespace, offset_ns))
		return NULL;
	pid_t parent = (pid_t)procfs_status(pid, "PPid", 10, 0);
	if (read_offset(parent, namespace, offset_ns))
		return NULL;
	return error_create(
		"cannot tell the clock's offset in the time namespace of process %d, which has made another "
		"for its children; start it with 'unshare --fork'",
		pid);
}

struct error *time_namespace_lead(pid_t pid, int64_t *lead_ns)
{
	int64_t own_ns, other_ns;
	*lead_ns = 0;
	if (namespace_of(pid, "time") == namespace_of(getpid(), "time"))
		return NULL;
	TRY(time_namespace_offset(getpid(), &own_ns));
	TRY(time_namespace_offset(pid, &other_ns));
	*lead_ns = other_ns - own_ns;
	return NULL;
}
