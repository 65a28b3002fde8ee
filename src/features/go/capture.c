#include "features/go/capture.h"

#include "code/go/functions.h"
#include "features/go/describing.h"
#include "features/go/lock_events.h"
#include "features/go/plan.h"
#include "features/go/point_ids.h"

enum {
	// Between the frames of two stacks.
	GAP = 16,
	MAX_CALLBACKS = 1 << 20,
};

// Go code that C has called.
struct go_callback {
	uint64_t id, outer_id;
	uint64_t depth;  // on the goroutine's own stack, where it began
	uint32_t offset; // the room that the C frames before it take
	uint32_t outer_shift;
};

struct go_thread {
	uint64_t id;     // of the goroutine that it runs, or 0
	uint32_t *shift; // its transcript's
	bool on_system_stack;
	uint32_t left_at; // the goroutine's shifted stack pointer meanwhile
	VEC(struct go_callback) callbacks;
};

// The one that a point belongs to.
struct runtime {
	const struct go_module *go; // or NULL
	uint64_t first_id;
};

// A plugin has no tag, and works on the first runtime unless an executable is a later one.
static struct runtime runtime_of(const struct code_views *code, uint32_t tag)
{
	const struct code_view *found = NULL;
	VEC_EACH(view, &code->views) {
		if (!view->runtime)
			continue;
		if (view->runtime == 1 && !found)
			found = view;
		if (go_plan(view->table->plan)->header.tag == tag) {
			found = view;
			break;
		}
	}
	if (!found)
		return (struct runtime){0};
	return (struct runtime){.go = go_module(found->table->binary),
				.first_id = (found->runtime - 1) * TASK_IDS_PER_RUNTIME};
}

// A system stack's 0 stays as it is.
static uint64_t trace_id(struct runtime runtime, uint64_t id)
{
	return id ? runtime.first_id + id : 0;
}

static void become(struct point_event *event, uint32_t kind, uint64_t value)
{
	event->kind = kind;
	event->value = value;
}

static void leave(struct go_thread *thread, struct raw_point point, uint32_t detail, struct point_event *event)
{
	event->sp = thread->on_system_stack ? thread->left_at : point.sp + *thread->shift;
	event->detail = detail;
	event->kind = thread->id || detail ? EVENT_TASK_LEAVE : EVENT_PROBE;
	thread->id = *thread->shift = 0;
	thread->on_system_stack = false;
}

// A recovered panic may have left callbacks behind.
static void enter_goroutine(struct go_thread *thread, uint64_t id, struct raw_point point, struct point_event *event)
{
	uint64_t top = point.values[SWITCHED_STACK_TOP], sp = point.values[SWITCHED_SP];
	while (thread->callbacks.count &&
	       (VEC_LAST(&thread->callbacks).id != id || VEC_LAST(&thread->callbacks).depth > top - sp))
		thread->callbacks.count--;
	// A thread that is about to end resumes its system stack, whose id is 0.
	if (!id) {
		leave(thread, point, 0, event);
		return;
	}
	if (point.id == POINT_GO_RUN || id != thread->id)
		become(event, EVENT_TASK_RUN, id);
	thread->id = id;
	thread->on_system_stack = false;
	*thread->shift = (thread->callbacks.count ? VEC_LAST(&thread->callbacks).offset : 0) - (uint32_t)top;
	event->sp = (uint32_t)sp + *thread->shift;
}

// The next frames continue just below the last.
static void continue_elsewhere(struct go_thread *thread, struct raw_point point, struct point_event *event)
{
	event->sp = thread->left_at = point.sp + *thread->shift;
	*thread->shift = event->sp - GAP - (uint32_t)point.values[SWITCHED_SP];
	thread->on_system_stack = point.id != POINT_GO_CALLBACK;
}

static void begin_callback(struct go_thread *thread, uint64_t id, struct raw_point point, struct point_event *event)
{
	uint64_t top = point.values[SWITCHED_STACK_TOP];
	struct go_callback callback = {
		.id = id,
		.outer_id = thread->id,
		.depth = top - point.values[SWITCHED_SP],
		.outer_shift = *thread->shift,
	};
	continue_elsewhere(thread, point, event);
	callback.offset = *thread->shift + (uint32_t)top;
	if (thread->callbacks.count < MAX_CALLBACKS)
		VEC_PUSH(&thread->callbacks, callback);
	if (id != thread->id)
		become(event, EVENT_TASK_BORROW, id);
	thread->id = id;
}

static void end_callback(struct go_thread *thread, struct raw_point point, struct point_event *event)
{
	event->kind = EVENT_TASK_FOREIGN;
	// It began before the recording.
	if (!thread->callbacks.count) {
		continue_elsewhere(thread, point, event);
		return;
	}
	struct go_callback callback = VEC_POP(&thread->callbacks);
	// Another runtime's goroutine may have called the C code that called back.
	if (callback.outer_id != callback.id)
		become(event, callback.outer_id ? EVENT_TASK_RUN : EVENT_TASK_RELEASE, callback.outer_id);
	thread->id = callback.outer_id;
	*thread->shift = callback.outer_shift;
	thread->on_system_stack = thread->id != 0;
	event->sp = thread->left_at = (uint32_t)point.values[SWITCHED_SP] + *thread->shift;
}

static void change_state(struct point_event *event, uint64_t id, enum task_state from, enum task_state to,
			 uint32_t reason)
{
	// EVENT_TASK_CREATE says more than a change from the dead does.
	if (from == to || from == TASK_DEAD || !id)
		return;
	become(event, EVENT_TASK_STATE, id);
	event->detail = TASK_STATE_CHANGE(from, to, reason);
}

static void translate_status(struct sink *sink, struct runtime runtime, const uint64_t *values,
			     struct point_event *event)
{
	enum task_state from = go_state_of(values[1]), to = go_state_of(values[2]);
	bool waits = from == TASK_WAITING || to == TASK_WAITING;
	uint32_t reason = waits ? go_wait_reason(sink, runtime.go, values[3]) : 0;
	change_state(event, trace_id(runtime, values[0]), from, to, reason);
}

static void translate_description(struct sink *sink, const struct code_views *code, struct raw_point point,
				  size_t numbers, struct point_event *event)
{
	become(event, point.id == POINT_GO_CREATE ? EVENT_TASK_CREATE : EVENT_TASK_LABELS, point.values[0]);
	if (point.id == POINT_GO_CREATE) {
		bytes_uleb(event->more, go_start_number(sink, code, point.values[1]));
		// That is a return address.
		bytes_uleb(event->more, code_views_number(code, &sink->dictionary, point.values[2] - 1));
	}
	go_append_labels(event->more, (const char *)(point.values + numbers),
			 (point.count - numbers) * sizeof(uint64_t));
}

static void translate_signal(struct sink *sink, const struct code_views *code, struct raw_point point,
			     struct point_event *event)
{
	uint64_t pc = point.values[0];
	struct code_place at = code_views_locate(code, pc);
	const struct binary *binary = at.function == NO_INDEX ? NULL : at.view->table->binary;
	const struct function *function = binary ? &binary->functions.items[at.function] : NULL;
	become(event, EVENT_GO_SIGNAL, 0);
	bytes_uleb(event->more, code_views_number(code, &sink->dictionary, pc));
	// Other code may use the frame pointer for anything. Without a frame of its own, a function's caller is at the
	// sp.
	if (function && function->language_record)
		for (size_t i = go_frame_size(binary, function, pc - at.view->bias) ? 2 : 1; i < point.count; i++)
			bytes_uleb(event->more, code_views_number(code, &sink->dictionary, point.values[i] - 1));
}

static void collector_step(struct point_event *event, uint32_t step, uint64_t value)
{
	become(event, EVENT_GC, value);
	event->detail = step;
}

static size_t fewest_values(uint32_t point)
{
	switch (point) {
	case POINT_GO_STATUS:
		return 4;
	case POINT_GO_RUN:
	case POINT_GO_BACK:
	case POINT_GO_CALLBACK:
	case POINT_GO_CREATE:
		return 3;
	case POINT_GO_SIGNAL:
		return 2;
	case POINT_GO_CALLBACK_END:
	case POINT_GO_CALL_C:
	case POINT_GO_SYSTEM:
	case POINT_GO_LABELS:
		return 1;
	default:
		return 0;
	}
}

static bool translate(const struct transcriber *at, struct raw_point point, struct point_event *event)
{
	if (go_point_is_of_lock(point.id))
		return go_translate_lock(at, point, event);
	struct sink *sink = at->sink;
	const struct code_views *code = at->code;
	struct go_thread *thread = FEATURE_STATE(at->thread, FEATURE_GO, go_thread);
	thread->shift = &at->thread->sp_shift;
	struct runtime runtime = runtime_of(code, point.argument);
	if (point.id >= POINT_GC) {
		collector_step(event, point.id - POINT_GC, point.count ? trace_id(runtime, point.values[0]) : 0);
		return event->detail < GC_PREEMPTED;
	}
	if (point.count < fewest_values(point.id))
		return false;
	switch (point.id) {
	case POINT_GO_RUN:
	case POINT_GO_BACK:
		enter_goroutine(thread, trace_id(runtime, point.values[SWITCHED_ID]), point, event);
		break;
	case POINT_GO_CALLBACK:
		begin_callback(thread, trace_id(runtime, point.values[SWITCHED_ID]), point, event);
		break;
	case POINT_GO_CALLBACK_END:
		end_callback(thread, point, event);
		break;
	case POINT_GO_CALL_C:
	case POINT_GO_SYSTEM:
		event->kind = point.id == POINT_GO_CALL_C ? EVENT_TASK_FOREIGN : EVENT_PROBE;
		continue_elsewhere(thread, point, event);
		break;
	case POINT_GO_LEAVE:
	case POINT_GO_STOPPED:
		leave(thread, point, point.id == POINT_GO_STOPPED ? TASK_LEAVE_STOPPED : 0, event);
		break;
	case POINT_GO_STATUS:
		translate_status(sink, runtime, point.values, event);
		break;
	case POINT_GO_SYSCALL:
		change_state(event, thread->id, TASK_RUNNING, TASK_IN_SYSCALL, 0);
		break;
	case POINT_GO_SYSCALL_END:
		change_state(event, thread->id, TASK_IN_SYSCALL, TASK_RUNNING, 0);
		break;
	case POINT_GO_CREATE:
	case POINT_GO_LABELS:
		translate_description(sink, code, point, fewest_values(point.id), event);
		if (point.id == POINT_GO_CREATE)
			event->value = trace_id(runtime, event->value);
		break;
	case POINT_GO_TOO_MANY:
		sink_notice(sink, "too many goroutines were chosen at once, and some that were started through a "
				  "variable are not recorded");
		break;
	case POINT_GO_SIGNAL:
		translate_signal(sink, code, point, event);
		break;
	case POINT_GO_PREEMPTED:
		collector_step(event, GC_PREEMPTED, 0);
		break;
	default:
		break;
	}
	return true;
}

static bool moves_stack(uint32_t point)
{
	return !go_point_is_of_lock(point);
}

static void deinit_thread(void *state)
{
	VEC_FREE(&((struct go_thread *)state)->callbacks);
}

const struct capture_hooks go_capture_hooks = {
	.translate = translate,
	.moves_stack = moves_stack,
	.deinit_sink = go_deinit_sink,
	.deinit_thread = deinit_thread,
};
