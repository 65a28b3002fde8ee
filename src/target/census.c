#include "target/census.h"

#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <time.h>

#include "base/units.h"
#include "target/procfs.h"

// As proc_pid_stat(5) numbers them.
enum stat_field {
	STAT_PARENT = 4,
	STAT_FLAGS = 9,
	STAT_USER_TIME = 14,
	STAT_SYSTEM_TIME = 15,
	STAT_REAPED_USER_TIME = 16,
	STAT_REAPED_SYSTEM_TIME = 17,
	STAT_THREADS = 20,
	STAT_BIRTH = 22,
	STAT_STACK_START = 28,
};

static const uint64_t FLAG_EXITING = 4; // the kernel's PF_EXITING

static uint64_t tick_length_ns(void)
{
	return NS_PER_S / (uint64_t)sysconf(_SC_CLK_TCK);
}

uint64_t census_now(void)
{
	struct timespec now = {0};
	clock_gettime(CLOCK_BOOTTIME, &now);
	return timespec_ns(now) / tick_length_ns();
}

static int compare_entries(const void *a, const void *b)
{
	return COMPARE(((const struct census_entry *)a)->pid, ((const struct census_entry *)b)->pid);
}

struct error *census_take(census_vec *entries)
{
	DIR *folder = opendir("/proc");
	if (!folder)
		return error_from_errno("cannot list the processes in /proc");
	entries->count = 0;
	for (struct dirent *entry = readdir(folder); entry; entry = readdir(folder)) {
		if (!isdigit((unsigned char)entry->d_name[0]))
			continue;
		pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
		VEC_PUSH(entries, (struct census_entry){.pid = pid, .inode = entry->d_ino});
	}
	closedir(folder);
	VEC_SORT(entries, compare_entries);
	return NULL;
}

bool census_examine(pid_t pid, struct vital_signs *signs)
{
	char text[1024];
	AUTO_CLOSE int fd = procfs_open(pid, "stat", O_RDONLY);
	ssize_t size = fd < 0 ? -1 : read(fd, text, sizeof(text) - 1);
	if (size <= 0)
		return false;
	text[size] = 0;
	// The name comes before this, and may hold anything.
	char *at = strrchr(text, ')');
	if (!at || strlen(at) < strlen(") S "))
		return false;
	at += strlen(") S");
	uint64_t fields[STAT_STACK_START + 1] = {0};
	for (size_t i = STAT_PARENT; i < ARRAY_SIZE(fields); i++)
		fields[i] = strtoull(at, &at, 10);

	uint64_t tick_ns = tick_length_ns();
	*signs = (struct vital_signs){
		.parent = (pid_t)fields[STAT_PARENT],
		.has_ended = (fields[STAT_FLAGS] & FLAG_EXITING) && fields[STAT_THREADS] <= 1,
		.birth = fields[STAT_BIRTH],
		.stack_start = fields[STAT_STACK_START],
		.cpu_ns = (fields[STAT_USER_TIME] + fields[STAT_SYSTEM_TIME]) * tick_ns,
		.reaped_cpu_ns = (fields[STAT_REAPED_USER_TIME] + fields[STAT_REAPED_SYSTEM_TIME]) * tick_ns,
	};
	return true;
}
