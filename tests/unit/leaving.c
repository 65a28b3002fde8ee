// What leaving does to a thread that it catches in a probe, and the search of generated code that makes weft leave.
#include "unit.h"

#include "arch/x86_64/layout/templates.h"
#include "arch/x86_64/protocol/stub_area.h"
#include "protocol/arch.h"
#include "target/arch.h"

enum {
	AREA = 0x100000,
	CODE = 0x400000,
	CALL_OFFSET = 0x40,
	AGENT = 0x800000,
	STACK = 0x7ff000,
	RETURN_INSTRUCTION = 0x900000
};

// The probe bodies, and one stub: an entry probe that rides on a call.
struct stubs {
	byte_vec bytes;
	struct stub_area_entry entry;
	uint32_t rider;
};

static const struct stub_area_header *header_of(const struct stubs *stubs)
{
	return (const struct stub_area_header *)stubs->bytes.items;
}

static void stubs_init(struct stubs *stubs)
{
	const struct stub_area_header *template = &plain_template;
	*stubs = (struct stubs){.rider = template->bodies_end};
	bytes_append(&stubs->bytes, template, template->bodies_end);
	uint32_t runs = (uint32_t)align_up(stubs->rider + THUNK_SIZE + JUMP_SIZE, sizeof(struct run));
	VEC_EXTEND_TO(&stubs->bytes, runs);
	struct run table[] = {
		{.stub_offset = stubs->rider & RUN_OFFSET_MASK, .code_offset = CALL_OFFSET, .kind = RUN_CALLED},
		{.stub_offset = runs & RUN_OFFSET_MASK}};
	bytes_append(&stubs->bytes, table, sizeof(table));
	struct stub_area_header *header = (struct stub_area_header *)stubs->bytes.items;
	header->runs = runs;
	header->run_count = 1;
	stubs->entry = (struct stub_area_entry){
		.start = AREA, .size = stubs->bytes.count, .code_start = CODE, .code_size = 4096};
}

static bool leave_from(const struct stubs *stubs, uint32_t offset, bool has_shadow_stack, struct cpu *original)
{
	struct cpu cpu = {.registers = {.rip = AREA + offset, .rsp = STACK, .orig_rax = UINT64_MAX}}, settled;
	struct departure departure = {.agent = &(struct agent_header){0},
				      .agent_start = AGENT,
				      .probe = &(struct probe_state){0},
				      .map = {&stubs->entry, stubs->bytes.items},
				      .heading = AREA + offset,
				      .return_instruction = RETURN_INSTRUCTION,
				      .has_shadow_stack = has_shadow_stack};
	return cpu_leave_stubs(&cpu, &departure, &settled, original);
}

TEST(a_return_is_left_to_a_real_instruction)
{
	struct stubs stubs;
	stubs_init(&stubs);
	for (enum body body = BODY_RETURN; body <= BODY_SILENT_RETURN; body++) {
		const struct body_offsets *marks = &header_of(&stubs)->bodies[body];
		assert_true(marks->limit > marks->start);
		for (uint32_t offset = marks->start; offset < marks->limit; offset++) {
			struct cpu original;
			assert_true(leave_from(&stubs, offset, true, &original));
			assert_int_equal(cpu_pc(&original), RETURN_INSTRUCTION);
			assert_int_equal(cpu_sp(&original), STACK);
		}
	}
	VEC_FREE(&stubs.bytes);
}

TEST(a_call_is_taken_back_only_without_a_shadow_stack)
{
	struct stubs stubs;
	struct cpu original;
	stubs_init(&stubs);
	assert_true(leave_from(&stubs, stubs.rider, false, &original));
	assert_int_equal(cpu_pc(&original), CODE + CALL_OFFSET);
	assert_int_equal(cpu_sp(&original), STACK + 8);
	assert_false(leave_from(&stubs, stubs.rider, true, &original));
	assert_int_equal(cpu_pc(&original), AREA + stubs.rider);
	assert_int_equal(cpu_sp(&original), STACK);
	VEC_FREE(&stubs.bytes);
}

TEST(the_gs_base_is_found_wherever_it_lies)
{
	static const struct {
		const char *bytes;
		bool uses;
	} cases[] = {
		{"\xf3\x48\x0f\xae\xdf", true},  // wrgsbase %rdi
		{"\xf3\x49\x0f\xae\xc9", true},  // rdgsbase %r9
		{"\xf3\x0f\xae\xd8", true},      // wrgsbase %eax
		{"\xf3\x48\x0f\xae\xd7", false}, // wrfsbase %rdi
		{"\xf3\x48\x0f\xae\xe8", false}, // incsspq %rax
		{"\x48\x0f\xae\xdf", false},
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		size_t length = strlen(cases[i].bytes);
		for (size_t size = length; size < 32; size++) {
			for (size_t at = 0; at + length <= size; at++) {
				AUTO_FREE uint8_t *code = memset(must_calloc(size, 1), 0xae, size);
				memcpy(code + at, cases[i].bytes, length);
				assert_int_equal(generated_uses_thread_register(code, size), cases[i].uses);
			}
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_return_is_left_to_a_real_instruction),
		cmocka_unit_test(a_call_is_taken_back_only_without_a_shadow_stack),
		cmocka_unit_test(the_gs_base_is_found_wherever_it_lies),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
