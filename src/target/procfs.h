// What /proc says about a process.
#pragma once

#include <sys/types.h>

#include "target/maps.h"

// Returns -1 and sets errno on failure.
int procfs_open(pid_t pid, const char *name, int flags);
// Appends all of such a file, or returns false.
bool procfs_read(pid_t pid, const char *name, byte_vec *text);
// The last number on a line of /proc/PID/status, or `absent`.
uint64_t procfs_status(pid_t pid, const char *key, int base, uint64_t absent);
// The same in two steps, for several lines. The text is empty if it cannot be read.
byte_vec procfs_read_status(pid_t pid);
uint64_t procfs_status_in(const byte_vec *status, const char *key, int base, uint64_t absent);
// The letter that ps shows; 'X' if there is no such thread.
char procfs_state(pid_t tid);
// Whether the thread has ended, or is only waiting to be reaped.
bool procfs_has_ended(pid_t tid);
struct error *procfs_processes(index_vec *pids);
// The other processes that run in the same memory, as after clone(CLONE_VM). `tid` is a live thread.
struct error *procfs_memory_sharers(pid_t pid, pid_t tid, index_vec *sharers);
// A main thread that has exited has no memory to show. This fails for a number that is no other process's.
struct error *procfs_find_live_thread(pid_t pid, pid_t *tid);
struct error *procfs_threads(pid_t pid, index_vec *tids);
// Appends the children of all of its threads. The list is exact only while they are stopped.
struct error *procfs_children(pid_t pid, index_vec *children);
// Whether it is in another PID namespace than weft.
bool procfs_has_own_pids(pid_t pid);
// Our number for the thread that the process itself calls `inner_tid`, or 0.
pid_t procfs_outer_tid(pid_t pid, uint32_t inner_tid);
// The contents of a small file such as "comm" or "cmdline", with NULs and newlines as spaces. The caller frees it.
char *procfs_text(pid_t pid, const char *name);
// Of the file that it runs, or 0.
uint64_t procfs_program_size(pid_t pid);
// Of a process that has just ended, whosever child it is; or 0 if that can no longer be told.
int procfs_wait_status(pid_t pid, int pid_fd);
// Opens the file behind a mapping, wherever it can still be reached. `tid` is a live thread.
struct error *procfs_open_mapped(pid_t tid, const struct mapping *mapping, int *fd);
// Whether weft has CAP_SYS_PTRACE, which root lacks in most containers.
bool procfs_may_trace_any(void);
// Yama's limit on ptrace, or 0.
long procfs_ptrace_scope(void);
