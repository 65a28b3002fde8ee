#include "agent/libraries.h"

#include <asm/stat.h>

#include "agent/mailbox.h"

// As in <link.h>.
enum loader_state {
	LOADER_CONSISTENT,
	LOADER_ADDS,
	LOADER_DELETES
};

static enum loader_state loader_state(void)
{
	uint64_t address = agent_state.libraries.loader_state;
	return address ? *(const volatile int *)address : LOADER_CONSISTENT;
}

// Returns its place in the list, or NO_INDEX.
static uint32_t find_harmless_file(int fd)
{
	const struct agent_libraries *libraries = &agent_state.libraries;
	// Acquire: the recorder writes a file before the count.
	uint32_t count = atomic_load_explicit(&libraries->file_count, memory_order_acquire);
	struct stat status = {0};
	if (!count || machine_syscall(__NR_fstat, (uint64_t)fd, (uint64_t)&status, 0, 0, 0, 0))
		return NO_INDEX;
	uint64_t modified_ns = status.st_mtime * NS_PER_S + status.st_mtime_nsec;
	for (uint32_t i = 0; i < MIN(count, MAX_HARMLESS_FILES); i++) {
		const struct harmless_file *file = &libraries->files[i];
		bool is_same_file = file->inode == status.st_ino && file->device == status.st_dev;
		if (is_same_file && file->size == (uint64_t)status.st_size && file->modified_ns == modified_ns)
			return i;
	}
	return NO_INDEX;
}

static bool is_frugal(void)
{
	return agent_state.libraries.has_kept_quiet || agent_state.left_alone;
}

void libraries_see_code(int fd)
{
	struct agent_libraries *libraries = &agent_state.libraries;
	bool has_recorder = agent_has_recorder();
	bool lacks_credit = !has_recorder || atomic_load(&agent_control()->leaves_libraries);
	uint32_t index = lacks_credit || is_frugal() ? find_harmless_file(fd) : NO_INDEX;
	if (index == NO_INDEX || !(lacks_credit || libraries->was_quiet[index])) {
		atomic_store(&libraries->must_announce, true);
		return;
	}
	libraries->was_quiet[index] = libraries->has_kept_quiet = libraries->has_quiet_change = true;
	// Before the code is there: the recorder reads the map first, and then this.
	if (has_recorder)
		atomic_fetch_add(&agent_control()->quiet_loads[index], 1);
}

static void announce(struct agent_thread *thread, enum loader_state state)
{
	// Once told that the loader is busy, the recorder waits to hear the opposite.
	atomic_store(&agent_state.libraries.must_announce, state != LOADER_CONSISTENT);
	mailbox_ask(thread, REQUEST_LOADER, 0, 0);
}

void libraries_see_unmapping(struct agent_thread *thread, bool has_probes)
{
	struct agent_libraries *libraries = &agent_state.libraries;
	bool is_unloading = loader_state() == LOADER_DELETES;
	libraries->sees_unloading |= is_unloading;
	if (!is_frugal())
		return;
	if (has_probes && is_unloading)
		announce(thread, LOADER_DELETES);
	else if (has_probes)
		atomic_store(&libraries->must_announce, true);
	else if (is_unloading)
		libraries->has_quiet_change = true;
}

// A change that the agent has not seen for itself is always announced, in case one of the loader's calls has no hook.
static bool may_keep_quiet(enum loader_state state)
{
	const struct agent_libraries *libraries = &agent_state.libraries;
	if (!is_frugal() || atomic_load(&libraries->must_announce))
		return false;
	if (state == LOADER_CONSISTENT)
		return libraries->has_quiet_change;
	return state == LOADER_ADDS || libraries->sees_unloading || agent_state.left_alone;
}

void libraries_see_loader(struct agent_thread *thread)
{
	enum loader_state state = loader_state();
	bool keeps_quiet = may_keep_quiet(state);
	if (state == LOADER_CONSISTENT)
		agent_state.libraries.has_quiet_change = false;
	if (!keeps_quiet)
		announce(thread, state);
}
