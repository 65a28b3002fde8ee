// Times, sizes and counts as people type and read them.
#pragma once

#include <sys/types.h>
#include <time.h>

#include "base/error.h"

// Returned by value, so that several fit in one printf.
struct label {
	char text[48];
};

struct label label_duration(uint64_t ns);
struct label label_size(uint64_t bytes);
// With thousands separators.
struct label label_count(uint64_t count);
// As in "1 call" and "1,024 calls".
struct label label_things(uint64_t count, const char *noun);
// As in 2026-01-31T12:00:00.000000000Z, from nanoseconds since 1970.
struct label label_moment(uint64_t wall_ns);
// With enough digits to read back the same.
struct label label_real(double number);

// Accepts forms such as 250us, 1.5ms and 2s.
struct error *parse_duration(const char *text, uint64_t *ns);
struct error *parse_count(const char *text, uint64_t *count);
// Accepts forms such as 512K, 64M and 2G.
struct error *parse_size(const char *text, uint64_t *bytes);

static inline uint64_t timespec_ns(struct timespec time)
{
	return (uint64_t)time.tv_sec * NS_PER_S + (uint64_t)time.tv_nsec;
}

uint64_t monotonic_ns(void);
// The CPU time of the calling thread.
uint64_t thread_cpu_ns(void);
// That of all threads of a process, or with 0 of this one. It is 0 once the process has gone.
uint64_t process_cpu_ns(pid_t pid);
// That of the children that this process has waited for, and of theirs.
uint64_t reaped_cpu_ns(void);
