// Keeps the trace's name of one thread up to date. The agent notes it when the thread begins, names itself and ends.
// Only /proc shows one that another thread has given it. The drain's lock is held.
#pragma once

#include <sys/types.h>

#include "capture/sink.h"

struct thread_name {
	char text[THREAD_NAME_SIZE];
	uint64_t known_ns; // when it was that
	uint64_t polled_ns, interval_ns;
	bool is_gone; // from /proc
};

// Where to look in /proc, and the trace's number.
struct named_thread {
	pid_t pid, tid;
	uint32_t number;
};

// A flight recorder reads events late, so the name may be older than the one that is known.
void thread_name_note(struct thread_name *name, struct sink *sink, uint32_t thread, const char *text, uint64_t time_ns);
void thread_name_read(struct thread_name *name, struct sink *sink, struct named_thread thread);
// Reads it now and then. `active_ns` is the time of the thread's last event.
void thread_name_poll(struct thread_name *name, struct sink *sink, struct named_thread thread, uint64_t active_ns);
