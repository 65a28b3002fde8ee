// Random functions compute the same with probes as without, and the probes report their calls. Both versions run
// here, at one address.
#include "random_code.h"

#include <asm/prctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "arch/x86_64/probe_state.h"
#include "probes/create.h"
#include "probes/image.h"
#include "probes/plan.h"
#include "probes/requests.h"
#include "probes/selection.h"
#include "probes/solve.h"
#include "probes/store.h"
#include "protocol/pool.h"

enum {
	PROGRAMS = 2000,
	RUNS_PER_FUNCTION = 4,
	LOOP_LIMIT = 6,
	STUB_ADDRESS = DATA_ADDRESS + 0x1000,
	STUB_SIZE = 0x20000,
	AREA_SIZE = STUB_ADDRESS + STUB_SIZE,
	// Carry, parity, zero, sign and overflow: every instruction that is generated defines these or leaves them.
	DEFINED_FLAGS = 0x8c5,
};

struct machine {
	uint64_t rax, rcx, rdx, rsi, rdi, loops_left, weight, flags;
	uint8_t data[DATA_SIZE];
};

struct bench {
	uint8_t *area;
	struct probe_state *probe;
	uint64_t seed, selected, traced, calls;
	uint64_t orders[PAGES_IN_ANY_ORDER + 1];
};

struct program {
	struct random_code code;
	uint32_t weights[FUNCTION_COUNT]; // 0 for a function that is not selected
	struct binary binary;
	struct plan *plan;
	struct image image;
	bool all_traced;
};

static void describe_binary(struct binary *binary, const struct random_code *code)
{
	uint64_t end = CODE_ADDRESS + code->size;
	*binary = (struct binary){.name = "random",
				  .bytes = code->bytes,
				  .size = code->size,
				  .end = end,
				  .code_start = CODE_ADDRESS,
				  .code_end = end,
				  .has_sections = true};
	VEC_PUSH(&binary->segments, (struct segment){CODE_ADDRESS, 0, code->size, code->size, true});
	VEC_PUSH(&binary->code, (struct code_range){CODE_ADDRESS, end});
	for (uint32_t i = 0; i < FUNCTION_COUNT; i++) {
		uint32_t offset = code->functions[i].offset, size = code->functions[i].size,
			 limit = i + 1 < FUNCTION_COUNT ? code->functions[i + 1].offset : code->size;
		VEC_PUSH(&binary->symbols, (struct symbol){CODE_ADDRESS + offset, "f", size});
		VEC_PUSH(&binary->functions,
			 (struct function){CODE_ADDRESS + offset, size, limit - offset, i, NO_INDEX});
	}
}

static void program_init(struct program *program, struct bench *bench, struct random *random)
{
	bool select_all = random_below(random, 2);
	for (uint32_t i = 0; i < FUNCTION_COUNT; i++)
		program->weights[i] = select_all || random_below(random, 2) ? 1 + random_below(random, 1000) : 0;
	random_code_init(&program->code, random, program->weights);
	describe_binary(&program->binary, &program->code);
	AUTO(selection_deinit) struct selection selection;
	selection_init(&selection);
	program->plan = plan_create(&program->binary, &selection);
	for (uint32_t i = 0; i < FUNCTION_COUNT; i++)
		if (program->weights[i])
			plan_select(program->plan, i);
	plan_solve(&(struct plan_member){program->plan}, 1);
	image_init(&program->image, (struct image_spec){.plan = program->plan,
							.set = &(struct probe_set){0},
							.style = random_below(random, 2),
							.address = STUB_ADDRESS});
	assert_true(program->image.size <= STUB_SIZE);
	program->all_traced = true;
	for (uint32_t i = 0; i < FUNCTION_COUNT; i++) {
		bench->selected += program->weights[i] != 0;
		bench->traced += plan_traces(program->plan, i);
		program->all_traced &= !program->weights[i] || plan_traces(program->plan, i);
	}
}

static void program_deinit(struct program *program)
{
	image_deinit(&program->image);
	plan_destroy(program->plan);
	VEC_FREE(&program->binary.segments);
	VEC_FREE(&program->binary.code);
	VEC_FREE(&program->binary.symbols);
	VEC_FREE(&program->binary.functions);
}

static void install(struct bench *bench, const struct program *program, bool patched)
{
	memcpy(bench->area + CODE_ADDRESS, program->code.bytes, program->code.size);
	if (!patched)
		return;
	memcpy(bench->area + STUB_ADDRESS, program->image.stubs, program->image.size);
	VEC_EACH(patch, &program->image.patches)
		memcpy(bench->area + patch->address, patch->bytes, patch->size);
}

static struct machine execute(struct bench *bench, uint64_t address, struct machine machine)
{
	memcpy(bench->area + DATA_ADDRESS, machine.data, DATA_SIZE);
	bench->probe->cursor = bench->probe->block + BLOCK_HEADER_SIZE;
	uint64_t target_then_flags = (uint64_t)bench->area + address;
	__asm__ volatile("mov %[loops], %%r8; mov %[weight], %%r9;"
			 "lea -128(%%rsp), %%rsp;" // past the red zone
			 "cmp %%rsi, %%rdi; call *%[both]; pushf; pop %[both];"
			 "lea 128(%%rsp), %%rsp;"
			 "mov %%r8, %[loops]; mov %%r9, %[weight]"
			 : "+a"(machine.rax), "+c"(machine.rcx), "+d"(machine.rdx), "+S"(machine.rsi),
			   "+D"(machine.rdi), [loops] "+r"(machine.loops_left), [weight] "+r"(machine.weight),
			   [both] "+r"(target_then_flags)
			 :
			 : "r8", "r9", "r10", "cc", "memory");
	machine.flags = target_then_flags & DEFINED_FLAGS;
	memcpy(machine.data, bench->area + DATA_ADDRESS, DATA_SIZE);
	return machine;
}

// Every entry is a call that was made, and not a loop, and an exit at the same depth ends it.
static void check_events(struct bench *bench, const struct program *program, uint64_t expected_weight)
{
	AUTO_VEC index_vec open = {0};
	uint64_t weight = 0;
	for (const struct slot *slot = (const struct slot *)(bench->probe->block + BLOCK_HEADER_SIZE);
	     (uint64_t)slot < bench->probe->cursor; slot++) {
		if (WORD_KIND(slot->word) == WORD_ENTER) {
			assert_true(WORD_DETAIL(slot->word) < FUNCTION_COUNT);
			weight += program->weights[WORD_DETAIL(slot->word)];
			bench->calls++;
			VEC_PUSH(&open, slot->sp);
		}
		bool ends = slot->word == WORD_EXIT || slot->word == WORD_TAIL_BLIND;
		while (ends && open.count && VEC_LAST(&open) == slot->sp)
			open.count--;
	}
	if (open.count)
		fail_msg("seed %lu: %zu calls have no exit", bench->seed, open.count);
	if (program->all_traced ? weight != expected_weight : weight > expected_weight)
		fail_msg("seed %lu: the entries are not the calls that were made", bench->seed);
}

static struct machine random_start(const struct program *program, uint32_t function, struct random *random)
{
	struct machine start = {.loops_left = LOOP_LIMIT, .weight = program->weights[function]};
	uint64_t *registers[] = {&start.rax, &start.rcx, &start.rdx, &start.rsi, &start.rdi};
	for (size_t i = 0; i < ARRAY_SIZE(registers); i++)
		*registers[i] = random_magnitude(random, random_below(random, 2) ? 64 : 2);
	for (size_t i = 0; i < DATA_SIZE; i++)
		start.data[i] = (uint8_t)(start.rax + i * 37);
	return start;
}

static void compare_runs(struct bench *bench, const struct program *program, uint32_t function, struct random *random)
{
	struct machine start = random_start(program, function, random);
	uint64_t address = program->binary.functions.items[function].address;
	install(bench, program, false);
	struct machine plain = execute(bench, address, start);
	install(bench, program, true);
	struct machine patched = execute(bench, address, start);
	if (memcmp(&plain, &patched, sizeof(plain)) != 0)
		fail_msg("seed %lu: function %u behaves differently with probes", bench->seed, function);
	check_events(bench, program, plain.weight);
}

// As if a page began at `boundary`.
static enum page_order order_around(const struct program *program, uint32_t function, uint64_t boundary)
{
	uint64_t shift = align_up(boundary, MACHINE_PAGE_SIZE) - boundary;
	struct segment segment = program->binary.segments.items[0];
	struct function moved = program->binary.functions.items[function];
	segment.address += shift;
	moved.address += shift;
	struct binary shifted = {.bytes = program->binary.bytes, .size = program->binary.size};
	shifted.segments = (typeof(shifted.segments)){.items = &segment, .count = 1};
	shifted.functions = (function_vec){.items = &moved, .count = 1};
	struct layout layout = plan_layout(program->plan, function, program->plan->functions[function].layout);
	return layout_page_order(&layout, &shifted, 0);
}

static void restore_one_side(struct bench *bench, const struct program *program, uint32_t function, uint64_t boundary,
			     bool below)
{
	AUTO_FREE struct image_place *places = image_places(program->plan, 0);
	AUTO(stub_writer_deinit) struct stub_writer writer = {0};
	struct image_spec spec = {.plan = program->plan, .set = &(struct probe_set){0}, .address = STUB_ADDRESS};
	image_revise(spec, function, places[function], &writer);
	VEC_EACH(patch, &writer.patches)
		for (uint64_t at = patch->address; at < patch->address + patch->size; at++)
			if ((at < boundary) == below)
				bench->area[at] = program->code.bytes[at - CODE_ADDRESS];
}

// weft may be killed between any two pages of a function that it is unpatching.
static void compare_half_restored(struct bench *bench, const struct program *program, uint32_t function,
				  struct random *random)
{
	const struct function *bounds = &program->binary.functions.items[function];
	if (!program->plan->functions[function].layout || program->plan->functions[function].near_loan)
		return;
	uint64_t boundary = bounds->address + random_below(random, bounds->size);
	enum page_order order = order_around(program, function, boundary);
	bench->orders[order]++;
	if (order == PAGES_IN_NO_ORDER)
		return;
	struct machine start = random_start(program, function, random);
	install(bench, program, false);
	struct machine plain = execute(bench, bounds->address, start);
	install(bench, program, true);
	bool below = order == PAGES_IN_ANY_ORDER ? random_below(random, 2) : order == PAGES_UPWARDS;
	restore_one_side(bench, program, function, boundary, below);
	struct machine half = execute(bench, bounds->address, start);
	if (memcmp(&plain, &half, sizeof(plain)) != 0)
		fail_msg("seed %lu: function %u behaves differently when half restored", bench->seed, function);
}

TEST(probes_change_nothing)
{
	// One run's events fit in one block, so the agent is never needed.
	AUTO_FREE uint8_t *blocks = must_calloc(2, BLOCK_SIZE);
	AUTO_FREE struct probe_state *probe = must_calloc(1, PROBE_AREA_SIZE);
	probe->block = align_up((uint64_t)blocks, BLOCK_SIZE);
	struct bench bench = {
		mmap(NULL, AREA_SIZE, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), probe};
	assert_ptr_not_equal(bench.area, MAP_FAILED);
	assert_int_equal(syscall(SYS_arch_prctl, ARCH_SET_GS, probe), 0);
	for (bench.seed = 1; bench.seed <= PROGRAMS; bench.seed++) {
		struct random random = {bench.seed};
		AUTO(program_deinit) struct program program;
		program_init(&program, &bench, &random);
		for (uint32_t run = 0; run < FUNCTION_COUNT * RUNS_PER_FUNCTION; run++) {
			compare_runs(&bench, &program, run % FUNCTION_COUNT, &random);
			compare_half_restored(&bench, &program, run % FUNCTION_COUNT, &random);
		}
	}
	munmap(bench.area, AREA_SIZE);
	// Refusing to patch would pass all of the above.
	print_message("%lu of %lu functions traced, %lu calls\n", bench.traced, bench.selected, bench.calls);
	assert_true(bench.traced > bench.selected * 9 / 10 && bench.calls > bench.traced);
	for (size_t i = 0; i < ARRAY_SIZE(bench.orders); i++)
		assert_true(bench.orders[i] > 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {cmocka_unit_test(probes_change_nothing)};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
