#include "features/samples/loader.h"

#include <assert.h>
#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <time.h>

#include "base/parallel.h"
#include "base/units.h"
#include "code/file.h"
#include "features/samples/kernel_symbols.h"
#include "probes/names.h"
#include "target/procfs.h"
#include "target/program_name.h"

struct loader {
	struct catalog *catalog;
	pthread_t thread;
	bool has_thread;
	size_t untaken;

	// The thread's own
	const struct module_table *vdso;
	struct module_table *kernel;

	pthread_mutex_t lock; // for the rest
	pthread_cond_t changed;
	VEC(struct loader_job) asked, done;
	bool stopping;
};

// Takes over `fd`. The module is neither selected nor solved, which is left until some process is to have its probes.
static struct error *add_to_catalog(struct loader *loader, int fd, const char *path, const char *started_as,
				    const char *root, const struct module_table **table)
{
	LOCK_SCOPE(&loader->catalog->lock);
	struct module *module;
	TRY(catalog_add(loader->catalog, fd, path, started_as, root, &module));
	if (!module->selected)
		plan_name_ifuncs(module->plan);
	*table = &module->table;
	return NULL;
}

// Every native process has the same one as weft.
static struct error *read_vdso(struct loader *loader)
{
	const Elf64_Ehdr *header = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
	if (!header || loader->vdso)
		return NULL;
	size_t size = header->e_shoff + (size_t)header->e_shnum * header->e_shentsize;
	AUTO_CLOSE int fd = memfd_create("vdso", MFD_CLOEXEC);
	if (fd < 0 || write(fd, header, size) != (ssize_t)size)
		return error_from_errno("cannot copy the vDSO");
	return add_to_catalog(loader, take_fd(&fd), "[vdso]", NULL, "", &loader->vdso);
}

static bool has_changed_since(const struct stat *status, uint64_t seen_ns)
{
	struct timespec now;
	clock_gettime(CLOCK_REALTIME, &now);
	int64_t age_ns =
		(now.tv_sec - status->st_ctim.tv_sec) * (int64_t)NS_PER_S + now.tv_nsec - status->st_ctim.tv_nsec;
	return age_ns >= 0 && (uint64_t)age_ns < monotonic_ns() - seen_ns;
}

// For a process that has ended. A build may since have made another file of that name, even with that inode.
static int open_by_path(const struct loader_job *job)
{
	AUTO_CLOSE int handle = open(job->file->path, O_PATH | O_CLOEXEC);
	struct stat status;
	if (handle < 0 || fstat(handle, &status))
		return -1;
	if (!S_ISREG(status.st_mode) || status.st_ino != job->file->inode || has_changed_since(&status, job->seen_ns))
		return -1;
	AUTO_FREE char *path = must_format("/proc/self/fd/%d", handle);
	return open(path, O_RDONLY | O_CLOEXEC);
}

// For a file that has been deleted, or lies in another mount namespace.
static int open_through_process(const struct loader_job *job)
{
	struct mapping mapping = {
		.start = job->start,
		.end = job->end,
		.inode = job->file->inode,
		.path = job->file->path,
	};
	AUTO_CLOSE int maps_fd = procfs_open(job->tid, "maps", O_RDONLY);
	AUTO_CLOSE int fd = -1;
	AUTO(maps_deinit) struct maps maps = {0};
	if (maps_fd < 0 || error_discard(procfs_open_mapped(job->tid, &mapping, &fd)) ||
	    error_discard(maps_read(&maps, maps_fd)))
		return -1;
	// The process may have put another file there.
	const struct mapping *now = maps_find(&maps, job->start);
	return now && now->inode == mapping.inode ? take_fd(&fd) : -1;
}

static struct error *read_file(struct loader *loader, struct loader_job *job)
{
	AUTO_FREE char *path = must_strdup(job->file->path);
	char *suffix = strstr(path, " (deleted)");
	if (suffix && !suffix[strlen(" (deleted)")])
		*suffix = 0;
	AUTO_CLOSE int fd = open_by_path(job);
	AUTO_FREE char *root = fd >= 0 ? must_strdup("") : must_format("/proc/%d/root", job->tid);
	if (fd < 0)
		fd = open_through_process(job);
	if (fd < 0)
		return error_create("%s was deleted or replaced, or is not readable", path);
	// Code generators keep their output in files too.
	if (!binary_is_elf(fd))
		return NULL;
	AUTO_FREE char *started_as = program_name_find(job->tid, fd, path);
	return add_to_catalog(loader, take_fd(&fd), path, started_as, root, &job->table);
}

static void do_job(struct loader *loader, struct loader_job *job)
{
	if (!job->file) {
		assert(!loader->kernel);
		job->table = loader->kernel = kernel_symbols_read(loader->catalog->cache, job->only_cached);
	} else if (mapped_file_is_vdso(job->file)) {
		job->error = read_vdso(loader);
		job->table = loader->vdso;
	} else {
		job->error = read_file(loader, job);
	}
}

// The newest comes first, since its process is the likeliest to be still there.
static bool await_job(struct loader *loader, struct loader_job *job)
{
	LOCK_SCOPE(&loader->lock);
	while (!loader->asked.count && !loader->stopping)
		pthread_cond_wait(&loader->changed, &loader->lock);
	if (!loader->asked.count)
		return false;
	*job = VEC_POP(&loader->asked);
	return true;
}

static void hand_back(struct loader *loader, struct loader_job job)
{
	LOCK_SCOPE(&loader->lock);
	VEC_PUSH(&loader->done, job);
	pthread_cond_broadcast(&loader->changed);
}

static void *run(void *argument)
{
	struct loader *loader = argument;
	for (struct loader_job job; await_job(loader, &job);) {
		do_job(loader, &job);
		hand_back(loader, job);
	}
	return NULL;
}

struct loader *loader_create(struct catalog *catalog)
{
	struct loader *loader = NEW(struct loader);
	*loader = (struct loader){
		.catalog = catalog,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.changed = PTHREAD_COND_INITIALIZER,
	};
	return loader;
}

static void ask_to_stop(struct loader *loader)
{
	LOCK_SCOPE(&loader->lock);
	loader->stopping = true;
	pthread_cond_broadcast(&loader->changed);
}

void loader_destroy(struct loader *loader)
{
	assert(!loader->untaken);
	ask_to_stop(loader);
	if (loader->has_thread)
		pthread_join(loader->thread, NULL);
	kernel_symbols_destroy(loader->kernel);
	VEC_FREE(&loader->asked);
	VEC_FREE(&loader->done);
	free(loader);
}

void loader_ask(struct loader *loader, struct loader_job job)
{
	loader->untaken++;
	job.error = loader->has_thread ? NULL : thread_start(&loader->thread, run, loader);
	if (job.error) {
		hand_back(loader, job);
		return;
	}
	loader->has_thread = true;
	LOCK_SCOPE(&loader->lock);
	VEC_PUSH(&loader->asked, job);
	pthread_cond_broadcast(&loader->changed);
}

bool loader_take(struct loader *loader, bool waits, struct loader_job *job)
{
	if (!loader->untaken)
		return false;
	LOCK_SCOPE(&loader->lock);
	while (waits && !loader->done.count)
		pthread_cond_wait(&loader->changed, &loader->lock);
	if (!loader->done.count)
		return false;
	*job = VEC_POP(&loader->done);
	loader->untaken--;
	return true;
}
