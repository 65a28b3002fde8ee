#include "features/go/agent_choice.h"

#include "features/go/agent_notes.h"
#include "trace/format.h"

static bool is_listed(const uint64_t *sorted, uint32_t count, uint64_t wanted)
{
	for (uint32_t low = 0, high = count; low < high;) {
		uint32_t middle = low + (high - low) / 2;
		if (sorted[middle] == wanted)
			return true;
		if (sorted[middle] < wanted)
			low = middle + 1;
		else
			high = middle;
	}
	return false;
}

static const struct go_indirect_start *indirect_starts(const struct go_tables *own)
{
	return (const struct go_indirect_start *)(own + 1);
}

static const uint64_t *wanted_ids(const struct go_tables *own)
{
	return (const uint64_t *)(indirect_starts(own) + own->indirect_count);
}

bool is_wanted_start(uint64_t pc)
{
	const struct go_tables *own = tables_at(pc);
	return own && is_listed(wanted_ids(own) + own->id_count, own->start_count, pc - own->bias);
}

static size_t label_size(const char *label)
{
	size_t size = 0;
	for (unsigned ends = 0; ends < 2; size++)
		ends += !label[size];
	return size;
}

static bool has_label(const struct description *description, const char *wanted)
{
	for (const char *label = description->labels; label < description->labels + description->labels_size;
	     label += label_size(label)) {
		size_t size = label_size(wanted), same = 0;
		while (same < size && label[same] == wanted[same])
			same++;
		if (same == size)
			return true;
	}
	return false;
}

void add_labels(struct description *description, const struct go_tables *runtime, uint64_t labels)
{
	char *text = (char *)&description->words[description->count];
	struct own_memory own = own_memory();
	size_t size = go_read_labels(&own.memory, runtime->labels_format, labels, text);
	description->labels = text;
	description->labels_size = size;
	description->count += (size + 7) / 8;
	while (size % 8)
		text[size++] = 0;
}

static bool has_chosen_identity(struct go_task task)
{
	const struct go_tables *runtime = task.runtime;
	uint64_t trace_id = FIELD_OF(task, id) + (runtime->runtime - 1) * TASK_IDS_PER_RUNTIME;

	return !runtime->by_identity || is_listed(wanted_ids(runtime), runtime->id_count, trace_id) ||
	       is_wanted_start(FIELD_OF(task, start_pc)) || notes_have(short_id_of(task), NOTE_CHOSEN);
}

bool is_chosen(struct go_task task, uint64_t labels)
{
	const struct go_tables *runtime = task.runtime;
	if (!FIELD_OF(task, id) || !has_chosen_identity(task))
		return false;
	const char *wanted = (const char *)(wanted_ids(runtime) + runtime->id_count + runtime->start_count);
	struct description description;
	description.count = 0;
	add_labels(&description, runtime, runtime->labels_size ? labels : 0);
	for (const char *end = wanted + runtime->labels_size; wanted < end; wanted += label_size(wanted))
		if (!has_label(&description, wanted))
			return false;
	return true;
}

uint64_t start_of(struct go_task task)
{
	uint64_t start = FIELD_OF(task, start_pc);
	const struct go_tables *own = tables_at(start);
	if (!own || !own->indirect_count)
		return start;
	const struct go_indirect_start *path = indirect_starts(own);
	for (uint32_t count = own->indirect_count; count > 1; count -= count / 2)
		if (path[count / 2].wrapper <= start - own->bias)
			path += count / 2;
	if (path->wrapper != start - own->bias)
		return start;
	struct own_memory memory = own_memory();
	uint64_t callee = FIELD_OF(task, closure);
	for (uint32_t i = 0; i < path->count && callee; i++)
		callee = word_at(&memory, callee + (uint64_t)path->offsets[i]);
	return callee ? callee : start;
}
