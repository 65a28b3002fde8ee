#include "cli/indexing.h"

#include "base/units.h"
#include "cli/output.h"
#include "index/build.h"
#include "viewer/draft.h"

enum {
	SECTION_ROWS = 100
};

static const uint64_t PROGRESS_INTERVAL_NS = 200 * NS_PER_MS;

// NULL clears the line.
static void show_status(const char *text)
{
	static uint64_t due_ns;
	static bool is_shown;
	uint64_t now_ns = monotonic_ns();
	if (!due_ns)
		due_ns = now_ns + PROGRESS_INTERVAL_NS;
	if (!isatty(STDERR_FILENO) || (text ? now_ns < due_ns : !is_shown))
		return;
	fprintf(stderr, "\r\033[K%s%s", text ? "weft: " : "", text ? text : "");
	is_shown = text != NULL;
	due_ns = now_ns + (text ? PROGRESS_INTERVAL_NS : 0);
}

void indexing_show_progress(double done)
{
	AUTO_FREE char *text = must_format("indexing the trace: %.0f%%", 100 * done);
	show_status(done < 1 ? text : NULL);
}

// What the draft and the features need is gathered in one pass.
static void add_sections(struct draft *draft, const struct reading *reading, struct pass *pass)
{
	void *sections[MAX_FEATURES] = {0};
	FEATURES_WITH(i, commands, begin_section) {
		sections[i] = FEATURES[i]->commands->begin_section(pass);
	}
	if (pass->visitors.count)
		show_status("indexing the trace's tasks and waits");
	pass_run(pass);

	struct reading into = *reading;
	into.format = OUTPUT_JSON;
	into.limit = SECTION_ROWS;
	into.json = draft->head.json;
	FEATURES_WITH(i, commands, write_section) {
		if (sections[i])
			FEATURES[i]->commands->write_section(&into, sections[i]);
	}
	draft->head.json = into.json;
}

struct error *indexing_prepare_viewer(struct viewer *viewer, struct reading *reading, const struct path_wish *wish)
{
	TRY(viewer_init(viewer, reading->trace, &reading->filter, wish->call_id || wish->glob));
	TRY(index_build(&viewer->index, indexing_show_progress));
	if (viewer_is_ready(viewer))
		return NULL;
	struct pass pass = {.trace = reading->trace, .filter = &reading->filter};
	AUTO(draft_deinit) struct draft draft;
	draft_init(&draft, viewer, &pass);
	struct error *error = output_mark_paths(reading, wish, &draft.scene, &draft.head.json);
	if (error) {
		VEC_FREE(&pass.visitors);
		return error;
	}
	add_sections(&draft, reading, &pass);
	error = draft_finish(&draft);
	show_status(NULL);
	return error;
}
