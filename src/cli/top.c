// The top command. The recorder's threads gather the figures, and one of its own shows them.
#include <sys/eventfd.h>

#include "base/parallel.h"
#include "base/units.h"
#include "cli/fetching.h"
#include "cli/recording.h"
#include "cli/top_view.h"

static const uint64_t KEY_PAUSE_NS = 30 * NS_PER_MS;

struct top {
	struct watcher watcher;
	struct rates rates;
	uint64_t interval_ns, taken_ns, time_ns, lost_events;
	struct top_view view;
	pthread_t thread;
	bool has_thread;

	pthread_mutex_t lock;
	struct top_frame next;
	bool fresh, over;
};

static void add_call(struct call_visitor *visitor, const struct call *call)
{
	totals_add_call(&((struct top *)visitor)->rates.functions.items[call->function].lately, call);
}

static void add_count(struct call_visitor *visitor, uint32_t thread, const struct event *event)
{
	(void)thread;
	((struct top *)visitor)->rates.functions.items[event->detail].lately.counted += event->value;
}

static void introduce(struct watcher *watcher, const char *symbol, const char *module)
{
	rates_introduce(&((struct top *)watcher)->rates, symbol, module);
}

static void demote(struct watcher *watcher, uint32_t function, enum demotion to)
{
	rates_demote(&((struct top *)watcher)->rates, function, to);
}

static void add_sample(struct watcher *watcher, uint32_t function, uint64_t ns, unsigned flags)
{
	rates_add_sample(&((struct top *)watcher)->rates, function, ns, flags);
}

static void publish(struct top *top)
{
	LOCK_SCOPE(&top->lock);
	struct cpu_summary cpu = rates_take(&top->rates, &top->next.rows);
	top->next = (struct top_frame){
		.rows = top->next.rows,
		.time_ns = top->time_ns,
		.span_ns = top->time_ns - top->taken_ns,
		.lost_events = top->lost_events,
		.is_sampled = top->rates.period_ns > 0,
		.weft_cpu_ns = cpu.weft.ns,
	};
	top->taken_ns = top->time_ns;
	top->fresh = true;
}

// A screen may skip a table. In a pipe the next one covers the longer time, so that they add up.
static bool is_behind(struct top *top)
{
	LOCK_SCOPE(&top->lock);
	return top->fresh && !top->view.screen;
}

static void catch_up(struct watcher *watcher, uint64_t time_ns, uint64_t lost_events)
{
	struct top *top = (struct top *)watcher;
	top->time_ns = time_ns;
	top->lost_events = lost_events;
	if (time_ns - top->taken_ns >= top->interval_ns && !is_behind(top))
		publish(top);
}

// Returns whether there was a new one.
static bool swap_frame(struct top *top, struct top_frame *frame, bool *over)
{
	LOCK_SCOPE(&top->lock);
	*over = top->over;
	if (!top->fresh || top->view.paused)
		return false;
	struct top_frame old = *frame;
	*frame = top->next;
	top->next = old;
	top->fresh = false;
	return true;
}

static void *show(void *argument)
{
	struct top *top = argument;
	struct top_frame frame = {0};
	if (top->view.screen)
		top_view_draw(&top->view, &frame);
	for (bool over = false; !over; usleep(over ? 0 : KEY_PAUSE_NS / NS_PER_US)) {
		if (swap_frame(top, &frame, &over))
			top_view_draw(&top->view, &frame);
		if (!top_view_take_keys(&top->view, &frame) || ferror(stdout))
			eventfd_write(top->watcher.stop_fd, 1);
	}
	VEC_FREE(&frame.rows);
	return NULL;
}

// Only now, so that a command starts with the terminal as it was, and an error can be read.
static void begin_showing(const struct record_options *options, struct attachment attachment)
{
	(void)attachment;
	struct top *top = (struct top *)options->watcher;
	top_view_open(&top->view);
	top->has_thread = !error_discard(thread_start(&top->thread, show, top));
	if (!top->has_thread)
		eventfd_write(top->watcher.stop_fd, 1);
}

static void end_showing(struct top *top, const struct record_result *result)
{
	top->time_ns = result->captured.end.duration_ns;
	top->lost_events = result->captured.end.lost_events;
	pthread_mutex_lock(&top->lock);
	top->over = true;
	pthread_mutex_unlock(&top->lock);
	if (top->has_thread)
		pthread_join(top->thread, NULL);
	// What came after the last table is not lost to a script.
	if (top->has_thread && !top->view.screen) {
		publish(top);
		top_view_draw(&top->view, &top->next);
	}
	top_view_close(&top->view);
	VEC_FREE(&top->next.rows);
	rates_deinit(&top->rates);
}

static int run(const struct command *command, int argc, char **argv)
{
	AUTO_CLOSE int stop_fd = eventfd(0, EFD_CLOEXEC);
	struct top top = {.watcher =
				  {
					  .visitor = {.leave = add_call, .totals = add_count},
					  .introduce = introduce,
					  .demote = demote,
					  .sample = add_sample,
					  .catch_up = catch_up,
					  .stop_fd = stop_fd,
				  },
			  .interval_ns = NS_PER_S,
			  .view = {.order = TOP_BY_WHAT_SUITS, .limit = UINT64_MAX},
			  .lock = PTHREAD_MUTEX_INITIALIZER};
	struct record_options options = {
		.output = "/dev/null", .kernel = -1, .watcher = &top.watcher, .on_started = begin_showing};
	bool json = false;
	const struct option_spec own[] = {
		OPTION_CHOICE('s', "sort", "KEY", "Order by", &top.view.order, TOP_ORDERS),
		{0, "interval", "TIME", "The time that each table covers; 1s by default", option_limit,
		 &top.interval_ns},
		{0, "limit", "N", "At most this many rows", option_count, &top.view.limit},
		{0, "json", NULL, "Print one JSON object after another", option_flag, &json},
		{0},
	};
	selection_init(&options.selection);
	recording_parse(&options, command, argc, argv, own);
	recording_settle(&options, command);
	AUTO_FREE char *title = options.command ? must_strdup(basename(options.command[0]))
						: recording_describe_pids(&options, options.pids.count);
	top.view.title = title;
	top.view.format = json ? OUTPUT_JSON : OUTPUT_TEXT;
	fetching_prepare_recording(&options);
	struct record_result result;
	struct error *error = record_run(&options, &result);
	end_showing(&top, &result);
	recording_deinit(&options);
	recording_say_notices(&result);
	return conclude(error, EXIT_FAILURE);
}

const struct command top_command = {"top", "Show a live table of what a program's functions are doing",
				    "weft top [OPTION...] -p PID\n       weft top [OPTION...] -- COMMAND [ARG...]",
				    "weft top --budget 5% -p 4242", run};
