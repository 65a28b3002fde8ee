#include "features/go/lock_events.h"

#include "capture/stacks.h"
#include "code/go/module.h"
#include "features/go/point_ids.h"
#include "features/locks/calls.h"
#include "features/locks/futexes.h"

static enum lock_kind kind_of_semaphore(struct callers callers)
{
	enum {
		TELLING_FRAMES = 3
	};
	callers.count = MIN(callers.count, TELLING_FRAMES);
	if (CALLERS_MENTION(callers, "(*Mutex).lockSlow", "(*Mutex).unlockSlow"))
		return LOCK_TASK_MUTEX;
	if (CALLERS_MENTION(callers, "RWMutex", "SemacquireMutex"))
		return LOCK_TASK_RWLOCK;
	return CALLERS_MENTION(callers, "WaitGroup", "sync.runtime_Semacquire") ? LOCK_JOIN : LOCK_TASK_SEMAPHORE;
}

static void translate_park(const struct transcriber *at, uint64_t address, struct callers callers,
			   struct point_event *event)
{
	const char *caller = code_views_caller_name(at->code, callers.pcs[1]);
	bool on_channel = !strcmp(caller, "runtime.chansend") || !strcmp(caller, "runtime.chanrecv");
	bool selects = !strcmp(caller, "runtime.selectgo");
	uint32_t stack = stacks_number(at->sink, at->code, callers.pcs, callers.count);
	if (!on_channel && !selects) {
		lock_step_of_none(event, LOCK_TASK_PARKS, stack);
		return;
	}
	const struct code_view *view = code_views_find(at->code, callers.pcs[0]);
	const struct go_module *go = view ? go_module(view->table->binary) : NULL;
	// A select waits on many channels, so it is known by its place.
	if (selects)
		address = callers.pcs[MIN(2, callers.count - 1)];
	else if (address && go)
		address -= go->channel_lock;
	lock_step(event, LOCK_TASK_PARKS, locks_obtain(at, address, selects ? LOCK_SELECT : LOCK_CHANNEL, stack),
		  stack);
}

static void translate_with_stack(const struct transcriber *at, struct raw_point point, struct point_event *event)
{
	size_t numbers = point.id == POINT_GO_ACQUIRE ? 2 : 1;
	if (point.count < numbers + 2)
		return;
	uint64_t address = point.values[0];
	struct callers callers = {.code = at->code, .pcs = point.values + numbers, .count = point.count - numbers};
	if (point.id == POINT_GO_PARK) {
		translate_park(at, address, callers, event);
		return;
	}
	uint32_t stack = stacks_number(at->sink, at->code, callers.pcs, callers.count);
	// An unlock that was inlined does not say what it unlocks.
	uint32_t lock = point.id == POINT_GO_RELEASE ? locks_find(at, address) : NO_INDEX;
	if (lock == NO_INDEX) {
		enum lock_kind kind = point.id == POINT_GO_HAND_OVER ? LOCK_CHANNEL : kind_of_semaphore(callers);
		lock = locks_obtain(at, address, kind, stack);
	}
	uint32_t step = LOCK_WAKES;
	if (point.id == POINT_GO_ACQUIRE)
		step = LOCK_TASK_WAITS | ((uint8_t)point.values[1] ? LOCK_STEP_AGAIN : 0);
	lock_step(event, step, lock, stack);
}

bool go_translate_lock(const struct transcriber *at, struct raw_point point, struct point_event *event)
{
	if (point.id == POINT_GO_WAIT_END || point.id == POINT_GO_PARK_END) {
		event->kind = EVENT_LOCK;
		event->detail = point.id == POINT_GO_WAIT_END ? LOCK_TASK_WAITED : LOCK_TASK_UNPARKED;
		return true;
	}
	translate_with_stack(at, point, event);
	return point.count > 0;
}
