#include "capture/thread_names.h"

#include <stdio.h>

#include "base/units.h"
#include "capture/sink.h"
#include "target/procfs.h"

// Threads are usually named early, so the polls grow rarer.
static const uint64_t FIRST_INTERVAL_NS = 4 * NS_PER_MS, ACTIVE_INTERVAL_NS = 2 * NS_PER_S,
		      IDLE_INTERVAL_NS = 30 * NS_PER_S;

void thread_name_note(struct thread_name *name, struct sink *sink, uint32_t thread, const char *text, uint64_t time_ns)
{
	if (time_ns < name->known_ns)
		return;
	name->known_ns = time_ns;
	if (!strncmp(name->text, text, sizeof(name->text) - 1))
		return;
	snprintf(name->text, sizeof(name->text), "%.*s", (int)sizeof(name->text) - 1, text);
	sink_name_thread(sink, thread, name->text);
}

void thread_name_read(struct thread_name *name, struct sink *sink, struct named_thread thread)
{
	if (!thread.tid || name->is_gone)
		return;
	uint64_t now_ns = monotonic_ns() - sink->clock.origin.ns;
	// By this path, a number that has gone to another process's thread finds nothing.
	AUTO_FREE char *path = must_format("task/%d/comm", thread.tid);
	AUTO_FREE char *text = procfs_text(thread.pid, path);
	if (*text)
		thread_name_note(name, sink, thread.number, text, now_ns);
	else
		name->is_gone = procfs_has_ended(thread.tid);
}

void thread_name_poll(struct thread_name *name, struct sink *sink, struct named_thread thread, uint64_t active_ns)
{
	uint64_t now_ns = clock_latest_ns(&sink->clock);
	bool is_active = active_ns >= name->polled_ns;
	if (now_ns < name->polled_ns + MIN(name->interval_ns, is_active ? ACTIVE_INTERVAL_NS : IDLE_INTERVAL_NS))
		return;
	name->polled_ns = now_ns;
	name->interval_ns = MIN(MAX(2 * name->interval_ns, FIRST_INTERVAL_NS), IDLE_INTERVAL_NS);
	thread_name_read(name, sink, thread);
}
