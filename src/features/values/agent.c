// Finishes what a probe has captured for the user: loads through pointers, strings, and the tests on those.
#include <asm/unistd.h>

#include "agent/events.h"
#include "features/agent_table.h"
#include "features/values/format.h"
#include "features/values/recipe.h"

struct string {
	const uint8_t *bytes;
	size_t size;
	enum read_state state;
};

struct captured {
	uint64_t *words;
	bool missing[PROBE_MAX_VALUES];
	struct string strings[PROBE_MAX_VALUES];
	size_t used;
	uint8_t bytes[MAX_STRINGS_SIZE + PROBE_MAX_VALUES * (READ_HEADER_SIZE + 1) + 8];
};

// The kernel copies, so another thread may even unmap the memory meanwhile. Returns how many bytes could be read.
static size_t copy_in(struct agent_thread *thread, void *to, uint64_t from, size_t size)
{
	size_t first = MIN(size, MACHINE_PAGE_SIZE - from % MACHINE_PAGE_SIZE);
	const uint64_t local[] = {(uint64_t)to, size}, remote[] = {from, first, from + first, size - first};
	long copied = size && from ? machine_syscall(__NR_process_vm_readv, agent_tid(thread), (uint64_t)local, 1,
						     (uint64_t)remote, first < size ? 2 : 1, 0)
				   : 0;
	return (size_t)MAX(copied, 0);
}

static void add_header(struct captured *captured, size_t word, enum read_state state, size_t size)
{
	uint8_t *header = captured->bytes + captured->used;
	header[0] = (uint8_t)(word << 2 | state);
	header[1] = (uint8_t)size;
	header[2] = (uint8_t)(size >> 8);
	captured->strings[word] = (struct string){header + READ_HEADER_SIZE, size, state};
	captured->used += READ_HEADER_SIZE + size;
}

static void load(struct agent_thread *thread, struct captured *captured, size_t word, struct fetch fetch)
{
	uint64_t *words = captured->words;
	uint64_t address = words[word] + words[fetch.index] * fetch.scale + (uint64_t)(int64_t)fetch.displacement;
	words[word] = 0;
	captured->missing[word] = copy_in(thread, &words[word], address, fetch.size) != fetch.size;
	if (captured->missing[word])
		add_header(captured, word, READ_MISSING, 0);
}

static void read_string(struct agent_thread *thread, struct captured *captured, size_t word, enum string_form form)
{
	uint8_t *bytes = captured->bytes + captured->used + READ_HEADER_SIZE;
	size_t room = MIN(MAX_STRING_SIZE, MAX_STRINGS_SIZE - MIN(captured->used, MAX_STRINGS_SIZE)), size = 0;
	uint64_t length = form == STRING_COUNTED ? captured->words[word + 1] : UINT64_MAX;
	size_t copied = copy_in(thread, bytes, captured->words[word], MIN(length, room + 1));
	// NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Branch): the kernel has written them
	while (size < copied && (form == STRING_COUNTED || bytes[size]))
		size++;
	bool whole = size <= room && (form == STRING_COUNTED ? size == length : size < copied);
	enum read_state state = READ_WHOLE;
	if (!whole)
		state = copied ? READ_CUT : READ_FAILED;
	add_header(captured, word, state, MIN(size, room));
}

// Returns 0 if what was read does not tell.
static enum relation compare_strings(struct string a, struct string b)
{
	if (a.state > READ_CUT || b.state > READ_CUT)
		return 0;
	for (size_t i = 0; i < MIN(a.size, b.size); i++)
		if (a.bytes[i] != b.bytes[i])
			return a.bytes[i] < b.bytes[i] ? RELATION_LESS : RELATION_GREATER;
	size_t a_size = 2 * a.size + a.state, b_size = 2 * b.size + b.state;
	if ((a_size <= b_size ? a : b).state == READ_CUT)
		return 0;
	return a_size < b_size ? RELATION_LESS : a_size > b_size ? RELATION_GREATER : RELATION_EQUAL;
}

static bool holds(const struct test *test, const uint8_t *texts, const struct captured *captured)
{
	bool constant = test->right.word == OPERAND_CONSTANT;
	uint8_t left = test->left.word, right = constant ? left : test->right.word;
	enum relation relation = 0;
	if (test->on_strings)
		relation =
			compare_strings(captured->strings[left],
					constant ? (struct string){texts + test->constant, test->text_size, READ_WHOLE}
						 : captured->strings[right]);
	else if (!captured->missing[left] && !captured->missing[right])
		relation = relation_between(test->left, captured->words[left], test->right,
					    constant ? test->constant : captured->words[right]);
	// What cannot be read differs from everything, and is in no order.
	return relation ? test->relations & relation : test->relations == (RELATION_LESS | RELATION_GREATER);
}

static bool follow(struct agent_thread *thread, const struct recipe *recipe, size_t count, struct captured *captured)
{
	for (size_t i = 0; i < count; i++) {
		captured->missing[i] = false;
		if (recipe->fetches[i].size)
			load(thread, captured, i, recipe->fetches[i]);
	}
	for (size_t i = 0; i < count; i++)
		if (recipe->fetches[i].string && !captured->missing[i])
			read_string(thread, captured, i, recipe->fetches[i].string);
	const struct test *tests = (const struct test *)(recipe + 1);
	uint8_t at = recipe->test_count ? 0 : TEST_ACCEPT;
	while (at < TEST_ACCEPT)
		at = tests[at].next[holds(&tests[at], (const uint8_t *)(tests + recipe->test_count), captured)];
	return at == TEST_ACCEPT;
}

static void serve_payload(struct agent_thread *thread, uint32_t word, size_t count, const void *orders)
{
	const struct recipe *recipe = orders;
	struct probe_state *probe = &thread->probe;
	uint64_t start = agent_now();
	struct captured captured;
	captured.words = probe->values;
	captured.used = 0;
	bool is_wanted = !probe->muted;
	if (is_wanted && recipe)
		is_wanted = !agent_state.orphaned && follow(thread, recipe, count, &captured);
	if (!is_wanted) {
		probe->resume += recipe ? recipe->skip : 0;
		return;
	}
	uint32_t sp = (uint32_t)probe->sp;
	events_reserve(thread, sp, count + captured.used / 8 + 1 + STALL_SLOTS);
	if (recipe)
		events_note_stall(thread, MAX(start, thread->stalled_until), sp);
	events_write_payload(thread, word, sp, probe->values, count, captured.bytes, captured.used);
	if (word == WORD_EXIT && probe->root_sp == probe->sp)
		probe_leave_root(probe, true);
}

void values_plug_into_agent(struct agent_hooks *hooks)
{
	hooks->serve_payload = serve_payload;
}
