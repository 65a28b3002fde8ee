#include "present/page.h"

#include "base/demangle.h"
#include "base/units.h"
#include "model/hooks.h"
#include "present/gzip.h"
#include "present/page_functions.h"
#include "present/page_timeline.h"

extern const char page_image[], style_image[], script_image[];
extern const uint64_t page_image_size, style_image_size, script_image_size;

static void add_names(struct page *page)
{
	json_open(&page->json, "names", '[');
	VEC_EACH(name, &page->names) {
		const char *whole = scene_name(&page->scene, *name);
		AUTO_FREE char *shortened = *name < page->scene.trace->functions.count ? demangle_shorten(whole) : NULL;
		page_text(page, NULL, shortened ? shortened : whole);
	}
	json_close(&page->json, ']');
}

static void add_facts(struct page *page)
{
	struct json *json = &page->json;
	const struct trace *trace = page->scene.trace;
	const struct filter *filter = page->scene.filter;
	page_text(page, "command", trace->start.command);
	page_text(page, "host", trace->start.host);
	page_text(page, "snapshot", trace->snapshot_cause);
	json_string(json, "started", label_moment(trace->start.wall_ns).text);
	json_number(json, "from_ns", MAX(filter->from_ns, trace->from_ns));
	json_number(json, "to_ns", MIN(filter->to_ns, page->scene.summary.duration_ns));
	json_number(json, "threads", trace->threads.count);
	json_number(json, task_terms()->plural, page->scene.lives.lives.count);
	json_decimal(json, "probe_cost_ns", (double)trace->start.probe_cost_ps / 500);
	json_bool(json, "raw", filter->raw);
	json_open(json, "notices", '[');
	VEC_EACH(notice, &trace->notices)
		page_text(page, NULL, *notice);
	json_close(json, ']');
}

void page_init(struct page *page, struct pass *pass)
{
	*page = (struct page){.slowest_end_ns = NEW_ARRAY(uint64_t, pass->trace->functions.count)};
	FILE *data = open_memstream(&page->data, &page->data_size);
	if (!data)
		out_of_memory();
	page->json = json_inline(data);
	json_open(&page->json, NULL, '{');
	pass_add(pass, profile_begin(&page->profile, pass->trace, pass->filter, false));
	pass_add(pass, tree_begin(&page->tree, pass->trace));
	scene_init(&page->scene, pass);
}

void page_fill(struct page *page)
{
	page_add_functions(page);
	page_add_flame(page);
	page_add_timeline(page);
	add_names(page);
	add_facts(page);
}

static void write_base64(FILE *out, const byte_vec *bytes)
{
	static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
	for (size_t at = 0; at < bytes->count; at += 3) {
		uint32_t group = 0;
		for (size_t i = at; i < at + 3; i++)
			group = group << 8 | (i < bytes->count ? bytes->items[i] : 0);
		for (size_t i = 0; i < 4; i++)
			putc_unlocked(at + i <= bytes->count ? digits[group >> (18 - 6 * i) & 63] : '=', out);
	}
}

// Writes the template up to the placeholder, and returns what follows that.
static const char *write_until(FILE *out, const char *rest, const char *placeholder)
{
	const char *end = page_image + page_image_size;
	const char *at = memmem(rest, (size_t)(end - rest), placeholder, strlen(placeholder));
	fwrite(rest, 1, (size_t)(at - rest), out);
	return at + strlen(placeholder);
}

// No text of the trace's is in the page as such, so none can become markup.
void page_write(struct page *page, FILE *out)
{
	AUTO_VEC byte_vec packed = {0};
	json_close(&page->json, '}');
	fflush(page->json.out);
	gzip_append(&packed, page->data, page->data_size);
	const char *rest = write_until(out, page_image, "@STYLE@");
	fwrite(style_image, 1, style_image_size, out);
	rest = write_until(out, rest, "@DATA@");
	write_base64(out, &packed);
	rest = write_until(out, rest, "@SCRIPT@");
	fwrite(script_image, 1, script_image_size, out);
	fwrite(rest, 1, (size_t)(page_image + page_image_size - rest), out);
}

void page_deinit(struct page *page)
{
	fclose(page->json.out);
	free(page->data);
	profile_deinit(&page->profile);
	tree_deinit(&page->tree);
	scene_deinit(&page->scene);
	VEC_FREE(&page->names);
	map_deinit(&page->place_by_name);
	free(page->slowest_end_ns);
}
