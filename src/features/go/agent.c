// Follows goroutines: describes new ones, and decides which are recorded.
#include "agent/agent.h"
#include "features/go/runtime.h"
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

// A goroutine's g, or 0, with the runtime whose layout it has.
struct task {
	const struct go_tables *runtime;
	uint64_t address;
};

static const struct go_tables *first_runtime(void)
{
	return (const struct go_tables *)agent_state.go_tables;
}

// Begin with an index of 0. Returns NULL after the last.
static const struct go_tables *next_runtime(uint32_t *index)
{
	// Acquire: the recorder writes an entry before its `live` byte, and both before the count.
	while (*index < atomic_load_explicit(&agent_state.area_count, memory_order_acquire)) {
		const struct stub_area_entry *area = &agent_state.areas[(*index)++];
		if (!atomic_load_explicit(&area->live, memory_order_acquire) || !area->go_tables)
			continue;
		const struct go_tables *tables = (const struct go_tables *)(area->start + area->go_tables);
		if (tables->runtime)
			return tables;
	}
	return NULL;
}

// A plugin has no tag, and works on its host's runtime.
static const struct go_tables *runtime_tagged(uint32_t tag)
{
	const struct go_tables *runtime = first_runtime();
	for (uint32_t index = 0; runtime && runtime->tag != tag;)
		runtime = next_runtime(&index);
	return runtime ? runtime : first_runtime();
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
static uint64_t word_of(struct task task, uint32_t offset)
{
	return *(const uint64_t *)(task.address + offset);
}

#define FIELD_OF(task, field) word_of(task, (task).runtime->layout.field)

// The goroutine of this runtime that the thread runs, also while it is on a system stack.
static struct task current_task_in(const struct go_tables *runtime)
{
	struct go_memory *memory = OWN_MEMORY;
	const struct go_layout *layout = &runtime->layout;
	uint64_t offset = (uint64_t)runtime->thread_offset +
			  (runtime->offset_slot ? word_at(memory, runtime->bias + runtime->offset_slot) : 0);
	uint64_t task = word_at(memory, machine_thread_pointer() + offset);
	uint64_t thread = task ? word_at(memory, task + layout->thread) : 0;
	task = thread ? word_at(memory, thread + layout->current) : 0;
	return (struct task){runtime, task && word_at(memory, task + layout->id) ? task : 0};
}

// A thread may have a goroutine in each runtime, but all that it has left for C are as if in a system call.
static struct task current_task(void)
{
	struct task found = {.runtime = first_runtime()};
	const struct go_tables *runtime;
	for (uint32_t index = 0; first_runtime() && (runtime = next_runtime(&index));) {
		struct task task = current_task_in(runtime);
		if (!task.address)
			continue;
		uint64_t status = word_at(OWN_MEMORY, task.address + runtime->layout.status) & GO_STATUS_MASK;
		// A thread of C's is given its goroutine a little before its callback begins.
		if (status == GO_STATUS_DEAD || status == GO_STATUS_SPARE)
			continue;
		if (status != GO_STATUS_SYSCALL)
			return task;
		if (!found.address)
			found = task;
	}
	return found;
}

// Like its id in the trace, this tells it from other runtimes' goroutines, but it needs fewer bits.
static uint64_t mark_id_of(struct task task)
{
	enum {
		RUNTIME_SHIFT = 34
	};
	return FIELD_OF(task, id) + ((uint64_t)(task.runtime->runtime - 1) << RUNTIME_SHIFT);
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

static void add_labels(struct description *description, const struct go_tables *runtime, uint64_t labels)
{
	char *text = (char *)&description->words[description->count];
	size_t size = go_read_labels(OWN_MEMORY, runtime->labels_format, labels, text);
	description->labels = text;
	description->labels_size = size;
	description->count += (size + 7) / 8;
	while (size % 8)
		text[size++] = 0;
}

static bool has_chosen_identity(struct task task)
{
	const struct go_tables *runtime = task.runtime;
	uint64_t trace_id = FIELD_OF(task, id) + (runtime->runtime - 1) * TASK_IDS_PER_RUNTIME;
	uint64_t key = key_of(mark_id_of(task), MARK_CHOSEN);
	return !runtime->by_identity || is_listed(wanted_ids(runtime), runtime->id_count, trace_id) ||
	       is_wanted_start(FIELD_OF(task, start_pc)) || swap_mark(key, key, key);
}

static bool is_chosen(struct task task, uint64_t labels)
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

#define ROOT_DEPTH_SHIFT 38
#define UNKNOWN_ROOT_DEPTH ((UINT64_C(1) << 24) - 1)

static void park_root(struct agent_thread *thread)
{
	uint64_t task = thread->root_task, root_sp = thread->probe.root_sp,
		 depth = (thread->root_stack_top - root_sp) / 8;
	if (thread->probe.muted_for[MUTED_OUTSIDE_ROOT])
		return;
	thread->root_is_native |= !task || (root_sp != ROOT_FOREVER && depth >= UNKNOWN_ROOT_DEPTH);
	uint64_t id = thread->root_mark_id;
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
static void switch_root(struct agent_thread *thread, struct task task)
{
	park_root(thread);
	thread->root_task = task.address;
	thread->root_mark_id = task.address ? mark_id_of(task) : 0;
	thread->root_stack_top = task.address ? FIELD_OF(task, stack_top) : 0;
	uint64_t root_sp = task.address ? resume_root(thread->root_mark_id, thread->root_stack_top) : 0;
	thread->probe.root_sp = thread->probe.root_limit = thread->root_is_native ? ROOT_FOREVER : root_sp;
	thread->probe.muted_for[MUTED_OUTSIDE_ROOT] = !thread->probe.root_sp;
}

static void switch_to(struct agent_thread *thread, struct task task)
{
	if (agent_state.gated)
		thread->probe.muted_for[MUTED_GOROUTINE] = !task.address || !is_chosen(task, FIELD_OF(task, labels));
	if (agent_state.rooted && task.runtime && (task.address || thread->root_task))
		switch_root(thread, task);
	thread->go_task = task.address ? task.address : thread->go_task;
}

static uint64_t start_of(struct task task)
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
	struct go_memory *memory = OWN_MEMORY;
	uint64_t callee = FIELD_OF(task, closure);
	for (uint32_t i = 0; i < path->count && callee; i++)
		callee = word_at(memory, callee + (uint64_t)path->offsets[i]);
	return callee ? callee : start;
}

static void describe_new(struct agent_thread *thread, uint32_t word, struct task task, uint32_t sp)
{
	struct description description;
	description.words[0] = FIELD_OF(task, id);
	uint64_t start = description.words[1] = start_of(task);
	description.words[2] = FIELD_OF(task, creator_pc);
	description.count = 3;
	add_labels(&description, task.runtime, FIELD_OF(task, labels));
	uint64_t id = mark_id_of(task);
	if (start != FIELD_OF(task, start_pc) && is_wanted_start(start) && !swap_mark(id, 0, key_of(id, MARK_CHOSEN)))
		events_write_values(thread, WORD(WORD_POINT, POINT_GO_TOO_MANY), sp, NULL, 0);
	events_write_values(thread, word, sp, description.words, description.count);
}

static void describe_labels(struct agent_thread *thread, const struct go_tables *runtime, uint64_t labels, uint32_t sp)
{
	struct task task = agent_state.gated ? current_task_in(runtime) : (struct task){.runtime = runtime};
	if (task.address)
		thread->probe.muted_for[MUTED_GOROUTINE] = !is_chosen(task, labels);
	struct description description;
	description.words[0] = thread->probe.muted_for[MUTED_GOROUTINE];
	description.count = 1;
	add_labels(&description, runtime, labels);
	events_write_values(thread, WORD(WORD_POINT, POINT_GO_LABELS), sp, description.words, description.count);
}

// The goroutine of another runtime that is waiting for the C code on this thread, if any.
static struct task outer_task(const struct go_tables *inner)
{
	const struct go_tables *runtime;
	for (uint32_t index = 0; (runtime = next_runtime(&index));) {
		struct task task = runtime == inner ? (struct task){.runtime = inner} : current_task_in(runtime);
		if (task.address && (uint8_t)word_at(OWN_MEMORY, FIELD_OF(task, thread) + runtime->layout.in_c))
			return task;
	}
	return (struct task){.runtime = inner};
}

// A thread that C created is in a goroutine only from its outermost callback to that one's end.
static void follow_switch(struct agent_thread *thread, const struct go_tables *runtime, enum point_id point,
			  const uint64_t *values)
{
	if (point == POINT_GO_CALLBACK && values[SWITCHED_TASK] != thread->go_task)
		thread->go_foreign_depth = values[SWITCHED_STACK_TOP] - values[SWITCHED_SP];
	if (point == POINT_GO_RUN || point == POINT_GO_CALLBACK)
		switch_to(thread, (struct task){runtime, values[SWITCHED_TASK]});
	// Before Go 1.23, the collector may shrink, and so move, the stack of a goroutine that is assisting it.
	if (point == POINT_GC + GC_ASSIST_END && thread->root_task)
		switch_root(thread, (struct task){runtime, thread->root_task});
	struct task last = {runtime, thread->go_task};
	bool leaves_go = point == POINT_GO_CALLBACK_END && last.address &&
			 FIELD_OF(last, stack_top) - thread->probe.sp == thread->go_foreign_depth;
	if (leaves_go) {
		thread->go_task = thread->go_foreign_depth = 0;
		switch_to(thread, outer_task(runtime));
	}
	if (point == POINT_GO_LEAVE || point == POINT_GO_STOPPED)
		switch_to(thread, (struct task){.runtime = runtime});
}

static void forget_task(struct agent_thread *thread, struct task task)
{
	if (!task.address)
		return;
	uint64_t id = mark_id_of(task);
	swap_mark(id, key_of(id, MARK_CHOSEN), 0);
	if (agent_state.rooted)
		probe_leave_root(&thread->probe, true);
}

void go_serve(struct agent_thread *thread, uint32_t word, size_t count)
{
	const uint64_t *values = thread->probe.values;
	uint32_t sp = (uint32_t)thread->probe.sp;
	uint64_t start = agent_now();
	enum point_id point = GO_POINT_ID(WORD_DETAIL(word));
	const struct go_tables *runtime = runtime_tagged(GO_POINT_TAG(WORD_DETAIL(word)));
	if (runtime && point == POINT_GO_EXIT)
		forget_task(thread, current_task_in(runtime));
	if (runtime && point == POINT_GO_CREATE)
		describe_new(thread, word, (struct task){runtime, values[0]}, sp);
	else if (runtime && point == POINT_GO_LABELS)
		describe_labels(thread, runtime, values[0], sp);
	else
		events_write_values(thread, word, sp, values, count);
	if (runtime && (agent_state.gated || agent_state.rooted))
		follow_switch(thread, runtime, point, values);
	if (point == POINT_GO_CREATE || point == POINT_GO_LABELS)
		events_note_stall(thread, start, sp);
}

void go_find_place(struct agent_thread *thread)
{
	struct task task = current_task();
	uint64_t sp = thread->probe.sp;
	switch_to(thread, task);
	if (!task.address) {
		if (task.runtime)
			events_write_values(thread, WORD(WORD_POINT, POINT_GO_LEAVE), (uint32_t)sp, NULL, 0);
		return;
	}
	uint64_t top = FIELD_OF(task, stack_top), bottom = word_of(task, task.runtime->layout.stack_top - 8);
	uint64_t own_sp = sp >= bottom && sp < top ? sp : FIELD_OF(task, saved_sp);
	const uint64_t values[] = {
		[SWITCHED_SP] = own_sp, [SWITCHED_ID] = FIELD_OF(task, id), [SWITCHED_STACK_TOP] = top};
	uint32_t run = WORD(WORD_POINT, POINT_GO_RUN | task.runtime->tag << GO_POINT_ID_BITS);
	events_write_values(thread, run, (uint32_t)sp, values, ARRAY_SIZE(values));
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
	struct task task = past_entry ? current_task() : (struct task){0};
	uint64_t id = task.address ? mark_id_of(task) : 0;
	if (past_entry && (!task.address || !swap_mark(id, 0, key_of(id, MARK_PAST_ENTRY))))
		return false;
	atomic_fetch_add(&agent_state.go_past_entry_count, past_entry);
	events_write_values(thread, WORD(WORD_POINT, POINT_GO_PREEMPTED), sp, NULL, 0);
	return true;
}

bool go_was_past_entry(void)
{
	struct task task = agent_state.go_past_entry_count ? current_task() : (struct task){0};
	uint64_t id = task.address ? mark_id_of(task) : 0;
	bool marked = task.address && swap_mark(id, key_of(id, MARK_PAST_ENTRY), 0);
	atomic_fetch_sub(&agent_state.go_past_entry_count, marked);
	return marked;
}
