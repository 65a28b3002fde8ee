#include "features/watch/incidents_command.h"

#include "base/demangle.h"
#include "base/units.h"
#include "cli/reading.h"
#include "features/watch/folder.h"
#include "present/escape.h"

enum {
	INCIDENTS_OF_CAUSE = 5,
	SECONDS_LENGTH = sizeof("2000-01-01T00:00:00") - 1,
};

// The incidents of one cause, which lie together in the list.
struct group {
	const struct listed_incident *first;
	size_t count;
	uint64_t total_ns;
	bool is_fatal; // it has a crash or a stall that did not end
};

typedef VEC(struct group) group_vec;

static uint64_t known_duration_ns(const struct listed_incident *incident)
{
	return incident->duration_ns == UINT64_MAX ? 0 : incident->duration_ns;
}

static int compare_incidents(const void *left, const void *right)
{
	const struct listed_incident *a = left, *b = right;
	int order = strcmp(a->cause, b->cause);
	order = order ? order : COMPARE(known_duration_ns(b), known_duration_ns(a));
	return order ? order : strcmp(b->time, a->time);
}

static int compare_groups(const void *left, const void *right)
{
	const struct group *a = left, *b = right;
	if (a->is_fatal != b->is_fatal)
		return COMPARE(b->is_fatal, a->is_fatal);
	return a->total_ns != b->total_ns ? COMPARE(b->total_ns, a->total_ns)
					  : strcmp(a->first->cause, b->first->cause);
}

static group_vec group_by_cause(listing *incidents)
{
	group_vec groups = {0};
	VEC_SORT(incidents, compare_incidents);
	VEC_EACH(incident, incidents) {
		if (!groups.count || strcmp(VEC_LAST(&groups).first->cause, incident->cause) != 0)
			VEC_PUSH(&groups, (struct group){.first = incident});
		VEC_LAST(&groups).count++;
		VEC_LAST(&groups).total_ns += known_duration_ns(incident);
		VEC_LAST(&groups).is_fatal |= listed_incident_is_fatal(incident);
	}
	VEC_SORT(&groups, compare_groups);
	return groups;
}

static void print_incident(const char *folder, const struct listed_incident *incident)
{
	AUTO_FREE char *path = folder_path_of(folder, incident->name, INCIDENT_TEXT);
	AUTO_FREE char *function = demangle_shorten(incident->function ? incident->function : "");
	struct label duration =
		incident->duration_ns == UINT64_MAX ? (struct label){0} : label_duration(incident->duration_ns);
	AUTO_FREE char *line = must_format("  %8s  %-8s  %.*sZ  %s%s%s", duration.text, incident->reason,
					   SECONDS_LENGTH, incident->time, function, *function ? "  " : "", path);
	escape_print(stdout, line);
	putchar('\n');
}

static void print_groups(const char *folder, const group_vec *groups, uint64_t limit)
{
	VEC_EACH(group, groups) {
		printf("%s%s: ", group == groups->items ? "" : "\n", label_things(group->count, "incident").text);
		escape_print(stdout, group->first->cause);
		putchar('\n');
		for (size_t i = 0; i < MIN(group->count, limit); i++)
			print_incident(folder, &group->first[i]);
		if (group->count > limit)
			printf("  and %s more; --limit shows those\n", label_count(group->count - limit).text);
	}
	if (!groups->count)
		puts("No incidents.");
}

static void write_table(const char *folder, const group_vec *groups, uint64_t limit, enum output_format format)
{
	static const struct column_spec columns[] = {
		{"trace", NULL, CELL_TEXT},           {"time", NULL, CELL_TEXT},
		{"reason", NULL, CELL_TEXT},          {"name", NULL, CELL_TEXT},
		{"duration_ns", NULL, CELL_DURATION}, {"cause", NULL, CELL_TEXT},
	};
	struct json json = {.out = stdout};
	struct table table;
	if (format == OUTPUT_JSON)
		json_open(&json, NULL, '{');
	table_begin(&table, format, &json, "incidents", columns, ARRAY_SIZE(columns));
	VEC_EACH(group, groups) {
		for (const struct listed_incident *incident = group->first;
		     incident < group->first + MIN(group->count, limit); incident++) {
			AUTO_FREE char *path = folder_path_of(folder, incident->name, INCIDENT_TRACE);
			table_text(&table, path);
			table_text(&table, incident->time);
			table_text(&table, incident->reason);
			table_text(&table, incident->function);
			table_number(&table, incident->duration_ns);
			table_text(&table, incident->cause);
		}
	}
	table_end(&table);
	if (format == OUTPUT_JSON)
		json_close(&json, '}');
}

static int run(const struct command *command, int argc, char **argv)
{
	bool json = false, csv = false;
	uint64_t limit = UINT64_MAX;
	const struct option_spec options[] = {
		{0, "limit", "N", "At most this many of each cause, the longest first", option_count, &limit},
		{0, "json", NULL, "Print JSON", option_flag, &json},
		{0, "csv", NULL, "Print CSV", option_flag, &csv},
		{0},
	};
	int first = command_parse(command, argc, argv, (const struct option_spec *[]){options, NULL}, false);
	if (argc - first > 1)
		command_misuse(command, "incidents takes one folder");
	enum output_format format = choose_format(command, json, csv);
	const char *folder = first < argc ? argv[first] : DEFAULT_FOLDER;

	AUTO(listing_deinit) listing incidents = {0};
	AUTO(strings_deinit) string_vec unreadable = {0};
	struct error *error = folder_list(folder, &incidents, &unreadable);
	if (error)
		return conclude(error_advise(error, "name the one that 'weft watch' was given as --dir"), EXIT_FAILURE);
	VEC_EACH(path, &unreadable)
		say("%s is missing or is not the JSON that weft wrote, so that incident is left out; 'weft why' can "
		    "still read its trace",
		    *path);
	AUTO_VEC group_vec groups = group_by_cause(&incidents);
	if (format == OUTPUT_TEXT)
		print_groups(folder, &groups, limit == UINT64_MAX ? INCIDENTS_OF_CAUSE : limit);
	else
		write_table(folder, &groups, limit, format);
	return conclude(NULL, EXIT_FAILURE);
}

const struct command incidents_command = {
	.name = "incidents",
	.summary = "List what 'weft watch' has found, grouped by cause",
	.usage = "weft incidents [OPTION...] [DIR]",
	.example = "weft incidents /var/lib/weft/redis",
	.run = run,
};
