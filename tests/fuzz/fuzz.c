#include "fuzz.h"

#include <sys/mman.h>

#include "analysis/profile.h"
#include "base/demangle.h"
#include "features/go/collector.h"
#include "features/go/crossings.h"
#include "features/locks/contention.h"
#include "features/sched/sleeps.h"
#include "features/why/results.h"
#include "index/build.h"
#include "index/search.h"
#include "present/fields.h"
#include "present/folded.h"
#include "present/formats.h"
#include "present/jsonl.h"
#include "present/parquet.h"
#include "present/pprof.h"
#include "viewer/draft.h"
#include "viewer/functions.h"
#include "viewer/page.h"

void fuzz_fail(const char *file, int line, const char *condition)
{
	fprintf(stderr, "%s:%d: not true: %s\n", file, line, condition);
	abort();
}

int fuzz_file(const void *bytes, size_t size)
{
	int fd = memfd_create("input", MFD_CLOEXEC);
	REQUIRE(fd >= 0 && write(fd, bytes, size) == (ssize_t)size);
	return fd;
}

bool fuzz_refused(struct error *error)
{
	REQUIRE(!error || (*error->message && !strchr(error->message, '\n')));
	return error_discard(error);
}

static struct filter filter_for(uint8_t options)
{
	struct filter filter = {.from_ns = options & OPTION_FROM ? 300 : 0,
				.to_ns = options & OPTION_TO ? 2000 : UINT64_MAX,
				.raw = options & OPTION_RAW};
	if (options & OPTION_NEVER)
		patterns_add(&filter.never, "*1");
	if (options & OPTION_UNDER)
		patterns_add(&filter.under, "*2");
	if (options & OPTION_THREAD)
		patterns_add(&filter.threads, "*[02]");
	if (options & OPTION_GOROUTINE)
		patterns_add(&filter.tasks, "1");
	return filter;
}

static uint64_t read_profile(struct trace *trace, struct filter *filter, bool by_thread)
{
	AUTO(profile_deinit) struct profile profile;
	profile_init(&profile, trace, filter, by_thread);
	uint64_t calls = 0;
	VEC_EACH(row, &profile.rows) {
		calls += totals_calls(row);
		uint64_t median_ns = totals_calls(row) ? totals_percentile_ns(row, 50) : 0;
		REQUIRE(!totals_calls(row) || (row->min_ns <= median_ns && median_ns <= row->max_ns));
		free(demangle_shorten(trace_function_name(trace, row->function)));
	}
	return calls;
}

static uint64_t check_tree(const struct tree *tree)
{
	uint64_t calls = 0;
	for (size_t i = 0; i < tree->nodes.count; i++) {
		REQUIRE(tree->nodes.items[i].parent == NO_INDEX || tree->nodes.items[i].parent < i);
		calls += tree->nodes.items[i].calls;
	}
	return calls;
}

static FILE *nowhere(void)
{
	static FILE *out;
	REQUIRE(out || (out = fopen("/dev/null", "w")));
	return out;
}

static uint64_t read_tree(struct trace *trace, struct filter *filter, uint64_t *unplaced)
{
	FILE *out = nowhere();
	AUTO(tree_deinit) struct tree tree, callers;
	tree_init(&tree, trace, filter);
	uint64_t calls = check_tree(&tree);
	*unplaced = tree.summary.unplaced_calls;
	AUTO_FREE bool *roots = NEW_ARRAY(bool, trace->functions.count);
	roots[0] = true;
	tree_init_callers(&callers, &tree, roots, 8);
	check_tree(&callers);
	folded_write(out, trace, &tree, FOLDED_SELF_NS);
	folded_write_json(&(struct json){out}, trace, &callers, FOLDED_CALLS);
	return calls;
}

struct balance {
	struct call_visitor visitor;
	const struct trace *trace;
	uint64_t open;
};

static uint32_t count_entry(struct call_visitor *visitor, const struct call *call)
{
	struct balance *balance = (struct balance *)visitor;
	REQUIRE(call->function < balance->trace->functions.count && call->thread < balance->trace->threads.count);
	REQUIRE((call->tag == NO_INDEX) == (call->depth == 0));
	balance->open++;
	return 0;
}

static void count_exit(struct call_visitor *visitor, const struct call *call)
{
	struct balance *balance = (struct balance *)visitor;
	REQUIRE(balance->open && call->outcome < OUTCOME_COUNT && call->self_ns <= call->duration_ns);
	balance->open--;
	struct fields arguments = fields_of_call(balance->trace, PAYLOAD_OF_ENTRY, call);
	struct fields results = fields_of_call(balance->trace, PAYLOAD_OF_EXIT, call);
	free(fields_describe(&arguments));
	free(fields_describe(&results));
}

static void read_go(struct trace *trace, struct filter *filter, bool by_thread)
{
	AUTO(lives_deinit) struct lives lives;
	AUTO(collector_deinit) struct collector collector;
	AUTO(crossings_deinit) struct crossings crossings;
	struct pass pass = {.trace = trace, .filter = filter};
	pass_add(&pass, lives_init(&lives, trace, filter));
	pass_add(&pass, collector_init(&collector, trace));
	pass_add(&pass, crossings_init(&crossings, trace, filter, by_thread));
	pass_run(&pass);
	VEC_EACH(wait, &lives.waits)
		REQUIRE(block_reason_name(trace, wait->reason) &&
			(wait->waker == NO_INDEX || wait->waker < lives.lives.count));
}

static void read_waits(struct trace *trace, struct filter *filter)
{
	AUTO(locks_deinit) struct locks locks;
	AUTO(sleeps_deinit) struct sleeps sleeps;
	struct pass pass = {.trace = trace, .filter = filter};
	pass_add(&pass, locks_init(&locks, trace, filter));
	pass_add(&pass, sleeps_init(&sleeps, trace));
	pass_run(&pass);
	VEC_EACH(tally, &locks.tallies)
		REQUIRE(tally->lock < trace_locks(trace)->count && tally->stack <= trace->frames.count);
	VEC_EACH(row, &sleeps.rows)
		REQUIRE(row->key.cause < WAIT_CAUSE_COUNT && row->key.stack <= sleeps.frames.count);
}

static void ask_why(struct trace *trace, struct filter *filter, bool is_about_tail)
{
	AUTO(patterns_deinit) pattern_vec functions = {0};
	patterns_add(&functions, "*");
	struct question question = {.functions = trace->size % 3 ? &functions : NULL, .most = 8};
	question.is_about_tail = is_about_tail && question.functions;
	AUTO(inquiry_deinit) struct inquiry inquiry;
	if (fuzz_refused(inquiry_init(&inquiry, trace, filter, &question)) || !inquiry.calls.count)
		return;
	VEC_EACH(explained, &inquiry.calls) {
		uint64_t at_ns = explained->call.start_ns;
		for (size_t i = explained->path.first; i < explained->path.end; i++) {
			REQUIRE(inquiry.paths.pieces.items[i].start_ns == at_ns);
			at_ns = inquiry.paths.pieces.items[i].end_ns;
		}
		REQUIRE(at_ns - explained->call.start_ns == explained->call.duration_ns);
	}
	struct json json = json_inline(nowhere());
	results_calls_json(&json, &inquiry, true);
	(question.is_about_tail ? results_print_tail : results_print_calls)(nowhere(), &inquiry);
}

static void make_page(struct trace *trace, struct filter *filter)
{
	// It has no cache, which would fill up.
	setenv("WEFT_CACHE_SIZE", "0", true);
	AUTO(viewer_deinit) struct viewer viewer;
	REQUIRE(!viewer_init(&viewer, trace, filter, false) && !index_build(&viewer.index, NULL));
	struct pass pass = {.trace = trace, .filter = filter};
	AUTO(draft_deinit) struct draft draft;
	draft_init(&draft, &viewer, &pass);
	pass_run(&pass);
	REQUIRE(!draft_finish(&draft));
	AUTO(reply_deinit) struct reply rest;
	reply_init(&rest, &viewer);
	page_add_detail(&rest);
	functions_write_range(&rest, 500, 1500);
	page_write(nowhere(), &rest);
	AUTO(call_list_deinit) struct call_list found = {0};
	search_next(&viewer.index, ANY_CALL, &(struct kept_call){.start_ns = 500}, false, &found);
	search_slowest(&viewer.index, &(struct ranking){.count = 3, .by_elapsed = true}, &found);
}

// Each takes several walks, so an input gets one of them.
static void export_one(struct trace *trace, struct filter *filter)
{
	unsigned choice = trace->size % 16;
	struct pass pass = {.trace = trace, .filter = filter};
	if (choice < 2) {
		const struct timeline_format *format = choice ? &chrome_format : &perfetto_format;
		AUTO(scene_deinit) struct scene scene;
		scene_init(&scene, &pass);
		pass_run(&pass);
		scene_fit(&scene, format->prices, 8192);
		format->write(nowhere(), &scene);
	} else if (choice < 4) {
		(choice == 2 ? pprof_write : jsonl_write)(nowhere(), trace, filter);
	} else if (choice == 4) {
		make_page(trace, filter);
	} else if (choice == 5) {
		parquet_write(nowhere(), trace, filter);
	}
}

struct walk_summary fuzz_read_trace(struct trace *trace, uint8_t options)
{
	AUTO(filter_deinit) struct filter filter = filter_for(options);
	uint64_t calls = read_profile(trace, &filter, options & OPTION_BY_THREAD);
	// Only a report has the calls that are known as totals.
	uint64_t unplaced = 0, placed = read_tree(trace, &filter, &unplaced);
	REQUIRE(unplaced || placed == calls);
	read_go(trace, &filter, options & OPTION_BY_THREAD);
	read_waits(trace, &filter);
	ask_why(trace, &filter, options & OPTION_BY_THREAD);
	export_one(trace, &filter);
	struct balance balance = {
		{.enter = count_entry, .leave = count_exit, .in_time_order = true, .wants_payloads = true}, trace};
	struct walk_summary summary = calls_walk(trace, &filter, &balance.visitor);
	REQUIRE(!balance.open && !(summary.complete && trace->damage));
	return summary;
}
