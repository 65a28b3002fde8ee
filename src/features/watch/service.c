#include "features/watch/service.h"

#include <dirent.h>
#include <mntent.h>
#include <stdio.h>

#include "base/prefix.h"
#include "target/procfs.h"

enum {
	KERNEL_NAME_LENGTH = 15,
	MAX_CGROUP_DEPTH = 32,
};

static bool runs_program(pid_t pid, const char *name)
{
	AUTO_FREE char *link = must_format("/proc/%d/exe", pid);
	char path[PATH_MAX] = "";
	if (readlink(link, path, sizeof(path) - 1) < 0)
		return false;
	// An upgrade has replaced the file.
	char *suffix = strstr(path, " (deleted)");
	if (suffix)
		*suffix = 0;
	return !strcmp(strchr(name, '/') ? path : basename(path), name);
}

static bool has_name(pid_t pid, const char *name)
{
	AUTO_FREE char *kernels = procfs_text(pid, "comm");
	bool is_cut = strlen(kernels) == KERNEL_NAME_LENGTH;
	return (is_cut ? !strncmp(kernels, name, KERNEL_NAME_LENGTH) : !strcmp(kernels, name)) ||
	       runs_program(pid, name);
}

void service_find_named(const char *name, index_vec *pids)
{
	AUTO_VEC index_vec all = {0};
	error_discard(procfs_processes(&all));
	VEC_EACH(pid, &all)
		if ((pid_t)*pid != getpid() && has_name((pid_t)*pid, name) &&
		    procfs_status((pid_t)*pid, "PPid", 10, 0) != (uint64_t)getpid())
			VEC_PUSH(pids, *pid);
}

// Or NULL. The caller frees it.
static char *find_cgroup_root(void)
{
	FILE *mounts = setmntent("/proc/self/mounts", "re");
	char *root = NULL;
	for (const struct mntent *mount; mounts && !root && (mount = getmntent(mounts));)
		root = strcmp(mount->mnt_type, "cgroup2") != 0 ? NULL : must_strdup(mount->mnt_dir);
	if (mounts)
		endmntent(mounts);
	return root;
}

struct error *service_locate_cgroup(const char *path, char **folder)
{
	AUTO_FREE char *root = find_cgroup_root();
	AUTO_FREE char *list = must_format("%s/cgroup.procs", path);
	bool is_folder = !access(list, F_OK) || (root && starts_with(path, root));
	if (!is_folder && !root)
		return error_create("%s is not a cgroup's folder, and no cgroup2 file system is mounted; try --name",
				    path);
	*folder = is_folder ? must_strdup(path) : must_format("%s/%s", root, path + strspn(path, "/"));
	AUTO_VEC index_vec pids = {0};
	service_find_in_cgroup(*folder, &pids);
	VEC_EACH(pid, &pids)
		if ((pid_t)*pid == getpid())
			return error_create("weft itself is in the cgroup %s; name the service's own, as 'cat "
					    "/proc/PID/cgroup' shows it",
					    path);
	return NULL;
}

static void read_members(const char *folder, index_vec *pids)
{
	AUTO_FREE char *path = must_format("%s/cgroup.procs", folder);
	AUTO_FREE char *line = NULL;
	size_t room = 0;
	FILE *list = fopen(path, "re");
	// One in another PID namespace is listed as 0.
	while (list && getline(&line, &room, list) > 0)
		if (strtoul(line, NULL, 10))
			VEC_PUSH(pids, (uint32_t)strtoul(line, NULL, 10));
	if (list)
		fclose(list);
}

static void search(const char *folder, unsigned depth, index_vec *pids)
{
	read_members(folder, pids);
	DIR *entries = depth < MAX_CGROUP_DEPTH ? opendir(folder) : NULL;
	for (const struct dirent *entry; entries && (entry = readdir(entries));) {
		if (entry->d_type != DT_DIR || !strcmp(entry->d_name, ".") || !strcmp(entry->d_name, ".."))
			continue;
		AUTO_FREE char *path = must_format("%s/%s", folder, entry->d_name);
		search(path, depth + 1, pids);
	}
	if (entries)
		closedir(entries);
}

void service_find_in_cgroup(const char *folder, index_vec *pids)
{
	search(folder, 0, pids);
}
