#include "viewer/draft.h"

#include "base/units.h"
#include "model/hooks.h"
#include "viewer/functions.h"
#include "viewer/spans.h"
#include "viewer/tracks.h"

void draft_init(struct draft *draft, struct viewer *viewer, struct pass *pass)
{
	draft->viewer = viewer;
	scene_init(&draft->scene, pass);
	reply_init(&draft->head, viewer);
}

static void add_facts(struct draft *draft)
{
	struct reply *head = &draft->head;
	struct json *json = &head->json;
	const struct viewer *viewer = draft->viewer;
	const struct trace *trace = viewer->index.trace;
	const struct filter *filter = viewer->index.filter;
	reply_text(head, "command", trace->start.command);
	reply_text(head, "host", trace->start.host);
	reply_text(head, "snapshot", trace->snapshot_cause);
	json_string(json, "started", label_moment(trace->start.wall_ns).text);
	json_number(json, "from_ns", MAX(filter->from_ns, trace->from_ns));
	json_number(json, "to_ns", MIN(filter->to_ns, viewer->index.facts.summary.duration_ns));
	json_number(json, "first_ns", viewer->facts.first_ns);
	json_number(json, "last_ns", viewer->facts.last_ns);
	json_number(json, "events", viewer->index.facts.summary.events);
	json_number(json, "threads", trace->threads.count);
	json_string(json, "task_noun", task_terms()->noun);
	json_number(json, task_terms()->plural, draft->scene.lives.lives.count);
	json_decimal(json, "probe_cost_ns", (double)trace->start.probe_cost_ps / 500);
	json_bool(json, "raw", filter->raw);
	json_open(json, "notices", '[');
	VEC_EACH(notice, &trace->notices)
		reply_text(head, NULL, *notice);
	json_close(json, ']');
}

struct error *draft_finish(struct draft *draft)
{
	struct viewer *viewer = draft->viewer;
	struct viewer_facts *facts = &viewer->facts;
	facts->first_ns = viewer->index.facts.first_ns;
	facts->last_ns = MIN(viewer->index.filter->to_ns, viewer->index.facts.summary.duration_ns);
	AUTO_VEC address_vec work_ns = spans_store(viewer, &draft->scene);
	facts->first_ns = MIN(facts->first_ns, facts->last_ns);
	tracks_list(viewer, &draft->scene, &work_ns);
	TRY(viewer_check(viewer));

	viewer->featured = functions_write_all(&draft->head);
	add_facts(draft);
	reply_finish(&draft->head);
	facts->head = store_put(viewer->store, draft->head.text, draft->head.size);
	TRY(viewer_check(viewer));
	return viewer_seal(viewer);
}

void draft_deinit(struct draft *draft)
{
	scene_deinit(&draft->scene);
	reply_deinit(&draft->head);
}
