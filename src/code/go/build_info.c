#include "code/go/build_info.h"

#include <stdio.h>

static const char MAGIC[] = "\xff Go buildinf:";

enum {
	FLAG_INLINE = 2,      // the texts follow the header
	VERSION_POINTER = 16, // otherwise its address is here
	HEADER_SIZE = 32,
};

uint64_t go_find_build_info(const struct binary *binary)
{
	uint64_t address = 0;
	if (binary->has_sections)
		return elf_section_named(binary->elf, ".go.buildinfo", &address).failed ? 0 : address;
	VEC_EACH(segment, &binary->segments) {
		if (!segment->writable)
			continue;
		const uint8_t *bytes = binary->bytes + segment->file_offset;
		const uint8_t *found = memmem(bytes, segment->file_size, MAGIC, strlen(MAGIC));
		if (found)
			return segment->address + (uint64_t)(found - bytes);
	}
	return 0;
}

// Each is preceded by its length.
static struct cursor take_text(struct cursor *texts)
{
	uint64_t length = cursor_uleb(texts);
	return cursor_slice(texts, length);
}

static struct cursor find_version(const struct binary *binary, uint64_t build_info)
{
	struct cursor header = binary_at(binary, build_info);
	cursor_take(&header, strlen(MAGIC) + 1);
	if (!(cursor_u8(&header) & FLAG_INLINE))
		return binary_slice_at(binary, binary_pointer_at(binary, build_info + VERSION_POINTER), 1);
	struct cursor texts = binary_at(binary, build_info + HEADER_SIZE);
	return take_text(&texts);
}

void go_read_version(const struct binary *binary, struct go_module *go)
{
	struct cursor text = find_version(binary, go->build_info);
	int length = (int)MIN(cursor_left(&text), sizeof(go->version) - 1);
	if (length)
		snprintf(go->version, sizeof(go->version), "%.*s", length, (const char *)text.at);
	const char *number = strstr(go->version, "go1.");
	go->release = number ? (unsigned)MIN(strtoul(number + strlen("go1."), NULL, 10), UINT16_MAX) : 0;
}

void go_adopt_release(struct go_module *plugin, const struct go_module *host)
{
	if (plugin->release || plugin->has_main || plugin->record_size != host->record_size ||
	    memcmp(&plugin->layout, &host->layout, sizeof(host->layout)) != 0)
		return;
	plugin->release = host->release;
	memcpy(plugin->version, host->version, sizeof(host->version));
}

bool go_was_built_with(const struct binary *binary, const char *setting)
{
	uint64_t build_info = go_module(binary)->build_info;
	if (!build_info)
		return false;
	struct cursor texts = binary_at(binary, build_info + HEADER_SIZE);
	take_text(&texts); // the version
	struct cursor settings = take_text(&texts);
	return cursor_left(&settings) && memmem(settings.at, cursor_left(&settings), setting, strlen(setting));
}
