// The folder of incidents. Each is three files with one name: NAME.trace, NAME.txt and NAME.json.
#pragma once

#include "base/bytes.h"
#include "base/cursor.h"
#include "base/error.h"
#include "features/watch/alerts.h"

#define DEFAULT_FOLDER "weft.incidents"

enum incident_file {
	INCIDENT_TEXT,
	INCIDENT_JSON,
	INCIDENT_TRACE, // it is written last, and removed first
	INCIDENT_FILE_COUNT,
};

// What a list says of an incident.
struct listed_incident {
	char *name; // of its files
	char *time, *reason, *cause;
	char *function;       // or NULL
	uint64_t duration_ns; // or UINT64_MAX
};

typedef VEC(struct listed_incident) listing;

struct folder {
	const char *path;
	uint64_t max_size;
	listing incidents; // oldest first
};

// A crash, or a stall that did not end.
bool listed_incident_is_fatal(const struct listed_incident *incident);
void listed_incident_deinit(struct listed_incident *incident);
void listing_deinit(listing *incidents);
// Appends those of a folder, oldest first. `unreadable` gets the paths of JSON files that are not as weft wrote them.
struct error *folder_list(const char *path, listing *incidents, string_vec *unreadable);
// The caller frees it.
char *folder_path_of(const char *path, const char *name, enum incident_file file);

// Makes the folder if it must, checks that it can be written, and lists it.
struct error *folder_open(struct folder *folder);
// Takes over the incident, which replaces any of its name. It first removes others, until the files will fit.
struct error *folder_add(struct folder *folder, struct listed_incident incident,
			 const struct cursor contents[INCIDENT_FILE_COUNT]);
// A name for a new one, which the caller frees.
char *folder_new_name(const struct folder *folder, const char *time, const char *reason);
