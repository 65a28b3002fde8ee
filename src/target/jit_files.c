#include "target/jit_files.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/prefix.h"
#include "target/procfs.h"

// Or -1.
static time_t find_age_s(pid_t pid)
{
	enum {
		FIELDS_BEFORE_START = 20
	};
	AUTO_FREE char *text = procfs_text(pid, "stat");
	const char *at = strrchr(text, ')');
	for (unsigned i = 0; at && i < FIELDS_BEFORE_START; i++)
		at = strchr(at + 1, ' ');
	struct timespec now;
	clock_gettime(CLOCK_BOOTTIME, &now);
	return at ? now.tv_sec - (time_t)(strtoull(at, NULL, 10) / (uint64_t)sysconf(_SC_CLK_TCK)) : -1;
}

void jit_finder_init(struct jit_finder *finder, pid_t pid, time_t earliest_s)
{
	time_t age_s = find_age_s(pid);
	*finder = (struct jit_finder){
		.pid = pid,
		.inner_pid = (uint32_t)procfs_status(pid, "NSpid", 10, (uint64_t)pid),
		.folder_fd = procfs_open(pid, "root/tmp", O_PATH | O_DIRECTORY),
		.owner = (uid_t)procfs_status(pid, "Uid", 10, geteuid()),
		// Each of the clocks has been rounded to seconds.
		.born_s = (age_s < 0 ? earliest_s : time(NULL) - age_s) - 2,
	};
	if (finder->folder_fd < 0)
		finder->folder_fd = open("/tmp", O_PATH | O_DIRECTORY | O_CLOEXEC);
}

void jit_finder_deinit(struct jit_finder *finder)
{
	auto_close(&finder->folder_fd);
}

int jit_finder_open_map(const struct jit_finder *finder)
{
	AUTO_FREE char *name = must_format("perf-%u.map", finder->inner_pid);
	AUTO_CLOSE int fd = openat(finder->folder_fd, name, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
	struct stat status;
	if (fd < 0 || fstat(fd, &status) || !S_ISREG(status.st_mode))
		return -1;
	bool is_trusted = status.st_uid == finder->owner || status.st_uid == geteuid() || !status.st_uid;
	return is_trusted && status.st_mtime >= finder->born_s ? take_fd(&fd) : -1;
}

// A process maps its dump, so that tools can find it.
int jit_finder_open_dump(const struct jit_finder *finder)
{
	AUTO_FREE char *name = must_format("jit-%u.dump", finder->inner_pid);
	AUTO_CLOSE int maps_fd = procfs_open(finder->pid, "maps", O_RDONLY);
	AUTO(maps_deinit) struct maps maps = {0};
	if (maps_fd < 0 || error_discard(maps_read(&maps, maps_fd)))
		return -1;
	VEC_EACH(mapping, &maps.mappings) {
		int fd;
		if (mapping->inode && starts_with(basename(mapping->path), name) &&
		    !error_discard(procfs_open_mapped(finder->pid, mapping, &fd)))
			return fd;
	}
	return -1;
}
