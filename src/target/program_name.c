#include "target/program_name.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/cursor.h"
#include "base/prefix.h"
#include "target/remote.h"

struct program {
	pid_t tid;
	struct stat file;
	const char *real_path;
};

static bool is_program(const struct program *program, int fd)
{
	struct stat status;
	return fd >= 0 && !fstat(fd, &status) && status.st_dev == program->file.st_dev &&
	       status.st_ino == program->file.st_ino;
}

// "" if it cannot be read. The caller frees it.
static char *path_of(int fd)
{
	char path[PATH_MAX] = "";
	AUTO_FREE char *handle = must_format("/proc/self/fd/%d", fd);
	return must_strdup(readlink(handle, path, sizeof(path) - 1) > 0 ? path : "");
}

bool program_name_is_magic(const char *path)
{
	return starts_with(path, "/proc/") || starts_with(path, "/dev/fd/");
}

// Follows an absolute path as the process would. A magic one fails.
static int open_in_root(pid_t tid, const char *path)
{
	AUTO_CLOSE int root = procfs_open(tid, "root", O_PATH);
	struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
	int fd = (int)syscall(SYS_openat2, root, path, &how, sizeof(how));
	// Linux has that call from 5.6, and a seccomp profile may refuse it.
	if (fd >= 0 || (errno != ENOSYS && errno != EPERM))
		return fd;
	return program_name_is_magic(path) ? -1 : openat(root, path + strspn(path, "/"), O_PATH | O_CLOEXEC);
}

// Takes over `path`. If it leads to the program, returns it with only its last part left as a symlink.
static char *confirm(const struct program *program, char *path)
{
	AUTO_FREE char *whole = path;
	AUTO_CLOSE int fd = open_in_root(program->tid, whole);
	if (!is_program(program, fd))
		return NULL;
	const char *name = basename(whole);
	AUTO_FREE char *folder = must_format("%.*s.", (int)(name - whole), whole);
	AUTO_CLOSE int folder_fd = open_in_root(program->tid, folder);
	AUTO_FREE char *real_folder = path_of(folder_fd);
	if (*real_folder != '/')
		return NULL;
	return must_format("%s/%s", real_folder[1] ? real_folder : "", name);
}

// `word` may be NULL.
static char *try_word(const struct program *program, const char *word)
{
	if (!word || !*word)
		return NULL;
	const char *name = basename(word), *real_name = basename(program->real_path);
	if (!strcmp(name, real_name))
		return must_strdup(program->real_path);
	if (*word == '/')
		return confirm(program, must_strdup(word));
	AUTO_CLOSE int cwd_fd = procfs_open(program->tid, "cwd", O_PATH);
	AUTO_FREE char *cwd = path_of(cwd_fd);
	char *path = confirm(program, must_format("%s/%s", cwd, word));
	// The process may have moved since. Most symlinks lie beside their programs.
	int folder_length = (int)(real_name - program->real_path);
	return path ? path : confirm(program, must_format("%.*s%s", folder_length, program->real_path, name));
}

// What was passed to exec, or NULL. The caller frees it.
static char *read_exec_path(pid_t tid)
{
	AUTO_VEC byte_vec vector = {0};
	AUTO_CLOSE int memory_fd = procfs_open(tid, "mem", O_RDONLY);
	if (memory_fd < 0 || !procfs_read(tid, "auxv", &vector))
		return NULL;
	for (struct cursor entries = cursor_over(vector.items, vector.count); cursor_left(&entries);) {
		uint64_t type = cursor_u64(&entries);
		uint64_t remote_addr = cursor_u64(&entries);
		if (type == AT_EXECFN)
			return remote_read_string(&(struct remote){.pid = tid, .memory_fd = memory_fd}, remote_addr);
	}
	return NULL;
}

char *program_name_find(pid_t tid, int fd, const char *real_path)
{
	struct program program = {.tid = tid, .real_path = real_path};
	AUTO_CLOSE int running_fd = procfs_open(tid, "exe", O_PATH);
	if (fstat(fd, &program.file) || !is_program(&program, running_fd))
		return NULL;
	AUTO_FREE char *exec_path = read_exec_path(tid);
	char *path = try_word(&program, exec_path);
	// For a script that was the script's path, and the first argument is the interpreter's.
	AUTO_VEC byte_vec arguments = {0};
	if (!path && procfs_read(tid, "cmdline", &arguments))
		path = try_word(&program, (const char *)arguments.items);
	return path ? path : must_strdup(real_path);
}
