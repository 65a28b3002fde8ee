#include "target/agent_link.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/units.h"

extern const uint8_t agent_image[];
extern const uint64_t agent_image_size;

enum {

	MAX_THREADS = 1 << 22
};

#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)
#define NO_FD UINT64_MAX

static struct error *write_image(struct agent_link *link, const struct remote *remote, struct caller *caller,
				 struct agent_settings settings)
{
	TRY(REMOTE_CALL(caller, NULL, mmap, link->start, link->header.state, PROT_READ | PROT_EXEC,
			ANONYMOUS | MAP_FIXED, NO_FD));
	TRY(remote_write(remote, link->start, agent_image, agent_image_size));
	AUTO_FREE struct agent_state *state = NEW(struct agent_state);
	// Unlike the addresses and small numbers that may have been left in a signal's frame.
	state->cookie = monotonic_ns() << 8 | 0x8000000000000001;
	state->settings = settings;
	link->rooted = settings.rooted;
	state->orphaned = true;
	return remote_write(remote, AGENT_FIELD(link, pool), state, offsetof(struct agent_state, handlers));
}

struct error *agent_link_install(struct agent_link *link, const struct remote *remote, struct caller *caller,
				 struct agent_settings settings)
{
	*link = (struct agent_link){0};
	memcpy(&link->header, agent_image, sizeof(link->header));
	TRY(REMOTE_CALL(caller, &link->start, mmap, 0, link->header.size, PROT_READ | PROT_WRITE, ANONYMOUS, NO_FD));
	struct error *error = write_image(link, remote, caller, settings);
	if (error) {
		error_discard(REMOTE_CALL(caller, NULL, munmap, link->start, link->header.size));
		link->start = 0;
	}
	return error;
}

// Address space costs nothing, unless the process has a limit on it, or we have one on the size of files.
static uint64_t choose_pool_size(pid_t pid)
{
	uint64_t size = (uint64_t)POOL_MAX_BLOCKS * BLOCK_SIZE;
	struct rlimit limit;
	if (!prlimit(pid, RLIMIT_AS, NULL, &limit))
		size = MIN(size, pool_size_under(limit.rlim_cur));
	if (!getrlimit(RLIMIT_FSIZE, &limit))
		size = MIN(size, MAX(limit.rlim_cur, 2 * BLOCK_SIZE));
	return align_down(size, BLOCK_SIZE);
}

static struct error *reserve_pool(struct agent_link *link, struct caller *caller, uint64_t size)
{
	uint64_t start;
	TRY(REMOTE_CALL(caller, &start, mmap, 0, size + BLOCK_SIZE, PROT_NONE, ANONYMOUS | MAP_NORESERVE, NO_FD));
	link->pool = align_up(start, BLOCK_SIZE);
	link->pool_size = size;
	if (link->pool > start)
		TRY(REMOTE_CALL(caller, NULL, munmap, start, link->pool - start));
	return REMOTE_CALL(caller, NULL, munmap, link->pool + size, start + BLOCK_SIZE - link->pool);
}

static struct error *map_pool(struct agent_link *link, struct caller *caller, pid_t tid, uint64_t remote_fd, int *out)
{
	AUTO_FREE char *name = must_format("fd/%d", (int)remote_fd);
	// Whatever the process may have put at that number, only an empty file that takes seals is ever resized.
	AUTO_CLOSE int fd = procfs_open(tid, name, O_RDWR | O_NONBLOCK | O_NOCTTY);
	struct stat status;
	if (fd < 0 || fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK) || fstat(fd, &status) || status.st_size ||
	    ftruncate(fd, (off_t)link->pool_size) || fcntl(fd, F_ADD_SEALS, F_SEAL_GROW | F_SEAL_SEAL) ||
	    fallocate(fd, 0, 0, MACHINE_PAGE_SIZE))
		return error_from_errno("cannot create shared memory for events");
	TRY(REMOTE_CALL(caller, NULL, mmap, link->pool, link->pool_size, PROT_READ | PROT_WRITE,
			MAP_SHARED | MAP_FIXED | MAP_NORESERVE, remote_fd));
	error_discard(REMOTE_CALL(caller, NULL, madvise, link->pool, link->pool_size, MADV_DONTDUMP));
	*out = take_fd(&fd);
	return NULL;
}

struct error *agent_link_share_pool(struct agent_link *link, const struct remote *remote, struct caller *caller,
				    pid_t tid, int *fd)
{
	if (!link->pool) {
		TRY(reserve_pool(link, caller, choose_pool_size(remote->pid)));
		TRY(remote_write(remote, AGENT_FIELD(link, pool), (uint64_t[]){link->pool, link->pool_size},
				 2 * sizeof(uint64_t)));
	}
	uint64_t remote_fd;
	TRY(remote_write(remote, AGENT_FIELD(link, scratch), "weft", sizeof("weft")));
	TRY(REMOTE_CALL(caller, &remote_fd, memfd_create, AGENT_FIELD(link, scratch), MFD_CLOEXEC | MFD_ALLOW_SEALING));
	struct error *error = map_pool(link, caller, tid, remote_fd, fd);
	error_discard(REMOTE_CALL(caller, NULL, close, remote_fd));
	return error ? error : remote_write(remote, AGENT_FIELD(link, orphaned), &(bool){false}, sizeof(bool));
}

struct error *agent_link_shrink_pool(struct agent_link *link, const struct remote *remote, struct caller *caller,
				     uint64_t size)
{
	if (size >= link->pool_size)
		return NULL;
	uint64_t excess = link->pool_size - size;
	link->pool_size = size;
	TRY(remote_write(remote, AGENT_FIELD(link, pool_size), &size, sizeof(size)));
	return REMOTE_CALL(caller, NULL, munmap, link->pool + size, excess);
}

struct error *agent_link_add_threads(const struct agent_link *link, const struct remote *remote, struct caller *caller,
				     size_t count, uint64_t *first)
{
	TRY(REMOTE_CALL(caller, first, mmap, 0, count * PROBE_AREA_SIZE, PROT_READ | PROT_WRITE, ANONYMOUS, NO_FD));
	for (size_t i = 0; i < count; i++) {
		uint64_t address = *first + i * PROBE_AREA_SIZE;
		struct agent_thread thread = {.next = i + 1 < count ? address + PROBE_AREA_SIZE : 0,
					      .place_unknown = true};
		agent_thread_init(&thread, address, link->start + link->header.gate, AGENT_FIELD(link, claims),
				  AGENT_FIELD(link, handlers));
		probe_leave_root(&thread.probe, link->rooted);
		TRY(remote_write(remote, address, &thread, sizeof(thread)));
	}
	return remote_write(remote, AGENT_FIELD(link, threads), first, sizeof(*first));
}

static struct error *swap_handler(const struct agent_link *link, const struct remote *remote, struct caller *caller,
				  uint64_t signal, bool adopt)
{
	uint64_t scratch = AGENT_FIELD(link, scratch), entry = link->start + link->header.signal_entry;
	uint64_t kept = AGENT_FIELD(link, handlers.of) + signal * sizeof(uint64_t);
	struct kernel_action action;
	TRY(REMOTE_CALL(caller, NULL, rt_sigaction, signal, 0, scratch, sizeof(action.mask)));
	TRY(remote_read(remote, scratch, &action, sizeof(action)));
	if (action.handler <= HANDLER_IGNORE || (action.handler == entry) == adopt)
		return NULL;
	TRY(adopt ? remote_write(remote, kept, &action.handler, sizeof(uint64_t))
		  : remote_read(remote, kept, &entry, sizeof(entry)));
	action.handler = entry;
	TRY(remote_write(remote, scratch, &action, sizeof(action)));
	return REMOTE_CALL(caller, NULL, rt_sigaction, signal, scratch, 0, sizeof(action.mask));
}

struct error *agent_link_swap_handlers(const struct agent_link *link, const struct remote *remote,
				       struct caller *caller, pid_t tid, bool adopt)
{
	uint64_t caught = procfs_status(tid, "SigCgt", 16, UINT64_MAX);
	for (uint64_t signal = 1; signal < SIGNAL_COUNT; signal++)
		if (caught >> (signal - 1) & 1)
			TRY(swap_handler(link, remote, caller, signal, adopt));
	return NULL;
}

struct error *agent_link_choose_blocked(const struct agent_link *link, const struct remote *remote, pid_t tid,
					bool may_defer)
{
	AUTO_VEC byte_vec status = procfs_read_status(tid);
	uint64_t by_default = SIGNALS_IGNORED_BY_DEFAULT & ~procfs_status_in(&status, "SigCgt", 16, UINT64_MAX);
	uint64_t blocked = may_defer ? ~(by_default | procfs_status_in(&status, "SigIgn", 16, 0)) : UINT64_MAX;
	TRY(remote_write(remote, AGENT_FIELD(link, may_defer_signals), &may_defer, sizeof(may_defer)));
	return remote_write(remote, AGENT_FIELD(link, handlers.blocked), &blocked, sizeof(blocked));
}

struct error *agent_link_set_area(const struct agent_link *link, const struct remote *remote, uint32_t slot,
				  const struct stub_area_entry *entry)
{
	uint64_t address = AGENT_FIELD(link, areas) + slot * sizeof(*entry);
	const size_t live_offset = offsetof(struct stub_area_entry, live);
	if (!entry)
		return remote_write(remote, address + live_offset, &(uint8_t){0}, 1);
	uint32_t count;
	TRY(remote_write(remote, address, entry, live_offset));
	TRY(remote_write(remote, address + live_offset, &(uint8_t){1}, 1));
	TRY(remote_read(remote, AGENT_FIELD(link, area_count), &count, sizeof(count)));
	return slot < count ? NULL
			    : remote_write(remote, AGENT_FIELD(link, area_count), &(uint32_t){slot + 1}, sizeof(count));
}

struct error *agent_link_find(struct agent_link *link, const struct remote *remote, const struct maps *maps)
{
	*link = (struct agent_link){0};
	memcpy(&link->header, agent_image, sizeof(link->header));
	VEC_EACH(mapping, &maps->mappings) {
		// Neighbouring anonymous code merges into one mapping, but the agent's always ends where its state
		// begins.
		uint64_t start = mapping->end - link->header.state, pool[2];
		struct agent_header found;
		if (!mapping->executable || mapping->inode || start < mapping->start ||
		    error_discard(remote_read(remote, start, &found, sizeof(found))) || found.magic != AGENT_MAGIC)
			continue;
		if (memcmp(&found, &link->header, offsetof(struct agent_header, signal_masked)) != 0)
			return error_create("process %d holds the agent of another version of weft; use that version",
					    remote->pid);
		link->start = start;
		TRY(remote_read(remote, AGENT_FIELD(link, pool), pool, sizeof(pool)));
		link->pool = pool[0];
		link->pool_size = pool[1];
		break;
	}
	return NULL;
}

struct error *agent_link_unmap(const struct agent_link *link, const struct remote *remote, struct caller *caller,
			       bool keep_code)
{
	TRY(remote_write(remote, AGENT_FIELD(link, orphaned), &(bool){true}, sizeof(bool)));
	TRY(remote_write(remote, AGENT_FIELD(link, pool_size), &(uint64_t){0}, sizeof(uint64_t)));
	if (link->pool_size)
		TRY(REMOTE_CALL(caller, NULL, munmap, link->pool, link->pool_size));
	uint64_t thread, next;
	TRY(remote_read(remote, AGENT_FIELD(link, threads), &thread, sizeof(thread)));
	// From here nothing can find the agent, so nothing is unmapped twice.
	TRY(remote_write(remote, link->start, &(uint64_t){0}, sizeof(uint64_t)));
	if (keep_code)
		return NULL;
	for (size_t count = 0; thread && count < MAX_THREADS; thread = next) {
		// Adjacent areas go in one call.
		uint64_t start = thread, end = thread;
		for (next = thread; (next == end || next + PROBE_AREA_SIZE == start) && count < MAX_THREADS; count++) {
			start = MIN(start, next);
			end = MAX(end, next + PROBE_AREA_SIZE);
			TRY(remote_read(remote, next + offsetof(struct agent_thread, next), &next, sizeof(next)));
		}
		TRY(REMOTE_CALL(caller, NULL, munmap, start, end - start));
	}
	return REMOTE_CALL(caller, NULL, munmap, link->start, link->header.size);
}

struct agent_glimpse agent_link_peek(pid_t pid, uint64_t start)
{
	AUTO_CLOSE int fd = procfs_open(pid, "mem", O_RDONLY);
	struct remote remote = {.pid = pid, .memory_fd = fd};
	struct agent_link link = {.start = start};
	struct agent_glimpse glimpse = {0};
	glimpse.is_there = fd >= 0 && !error_discard(remote_read(&remote, start, &link.header, sizeof(link.header))) &&
			   !memcmp(&link.header, agent_image, offsetof(struct agent_header, signal_masked));
	if (glimpse.is_there)
		error_discard(remote_read(&remote, AGENT_FIELD(&link, pleas), &glimpse.pleas, sizeof(glimpse.pleas)));
	return glimpse;
}

bool agent_link_is_thread_area(const struct remote *remote, uint64_t address)
{
	struct probe_state probe = {0};
	error_discard(remote_read(remote, address, &probe, sizeof(probe)));
	return address && probe.self == address && probe.gate;
}

bool agent_link_has_recorder(const struct agent_link *link, const struct remote *remote)
{
	uint32_t recorder = 0;
	if (link->pool_size)
		error_discard(remote_read(remote, link->pool + offsetof(struct pool_control, recorder), &recorder,
					  sizeof(recorder)));
	return recorder && !(recorder & FUTEX_OWNER_DIED);
}
