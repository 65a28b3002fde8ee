#include "control/omissions.h"

#include "base/bytes.h"

enum {
	MOST_NAMES = 4
};

void omissions_add(struct omissions *omissions, const char *name, uint64_t count)
{
	omissions->count += count;
	VEC_EACH(known, &omissions->names)
		if (!strcmp(*known, name))
			return;
	if (omissions->names.count < MOST_NAMES)
		VEC_PUSH(&omissions->names, must_strdup(name));
	else
		omissions->has_more_names = true;
}

char *omissions_names(const struct omissions *omissions)
{
	byte_vec text = {0};
	size_t count = omissions->names.count + omissions->has_more_names;
	for (size_t i = 0; i < count; i++) {
		const char *name = i < omissions->names.count ? omissions->names.items[i] : "others";
		const char *separator = i + 1 < count ? ", " : " and ";
		if (i)
			bytes_append(&text, separator, strlen(separator));
		bytes_append(&text, name, strlen(name));
	}
	VEC_PUSH(&text, 0);
	return (char *)text.items;
}

void omissions_deinit(struct omissions *omissions)
{
	strings_deinit(&omissions->names);
}
