#include "model/wait.h"

#include "model/hooks.h"

const char *wait_cause_name(enum wait_cause cause)
{
	static const char *const names[WAIT_CAUSE_COUNT] = {
		[WAIT_CONTENDED] = "lock",    [WAIT_IDLE] = "idle",           [WAIT_SYSCALL] = "system call",
		[WAIT_FAULT] = "page fault",  [WAIT_PREEMPTED] = "preempted", [WAIT_UNKNOWN] = "unknown",
		[WAIT_RUNNABLE] = "runnable",
	};
	return names[cause];
}

const struct wait_source *wait_source_at(const struct trace *trace, enum wait_level level)
{
	FEATURES_WITH(i, model, waits) {
		const struct wait_source *source = FEATURES[i]->model->waits;
		if (source->level == level && source->is_in(trace))
			return source;
	}
	return NULL;
}

void wait_feed_init(struct wait_feed *feed, struct pass *pass, struct wait_listener *listener)
{
	*feed = (struct wait_feed){0};
	for (enum wait_level level = 0; level < WAIT_LEVEL_COUNT; level++) {
		const struct wait_source *source = wait_source_at(pass->trace, level);
		if (!source || !(listener->levels & 1U << level))
			continue;
		feed->sources[level] = source;
		feed->visitors[level] = source->create(pass->trace, pass->filter, listener);
		pass_add(pass, feed->visitors[level]);
	}
}

void wait_feed_deinit(struct wait_feed *feed)
{
	for (enum wait_level level = 0; level < WAIT_LEVEL_COUNT; level++)
		if (feed->sources[level])
			feed->sources[level]->destroy(feed->visitors[level]);
}
