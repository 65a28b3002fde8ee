// Follows goroutines: describes new ones, and decides which are recorded.
#include "agent/agent.h"
#include "agent/go_runtime.h"
#include "trace/format.h"

struct own_memory {
	struct go_memory memory;
	uint64_t readable_page;
};

// What a point hands to the recorder: a few numbers, then labels.
struct description {
	uint64_t words[3 + GO_MAX_LABELS_SIZE / 8];
	size_t count;
	const char *labels;
	size_t labels_size;
};

static const struct go_tables *tables(void)
{
	return (const struct go_tables *)agent_state.go_tables;
}

// Programs keep other things than labels behind that pointer, so nothing is taken on trust.
static bool read_own(struct go_memory *memory, uint64_t address, void *bytes, size_t size)
{
	struct own_memory *own = (struct own_memory *)memory;
	if (address >= MACHINE_ADDRESS_LIMIT)
		return false;
	for (uint64_t page = align_down(address, MACHINE_PAGE_SIZE); page < address + size; page += MACHINE_PAGE_SIZE) {
		if (page != own->readable_page && !agent_can_read(page, 8))
			return false;
		own->readable_page = page;
	}
	__builtin_memcpy(bytes, (const void *)address, size);
	return true;
}

#define OWN_MEMORY (&(struct own_memory){{read_own}, UINT64_MAX}.memory)

static uint64_t word_at(struct go_memory *memory, uint64_t address)
{
	uint64_t word = 0;
	memory->read(memory, address, &word, sizeof(word));
	return word;
}

// For a g that the runtime itself is about to use.
static uint64_t field_of(uint64_t task, uint32_t offset)
{
	return *(const uint64_t *)(task + offset);
}

// The goroutine that this thread runs, also while it is on a system stack; or 0.
static uint64_t current_task(void)
{
	if (!tables())
		return 0;
	struct go_memory *memory = OWN_MEMORY;
	const struct go_layout *layout = &tables()->layout;
	uint64_t offset = (uint64_t)tables()->thread_offset +
			  (tables()->offset_slot ? word_at(memory, tables()->bias + tables()->offset_slot) : 0);
	uint64_t task = word_at(memory, machine_thread_pointer() + offset);
	uint64_t thread = task ? word_at(memory, task + layout->thread) : 0;
	task = thread ? word_at(memory, thread + layout->current) : 0;
	return task && word_at(memory, task + layout->id) ? task : 0;
}

// Ids are handed out in order, so they spread evenly. Only one thread at a time acts for a given goroutine.
static _Atomic uint64_t *bucket_of(uint64_t key)
{
	return agent_state.go_marks[key % GO_MARK_BUCKETS];
}

static bool swap_mark(uint64_t key, uint64_t from, uint64_t to)
{
	for (_Atomic uint64_t *slot = bucket_of(key); slot < bucket_of(key) + GO_MARKS_PER_BUCKET; slot++)
		if (*slot == from && atomic_compare_exchange_strong(slot, &(uint64_t){from}, to))
			return true;
	return false;
}

enum mark {
	MARK_CHOSEN,     // its start function, which only its closure told, is one of those asked for
	MARK_PAST_ENTRY, // it was preempted just after an entry probe
	MARK_IN_ROOT,    // it is parked within a root, whose depth in words comes above the id
};

static uint64_t key_of(uint64_t id, enum mark mark)
{
	return (uint64_t)mark << 62 | id;
}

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

// A plugin has tables of its own. Returns NULL outside Go code.
static const struct go_tables *tables_at(uint64_t pc)
{
	const struct stub_area_entry *area = agent_find_area(pc, true);
	return area && area->go_tables ? (const struct go_tables *)(area->start + area->go_tables) : NULL;
}

static const struct go_indirect_start *indirect_starts(const struct go_tables *own)
{
	return (const struct go_indirect_start *)(own + 1);
}

static const uint64_t *wanted_ids(const struct go_tables *own)
{
	return (const uint64_t *)(indirect_starts(own) + own->indirect_count);
}

static bool is_wanted_start(uint64_t pc)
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

static void add_labels(struct description *description, uint64_t labels)
{
	char *text = (char *)&description->words[description->count];
	size_t size = go_read_labels(OWN_MEMORY, tables()->labels_format, labels, text);
	description->labels = text;
	description->labels_size = size;
	description->count += (size + 7) / 8;
	while (size % 8)
		text[size++] = 0;
}

static bool is_chosen(uint64_t task, uint64_t labels)
{
	const struct go_layout *layout = &tables()->layout;
	uint64_t id = field_of(task, layout->id), key = key_of(id, MARK_CHOSEN);
	if (!id || (tables()->by_identity && !is_listed(wanted_ids(tables()), tables()->id_count, id) &&
		    !is_wanted_start(field_of(task, layout->start_pc)) && !swap_mark(key, key, key)))
		return false;
	const char *wanted = (const char *)(wanted_ids(tables()) + tables()->id_count + tables()->start_count);
	struct description description;
	description.count = 0;
	add_labels(&description, tables()->labels_size ? labels : 0);
	for (const char *end = wanted + tables()->labels_size; wanted < end; wanted += label_size(wanted))
		if (!has_label(&description, wanted))
			return false;
	return true;
}

#define ROOT_DEPTH_SHIFT 38
#define UNKNOWN_ROOT_DEPTH ((UINT64_C(1) << 24) - 1)

static void park_root(struct agent_thread *thread)
{
	uint64_t task = thread->root_task, root_sp = thread->probe.root_sp,
		 depth = (thread->root_stack_top - root_sp) / 8;
	if (thread->probe.muted_for[MUTED_OUTSIDE_ROOT])
		return;
	thread->root_is_native |= !task || (root_sp != ROOT_FOREVER && depth >= UNKNOWN_ROOT_DEPTH);
	uint64_t id = task ? field_of(task, tables()->layout.id) : 0;
	if (task && (id >> ROOT_DEPTH_SHIFT ||
		     !swap_mark(id, 0, key_of(id, MARK_IN_ROOT) | MIN(depth, UNKNOWN_ROOT_DEPTH) << ROOT_DEPTH_SHIFT)))
		agent_state.roots_unknown = true;
}

// Returns where the goroutine's root is now, or 0.
static uint64_t resume_root(uint64_t id, uint64_t stack_top)
{
	for (_Atomic uint64_t *slot = bucket_of(id); slot < bucket_of(id) + GO_MARKS_PER_BUCKET; slot++) {
		uint64_t depth = *slot >> ROOT_DEPTH_SHIFT & UNKNOWN_ROOT_DEPTH;
		if (*slot != (key_of(id, MARK_IN_ROOT) | depth << ROOT_DEPTH_SHIFT))
			continue;
		*slot = 0;
		return depth == UNKNOWN_ROOT_DEPTH ? ROOT_FOREVER : stack_top - 8 * depth;
	}
	return agent_state.roots_unknown ? ROOT_FOREVER : 0;
}

// A root belongs to its goroutine, whose stack may move before it runs again.
static void switch_root(struct agent_thread *thread, uint64_t task)
{
	park_root(thread);
	thread->root_task = task;
	thread->root_stack_top = task ? field_of(task, tables()->layout.stack_top) : 0;
	uint64_t root_sp = task ? resume_root(field_of(task, tables()->layout.id), thread->root_stack_top) : 0;
	thread->probe.root_sp = thread->probe.root_limit = thread->root_is_native ? ROOT_FOREVER : root_sp;
	thread->probe.muted_for[MUTED_OUTSIDE_ROOT] = !thread->probe.root_sp;
}

static void switch_to(struct agent_thread *thread, uint64_t task)
{
	if (agent_state.gated)
		thread->probe.muted_for[MUTED_GOROUTINE] =
			!task || !is_chosen(task, field_of(task, tables()->layout.labels));
	if (agent_state.rooted && tables() && (task || thread->root_task))
		switch_root(thread, task);
	thread->go_task = task ? task : thread->go_task;
}

static uint64_t start_of(uint64_t task)
{
	uint64_t start = field_of(task, tables()->layout.start_pc);
	const struct go_tables *own = tables_at(start);
	if (!own || !own->indirect_count)
		return start;
	const struct go_indirect_start *path = indirect_starts(own);
	for (uint32_t count = own->indirect_count; count > 1; count -= count / 2)
		if (path[count / 2].wrapper <= start - own->bias)
			path += count / 2;
	if (path->wrapper != start - own->bias)
		return start;
	struct go_memory *memory = OWN_MEMORY;
	uint64_t callee = field_of(task, tables()->layout.closure);
	for (uint32_t i = 0; i < path->count && callee; i++)
		callee = word_at(memory, callee + (uint64_t)path->offsets[i]);
	return callee ? callee : start;
}

static void describe_new(struct agent_thread *thread, uint64_t task, uint32_t sp)
{
	const struct go_layout *layout = &tables()->layout;
	struct description description;
	uint64_t id = description.words[0] = field_of(task, layout->id), start = description.words[1] = start_of(task);
	description.words[2] = field_of(task, layout->creator_pc);
	description.count = 3;
	add_labels(&description, field_of(task, layout->labels));
	if (start != field_of(task, layout->start_pc) && is_wanted_start(start) &&
	    !swap_mark(id, 0, key_of(id, MARK_CHOSEN)))
		events_write_values(thread, WORD(WORD_POINT, POINT_GO_TOO_MANY), sp, NULL, 0);
	events_write_values(thread, WORD(WORD_POINT, POINT_GO_CREATE), sp, description.words, description.count);
}

static void describe_labels(struct agent_thread *thread, uint64_t labels, uint32_t sp)
{
	uint64_t task = agent_state.gated ? current_task() : 0;
	if (task)
		thread->probe.muted_for[MUTED_GOROUTINE] = !is_chosen(task, labels);
	struct description description;
	description.words[0] = thread->probe.muted_for[MUTED_GOROUTINE];
	description.count = 1;
	add_labels(&description, labels);
	events_write_values(thread, WORD(WORD_POINT, POINT_GO_LABELS), sp, description.words, description.count);
}

// A thread that C created is in a goroutine only from its outermost callback to that one's end.
static void follow_switch(struct agent_thread *thread, enum point_id point, const uint64_t *values)
{
	if (point == POINT_GO_CALLBACK && values[SWITCHED_TASK] != thread->go_task)
		thread->go_foreign_depth = values[SWITCHED_STACK_TOP] - values[SWITCHED_SP];
	if (point == POINT_GO_RUN || point == POINT_GO_CALLBACK)
		switch_to(thread, values[SWITCHED_TASK]);
	// Before Go 1.23, the collector may shrink, and so move, the stack of a goroutine that is assisting it.
	if (point == POINT_GC + GC_ASSIST_END && thread->root_task)
		switch_root(thread, thread->root_task);
	bool leaves_go =
		point == POINT_GO_CALLBACK_END && thread->go_task &&
		field_of(thread->go_task, tables()->layout.stack_top) - thread->probe.sp == thread->go_foreign_depth;
	if (leaves_go)
		thread->go_task = thread->go_foreign_depth = 0;
	if (leaves_go || point == POINT_GO_LEAVE || point == POINT_GO_STOPPED)
		switch_to(thread, 0);
}

void go_serve(struct agent_thread *thread, uint32_t word, size_t count)
{
	const uint64_t *values = thread->probe.values;
	uint32_t sp = (uint32_t)thread->probe.sp;
	uint64_t start = agent_now();
	enum point_id point = WORD_DETAIL(word);
	uint64_t task = tables() && point == POINT_GO_EXIT ? current_task() : 0;
	if (task)
		swap_mark(field_of(task, tables()->layout.id), key_of(field_of(task, tables()->layout.id), MARK_CHOSEN),
			  0);
	if (task && agent_state.rooted)
		probe_leave_root(&thread->probe, true);
	if (tables() && point == POINT_GO_CREATE)
		describe_new(thread, values[0], sp);
	else if (tables() && point == POINT_GO_LABELS)
		describe_labels(thread, values[0], sp);
	else
		events_write_values(thread, word, sp, values, count);
	if (tables() && (agent_state.gated || agent_state.rooted))
		follow_switch(thread, point, values);
	if (point == POINT_GO_CREATE || point == POINT_GO_LABELS)
		events_note_stall(thread, start, sp);
}

void go_find_place(struct agent_thread *thread)
{
	uint64_t task = current_task(), sp = thread->probe.sp;
	switch_to(thread, task);
	if (!task) {
		if (tables())
			events_write_values(thread, WORD(WORD_POINT, POINT_GO_LEAVE), (uint32_t)sp, NULL, 0);
		return;
	}
	const struct go_layout *layout = &tables()->layout;
	uint64_t top = field_of(task, layout->stack_top), bottom = field_of(task, layout->stack_top - 8);
	uint64_t own_sp = sp >= bottom && sp < top ? sp : field_of(task, layout->saved_sp);
	const uint64_t values[] = {
		[SWITCHED_SP] = own_sp, [SWITCHED_ID] = field_of(task, layout->id), [SWITCHED_STACK_TOP] = top};
	events_write_values(thread, WORD(WORD_POINT, POINT_GO_RUN), (uint32_t)sp, values, ARRAY_SIZE(values));
	if (own_sp != sp)
		events_write_values(thread, WORD(WORD_POINT, POINT_GO_SYSTEM), (uint32_t)own_sp, &sp, 1);
}

// Go keeps frame pointers, which lead from the system stack on to the goroutine's.
void go_note_signal(struct agent_thread *thread, uint64_t pc, uint64_t sp, uint64_t frame)
{
	struct go_memory *memory = OWN_MEMORY;
	uint64_t values[2 + GO_SAMPLED_FRAMES];
	values[0] = pc;
	values[1] = word_at(memory, sp);
	size_t count = 2;
	for (; count < ARRAY_SIZE(values) && frame && (values[count] = word_at(memory, frame + 8)); count++)
		frame = word_at(memory, frame);
	events_write_values(thread, WORD(WORD_POINT, POINT_GO_SIGNAL), (uint32_t)sp, values, count);
}

bool go_note_preemption(struct agent_thread *thread, uint32_t sp, bool past_entry)
{
	uint64_t task = past_entry ? current_task() : 0, id = task ? field_of(task, tables()->layout.id) : 0;
	if (past_entry && (!task || !swap_mark(id, 0, key_of(id, MARK_PAST_ENTRY))))
		return false;
	atomic_fetch_add(&agent_state.go_past_entry_count, past_entry);
	events_write_values(thread, WORD(WORD_POINT, POINT_GO_PREEMPTED), sp, NULL, 0);
	return true;
}

bool go_was_past_entry(void)
{
	uint64_t task = agent_state.go_past_entry_count ? current_task() : 0,
		 id = task ? field_of(task, tables()->layout.id) : 0;
	bool marked = task && swap_mark(id, key_of(id, MARK_PAST_ENTRY), 0);
	atomic_fetch_sub(&agent_state.go_past_entry_count, marked);
	return marked;
}
