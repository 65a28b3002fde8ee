// Writes the probes that capture the user's values, and the guards of --when around them.
#include "arch/x86_64/layout/emitter.h"
#include "arch/x86_64/probe_state.h"
#include "features/values/capturing.h"
#include "features/values/probes_arch.h"

struct snippet {
	uint32_t size;
	uint8_t bytes[];
};

// From guards.S.
extern const struct snippet guard_begin, guard_end, key_begin, key_end, claim_take, claim_release, claim_peek,
	plain_return;

static void copy(struct assembler *out, const struct snippet *snippet)
{
	assemble_bytes(out, snippet->bytes, snippet->size);
}

// Into rax. It may overwrite rcx, but not the flags.
static void load_key(struct assembler *out, const struct frame_key *key)
{
	if (!key->by_task) {
		assemble_load_register(out, MACHINE_DWARF_SP);
		return;
	}
	if (key->offset_slot) {
		assemble_load_address(out, key->offset_slot);
		assemble_load_through_rax(out, 0);
	} else {
		assemble_load_constant(out, 0);
	}
	assemble_load_through_fs(out, (int32_t)key->thread_offset);
	copy(out, &key_begin);
	assemble_load_through_rax(out, (int32_t)key->stack_top);
	copy(out, &key_end);
}

static void write_claim(struct assembler *out, const struct frame_key *key, const struct snippet *action)
{
	copy(out, &guard_begin);
	load_key(out, key);
	copy(out, action);
	copy(out, &guard_end);
}

static void emit_claim(struct emitter *emitter, const struct frame_key *key, const struct snippet *action,
		       uint32_t offset)
{
	emit_run(emitter, RUN_GUARD, offset);
	write_claim(&emitter->out, key, action);
	emitter->run_end = NO_INDEX;
}

static bool is_wide_unsigned(struct operand operand)
{
	return !operand.is_signed && operand.size == 8;
}

static bool is_at_hand(const struct capturing *capturing, struct operand operand)
{
	return operand.word == OPERAND_CONSTANT || !capturing->recipe.fetches[operand.word].size;
}

// Whether one comparison of registers decides it.
static bool is_quick(const struct capturing *capturing, const struct test *test)
{
	struct operand left = test->left, right = test->right;
	bool fits_both = right.word == OPERAND_CONSTANT && (int64_t)test->constant >= 0;
	bool mixes_signs = (is_wide_unsigned(left) && right.is_signed) || (is_wide_unsigned(right) && left.is_signed);
	bool are_at_hand = is_at_hand(capturing, left) && is_at_hand(capturing, right);
	return !test->on_strings && are_at_hand && (fits_both || !mixes_signs);
}

static bool needs_agent(const struct capturing *capturing)
{
	bool needs = false;
	for (size_t i = 0; i < capturing->count; i++)
		needs |= capturing->recipe.fetches[i].size || capturing->recipe.fetches[i].string;
	VEC_EACH(test, &capturing->tests)
		needs |= !is_quick(capturing, test);
	return needs;
}

static void load_operand(struct assembler *out, const struct capturing *capturing, const struct test *test,
			 struct operand operand)
{
	struct capture value = operand.word == OPERAND_CONSTANT ? capture_number(CAPTURE_CONSTANT, test->constant)
								: capturing->values[operand.word];
	emit_load(out, &value);
	assemble_extend_rax(out, operand.size, operand.is_signed);
}

// Returns the condition under which the test holds.
static uint8_t write_comparison(struct assembler *out, const struct capturing *capturing, const struct test *test)
{
	// By their relations, for unsigned and for signed numbers.
	static const uint8_t conditions[2][RELATION_ANY] = {
		{0, CONDITION_BELOW, CONDITION_EQUAL, CONDITION_NOT_ABOVE, CONDITION_NOT_ABOVE ^ 1, CONDITION_EQUAL ^ 1,
		 CONDITION_BELOW ^ 1},
		{0, CONDITION_LESS, CONDITION_EQUAL, CONDITION_NOT_GREATER, CONDITION_NOT_GREATER ^ 1,
		 CONDITION_EQUAL ^ 1, CONDITION_LESS ^ 1}};
	bool constant = test->right.word == OPERAND_CONSTANT;
	load_operand(out, capturing, test, test->left);
	if (constant && (int64_t)test->constant == (int32_t)test->constant) {
		assemble_compare_rax(out, (int32_t)test->constant);
	} else {
		assemble_spill(out, REGISTER_RAX, PROBE_VALUE);
		load_operand(out, capturing, test, test->right);
		assemble_compare_to_rax(out, PROBE_VALUE);
	}
	bool right_is_wide =
		constant ? !test->right.is_signed && (int64_t)test->constant < 0 : is_wide_unsigned(test->right);
	return conditions[!is_wide_unsigned(test->left) && !right_is_wide][test->relations];
}

struct pending_jumps {
	struct {
		uint32_t jump;
		uint8_t to;
	} items[2 * MAX_TESTS];
	size_t count;
};

static void add_jump(struct pending_jumps *pending, uint32_t jump, uint8_t to)
{
	pending->items[pending->count].jump = jump;
	pending->items[pending->count++].to = to;
}

static void land_jumps(struct assembler *out, const struct pending_jumps *pending, uint8_t at)
{
	for (size_t i = 0; i < pending->count; i++)
		if (pending->items[i].to == at)
			assemble_land(out, pending->items[i].jump);
}

// A test that is not quick counts as accepting, since the agent will make them all. Returns the jump that rejects.
static uint32_t emit_tests(struct emitter *emitter, const struct capturing *capturing, uint32_t offset)
{
	struct assembler *out = &emitter->out;
	struct pending_jumps pending = {0};
	emit_run(emitter, RUN_GUARD, offset);
	copy(out, &guard_begin);
	for (size_t i = 0; i < capturing->tests.count; i++) {
		const struct test *test = &capturing->tests.items[i];
		size_t following = i + 1 < capturing->tests.count ? i + 1 : TEST_REJECT;
		land_jumps(out, &pending, (uint8_t)i);
		if (!is_quick(capturing, test)) {
			add_jump(&pending, assemble_jump_ahead(out), TEST_ACCEPT);
			continue;
		}
		bool taken = test->next[true] != following;
		add_jump(&pending, assemble_branch_ahead(out, write_comparison(out, capturing, test) ^ !taken),
			 test->next[taken]);
		if (test->next[!taken] != following)
			add_jump(&pending, assemble_jump_ahead(out), test->next[!taken]);
	}
	land_jumps(out, &pending, TEST_REJECT);
	copy(out, &guard_end);
	uint32_t rejected = assemble_jump_ahead(out);
	land_jumps(out, &pending, TEST_ACCEPT);
	copy(out, &guard_end);
	return rejected;
}

static void emit_event(struct emitter *emitter, const struct capturing *capturing, uint32_t word, uint32_t offset,
		       uint32_t skip)
{
	struct assembler *out = &emitter->out;
	uint8_t extra = (uint8_t)(8 * capturing->count + THUNK_HAS_VALUES);
	emit_run(emitter, RUN_CAPTURE, offset);
	emit_values(out, capturing->values, capturing->count);
	if (needs_agent(capturing)) {
		struct recipe recipe = capturing->recipe;
		recipe.test_count = (uint16_t)capturing->tests.count;
		recipe.skip = (uint16_t)skip;
		uint32_t over = assemble_jump_ahead(out);
		assemble_bytes(out, &recipe, sizeof(recipe));
		if (capturing->tests.count)
			assemble_bytes(out, capturing->tests.items, VEC_BYTES(&capturing->tests));
		if (capturing->texts.count)
			assemble_bytes(out, capturing->texts.items, capturing->texts.count);
		assemble_land(out, over);
		assemble_load_address(out, out->address + over);
		assemble_spill(out, REGISTER_RAX, PROBE_VALUE);
		extra |= THUNK_HAS_RECIPE;
	}
	if ((extra & THUNK_HAS_RECIPE) || !capturing->count)
		assemble_reload(out, REGISTER_RAX, PROBE_RAX);
	if (capturing->count)
		emit_thunk(emitter, extra & THUNK_HAS_RECIPE ? BODY_SERVICE : BODY_VALUED, word, extra);
	else
		emit_thunk(emitter, BODY_EVENT, word, 0);
	emitter->run_end = NO_INDEX;
}

void capturing_emit(struct emitter *emitter, const struct point *point, uint32_t word, uint32_t offset)
{
	const struct capturing *capturing = point->custom;
	uint32_t rejected = capturing->tests.count ? emit_tests(emitter, capturing, offset) : 0;
	struct assembler claim = {0};
	if (capturing->guarded)
		write_claim(&claim, &capturing->key, &claim_take);
	// Only that body can end the thread's being muted, and its event means nothing here.
	if (capturing->root) {
		emit_run(emitter, RUN_PROBED, offset);
		emit_thunk(emitter, BODY_ROOT, WORD_TAIL, 0);
	}
	emit_event(emitter, capturing, word, offset, claim.size);
	if (capturing->guarded)
		emit_claim(emitter, &capturing->key, &claim_take, offset);
	assemble_land(&emitter->out, rejected);
}

// An exit that is not to be recorded returns at once, or else takes the jump that this returns.
static uint32_t emit_exit_guard(struct emitter *emitter, const struct frame_key *key, uint32_t offset, bool returns)
{
	struct assembler *out = &emitter->out;
	emit_run(emitter, RUN_DISPATCH, offset);
	assemble_spill(out, REGISTER_RAX, PROBE_RAX);
	assemble_spill(out, REGISTER_RCX, PROBE_RCX);
	load_key(out, key);
	copy(out, &claim_peek);
	assemble_skip_if_rcx_is_zero(out, JUMP_SIZE);
	uint32_t wanted = assemble_jump_ahead(out);
	uint32_t rejected = 0;
	assemble_reload_both(out);
	if (returns)
		copy(out, &plain_return);
	else
		rejected = assemble_jump_ahead(out);
	assemble_land(out, wanted);
	assemble_reload_both(out);
	emit_claim(emitter, key, &claim_release, offset);
	return rejected;
}

uint32_t capturing_emit_exit_guard(struct emitter *emitter, const struct point *point, uint32_t offset, bool is_silent,
				   bool may_return)
{
	const struct capturing *results = point->custom;
	// A silent exit captures only for a call that has claimed it.
	bool needed = is_silent ? results->count > 0 : results->guarded;
	return needed ? emit_exit_guard(emitter, &results->key, offset, may_return) : 0;
}

bool capturing_emit_exit(struct emitter *emitter, const struct point *point, uint32_t offset)
{
	const struct capturing *results = point->custom;
	if (results->count)
		emit_event(emitter, results, WORD_EXIT, offset, 0);
	return results->count > 0;
}
