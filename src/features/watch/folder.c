#include "features/watch/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <sqlite3.h>
#include <stdio.h>
#include <sys/stat.h>
#include <time.h>

#include "base/units.h"

static const char *const SUFFIXES[INCIDENT_FILE_COUNT] = {
	[INCIDENT_TEXT] = ".txt", [INCIDENT_JSON] = ".json", [INCIDENT_TRACE] = ".trace"};
// Nothing else in the folder is ever removed.
#define NAME_PATTERN "[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9]T[0-9][0-9]-[0-9][0-9]-[0-9][0-9].[0-9][0-9][0-9]Z-*"
// What a weft that was killed has left of a file is removed after so long.
static const time_t STALE_AFTER_S = 600;

void listed_incident_deinit(struct listed_incident *incident)
{
	free(incident->name);
	free(incident->time);
	free(incident->reason);
	free(incident->cause);
	free(incident->function);
}

void listing_deinit(listing *incidents)
{
	VEC_EACH(incident, incidents)
		listed_incident_deinit(incident);
	VEC_FREE(incidents);
}

char *folder_path_of(const char *path, const char *name, enum incident_file file)
{
	bool has_slash = *path && path[strlen(path) - 1] == '/';
	return must_format("%s%s%s%s", path, has_slash ? "" : "/", name, SUFFIXES[file]);
}

static struct error *read_names(const char *path, string_vec *names)
{
	struct dirent **entries;
	int count = scandir(path, &entries, NULL, alphasort);
	if (count < 0)
		return error_from_errno("cannot read the folder %s", path);
	for (int i = 0; i < count; i++) {
		VEC_PUSH(names, must_strdup(entries[i]->d_name));
		free(entries[i]);
	}
	free((void *)entries);
	return NULL;
}

static char *column_text(sqlite3_stmt *query, int column)
{
	const unsigned char *text = sqlite3_column_text(query, column);
	return text ? must_strdup((const char *)text) : NULL;
}

// Returns false if it is not as weft wrote it.
static bool read_incident(sqlite3_stmt *query, const char *path, struct listed_incident *incident)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	AUTO_VEC byte_vec text = {0};
	if (fd < 0 || !bytes_read_all(&text, fd) || !text.count)
		return false;
	sqlite3_reset(query);
	sqlite3_bind_text64(query, 1, (const char *)text.items, text.count, SQLITE_TRANSIENT, SQLITE_UTF8);
	if (sqlite3_step(query) != SQLITE_ROW)
		return false;
	incident->time = column_text(query, 0);
	incident->reason = column_text(query, 1);
	incident->cause = column_text(query, 2);
	incident->function = column_text(query, 3);
	incident->duration_ns =
		sqlite3_column_type(query, 4) == SQLITE_INTEGER ? (uint64_t)sqlite3_column_int64(query, 4) : UINT64_MAX;
	return incident->time && incident->reason && incident->cause;
}

static int compare_times(const void *left, const void *right)
{
	const struct listed_incident *a = left, *b = right;
	int order = strcmp(a->time, b->time);
	return order ? order : strcmp(a->name, b->name);
}

// NULL unless the file is of that kind. The caller frees it.
static char *stem_of(const char *file_name, enum incident_file file)
{
	const char *suffix = strrchr(file_name, '.');
	return suffix && !strcmp(suffix, SUFFIXES[file]) ? must_strndup(file_name, (size_t)(suffix - file_name)) : NULL;
}

static void list_one(sqlite3_stmt *query, const char *path, const char *file_name, listing *incidents,
		     string_vec *unreadable)
{
	struct listed_incident incident = {.name = stem_of(file_name, INCIDENT_TRACE)};
	if (!incident.name)
		return;
	char *json_path = folder_path_of(path, incident.name, INCIDENT_JSON);
	if (read_incident(query, json_path, &incident)) {
		VEC_PUSH(incidents, incident);
		free(json_path);
		return;
	}
	if (!fnmatch(NAME_PATTERN, incident.name, 0) || !access(json_path, F_OK))
		VEC_PUSH(unreadable, json_path);
	else
		free(json_path);
	listed_incident_deinit(&incident);
}

struct error *folder_list(const char *path, listing *incidents, string_vec *unreadable)
{
	// An editor may have saved it with a byte order mark.
	static const char fields[] =
		"select i ->> 'time', i ->> 'reason', i ->> 'cause', i ->> 'name', i ->> 'duration_ns' "
		"from (select ltrim(?, char(65279)) -> 'incident' as i)";
	AUTO(strings_deinit) string_vec names = {0};
	TRY(read_names(path, &names));
	sqlite3 *database = NULL;
	sqlite3_stmt *query = NULL;
	struct error *error = NULL;
	if (sqlite3_open(":memory:", &database) || sqlite3_prepare_v2(database, fields, -1, &query, NULL))
		error = error_create("SQLite cannot read JSON: %s", sqlite3_errmsg(database));
	for (size_t i = 0; !error && i < names.count; i++)
		list_one(query, path, names.items[i], incidents, unreadable);
	sqlite3_finalize(query);
	sqlite3_close(database);
	VEC_SORT(incidents, compare_times);
	return error;
}

// Traces hold the program's names and command line, so only its user may read them.
static struct error *make_folders(const char *path)
{
	AUTO_FREE char *prefix = must_strdup(path);
	for (char *slash = prefix; *slash && (slash = strchr(slash + 1, '/'));) {
		*slash = 0;
		mkdir(prefix, 0777);
		*slash = '/';
	}
	struct stat status;
	if (mkdir(path, 0700) && errno != EEXIST)
		return error_from_errno("cannot make the folder %s", path);
	if (!stat(path, &status) && !S_ISDIR(status.st_mode))
		return error_create("%s is not a folder", path);
	return access(path, W_OK | X_OK) ? error_from_errno("cannot write in %s", path) : NULL;
}

struct error *folder_open(struct folder *folder)
{
	AUTO(strings_deinit) string_vec unreadable = {0};
	TRY(error_advise(make_folders(folder->path), "name another with --dir"));
	return folder_list(folder->path, &folder->incidents, &unreadable);
}

static uint64_t size_of(const char *path)
{
	struct stat status;
	return lstat(path, &status) || !S_ISREG(status.st_mode) ? 0 : (uint64_t)status.st_size;
}

static uint64_t size_of_incident(const struct folder *folder, const char *name)
{
	uint64_t size = 0;
	for (enum incident_file file = 0; file < INCIDENT_FILE_COUNT; file++) {
		AUTO_FREE char *path = folder_path_of(folder->path, name, file);
		size += size_of(path);
	}
	return size;
}

// Of all its files, also those that are not weft's.
static uint64_t sweep_and_measure(const struct folder *folder)
{
	AUTO(strings_deinit) string_vec names = {0};
	uint64_t size = 0;
	error_discard(read_names(folder->path, &names));
	VEC_EACH(name, &names) {
		AUTO_FREE char *path = must_format("%s/%s", folder->path, *name);
		struct stat status;
		bool is_stale = !fnmatch("." NAME_PATTERN ".part", *name, 0) && !lstat(path, &status) &&
				status.st_mtime + STALE_AFTER_S < time(NULL);
		if (is_stale)
			unlink(path);
		size += size_of(path);
	}
	return size;
}

static void forget(struct folder *folder, size_t index)
{
	listing *incidents = &folder->incidents;
	listed_incident_deinit(&incidents->items[index]);
	VEC_REMOVE(incidents, index, 1);
}

static void remove_files(const struct folder *folder, const char *name)
{
	for (enum incident_file file = INCIDENT_FILE_COUNT; file-- > 0;) {
		AUTO_FREE char *path = folder_path_of(folder->path, name, file);
		unlink(path);
	}
}

bool listed_incident_is_fatal(const struct listed_incident *incident)
{
	return !strcmp(incident->reason, reason_name(REASON_CRASH)) ||
	       !strcmp(incident->reason, reason_name(REASON_DEADLOCK)) ||
	       !strcmp(incident->reason, reason_name(REASON_STUCK));
}

static bool is_milder(const struct listed_incident *a, const struct listed_incident *b)
{
	if (listed_incident_is_fatal(a) != listed_incident_is_fatal(b))
		return listed_incident_is_fatal(b);
	// A missing duration counts as none.
	return !listed_incident_is_fatal(a) && a->duration_ns + 1 < b->duration_ns + 1;
}

// The newest have half of the room, with the one that is coming. Of the others the mildest goes, or else the oldest.
// Returns the count if none may go.
static size_t choose_victim(const struct folder *folder, const char *spared, const uint64_t *sizes, uint64_t coming)
{
	const listing *incidents = &folder->incidents;
	size_t older = incidents->count, victim = incidents->count;
	for (uint64_t newest = coming; older && newest + sizes[older - 1] <= folder->max_size / 2;)
		newest += sizes[--older];
	for (size_t i = 0; i < incidents->count && (i < older || victim == incidents->count); i++) {
		const struct listed_incident *incident = &incidents->items[i];
		bool may_go = strcmp(incident->name, spared) != 0 && !fnmatch(NAME_PATTERN, incident->name, 0);
		if (may_go && (victim == incidents->count || is_milder(incident, &incidents->items[victim])))
			victim = i;
	}
	return victim;
}

static struct error *make_room(struct folder *folder, const char *name, uint64_t coming)
{
	uint64_t size = sweep_and_measure(folder), removable = 0;
	if (size + coming <= folder->max_size)
		return NULL;
	AUTO_VEC VEC(uint64_t) sizes = {0};
	VEC_EACH(incident, &folder->incidents) {
		VEC_PUSH(&sizes, size_of_incident(folder, incident->name));
		if (strcmp(incident->name, name) != 0 && !fnmatch(NAME_PATTERN, incident->name, 0))
			removable += VEC_LAST(&sizes);
	}
	if (size - MIN(removable, size) + coming > folder->max_size)
		return error_create("its %s would not fit in %s even alone; raise --max-disk, or lower --flight",
				    label_size(coming).text, folder->path);
	while (size + coming > folder->max_size) {
		size_t victim = choose_victim(folder, name, sizes.items, coming);
		if (victim == folder->incidents.count)
			break;
		remove_files(folder, folder->incidents.items[victim].name);
		size -= MIN(sizes.items[victim], size);
		VEC_REMOVE(&sizes, victim, 1);
		forget(folder, victim);
	}
	return NULL;
}

static char *part_path_of(const struct folder *folder, const char *name, enum incident_file file)
{
	return must_format("%s/.%s%s.part", folder->path, name, SUFFIXES[file]);
}

static struct error *write_part(const char *path, struct cursor contents)
{
	unlink(path);
	FILE *out = fopen(path, "wxe");
	if (!out)
		return error_from_errno("cannot write %s", path);
	size_t size = cursor_left(&contents);
	struct error *error = NULL;
	if (fwrite(contents.at, 1, size, out) != size || fflush(out) || fsync(fileno(out)))
		error = error_from_errno("cannot write %s", path);
	fclose(out);
	return error;
}

// None gets its name until all are whole.
static struct error *write_files(const struct folder *folder, const char *name, const struct cursor *contents)
{
	AUTO(strings_deinit) string_vec parts = {0};
	struct error *error = NULL;
	for (enum incident_file file = 0; !error && file < INCIDENT_FILE_COUNT; file++) {
		VEC_PUSH(&parts, part_path_of(folder, name, file));
		error = write_part(VEC_LAST(&parts), contents[file]);
	}
	for (enum incident_file file = 0; file < MIN(parts.count, INCIDENT_FILE_COUNT); file++) {
		AUTO_FREE char *path = folder_path_of(folder->path, name, file);
		if (!error && rename(parts.items[file], path))
			error = error_from_errno("cannot write %s", path);
		unlink(parts.items[file]);
	}
	return error;
}

struct error *folder_add(struct folder *folder, struct listed_incident incident,
			 const struct cursor contents[INCIDENT_FILE_COUNT])
{
	uint64_t size = 0;
	for (enum incident_file file = 0; file < INCIDENT_FILE_COUNT; file++)
		size += cursor_left(&contents[file]);
	struct error *error = make_folders(folder->path);
	if (!error)
		error = make_room(folder, incident.name, size);
	if (!error)
		error = write_files(folder, incident.name, contents);
	if (error) {
		listed_incident_deinit(&incident);
		return error;
	}
	for (size_t i = folder->incidents.count; i-- > 0;)
		if (!strcmp(folder->incidents.items[i].name, incident.name))
			forget(folder, i);
	VEC_PUSH(&folder->incidents, incident);
	return NULL;
}

char *folder_new_name(const struct folder *folder, const char *time, const char *reason)
{
	// Some file systems and tools take a colon for something else.
	AUTO_FREE char *stem = must_format("%.23sZ-%s", time, reason);
	for (char *colon; (colon = strchr(stem, ':'));)
		*colon = '-';
	char *name = must_strdup(stem);
	for (unsigned number = 2; size_of_incident(folder, name); number++) {
		free(name);
		name = must_format("%s-%u", stem, number);
	}
	return name;
}
