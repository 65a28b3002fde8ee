#include "unit.h"

#include <Zydis/Zydis.h>

#include "instructions/arch.h"

// Each instruction teaches a form, and then its later bytes change: the form may not depend on those.
TEST(remembered_forms_agree_with_the_decoder)
{
	struct random random = {5};
	size_t hits = 0;
	uint8_t bytes[ZYDIS_MAX_INSTRUCTION_LENGTH] = {0};
	for (unsigned round = 0; round < 300000; round++) {
		for (size_t i = round % 4 ? 1 + random_below(&random, 5) : 0; i < sizeof(bytes); i++)
			bytes[i] = (uint8_t)random_u64(&random);
		union form remembered = forms_find(bytes, sizeof(bytes)),
			   decoded = instruction_learn(bytes, sizeof(bytes));
		if (remembered.known)
			assert_int_equal(remembered.bits, decoded.bits);
		hits += remembered.known;
	}
	assert_true(hits > 100000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {cmocka_unit_test(remembered_forms_agree_with_the_decoder)};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
