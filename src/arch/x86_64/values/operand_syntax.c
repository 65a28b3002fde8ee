// The operands of static probes: $5, %eax, -20(%rbp), 8(%rax,%rdx,4) and name+8(%rip).
#include <ctype.h>

#include "arch/x86_64/layout/assembler.h"
#include "features/values/convention_arch.h"
#include "features/values/static_probes.h"

enum {
	NO_REGISTER = -1,
	DWARF_RIP = 16,
	VECTOR_COUNT = 16,
};

static int register_named(const char *name, size_t length)
{
	// In the order of DWARF.
	static const char *const names[][4] = {{"rax", "eax", "ax", "al"},  {"rdx", "edx", "dx", "dl"},
					       {"rcx", "ecx", "cx", "cl"},  {"rbx", "ebx", "bx", "bl"},
					       {"rsi", "esi", "si", "sil"}, {"rdi", "edi", "di", "dil"},
					       {"rbp", "ebp", "bp", "bpl"}, {"rsp", "esp", "sp", "spl"}};
	AUTO_FREE char *word = must_strndup(name, length);
	for (size_t i = 0; i < ARRAY_SIZE(names) * 4; i++)
		if (!strcmp(word, names[i / 4][i % 4]))
			return (int)i / 4;
	char *end;
	bool vector = !strncmp(word, "xmm", 3);
	long number = vector || *word == 'r' ? strtol(word + (vector ? 3 : 1), &end, 10) : -1;
	if (vector)
		return number >= 0 && number < VECTOR_COUNT ? DWARF_XMM0 + (int)number : NO_REGISTER;
	if (number >= 8 && number < DWARF_RIP)
		return (int)number;
	return !strcmp(word, "rip") ? DWARF_RIP : NO_REGISTER;
}

// Stays where it is unless there is one.
static int take_register(const char **text)
{
	size_t length = **text == '%' ? strspn(*text + 1, "abcdefghijklmnopqrstuvwxyz0123456789") : 0;
	int reg = length ? register_named(*text + 1, length) : NO_REGISTER;
	*text += reg == NO_REGISTER ? 0 : 1 + length;
	return reg;
}

static bool take(const char **text, char wanted)
{
	bool found = **text == wanted;
	*text += found;
	return found;
}

static uint8_t take_scale(const char **text)
{
	if (!take(text, ',') || !isdigit((uint8_t) * *text))
		return 1;
	char digit = *(*text)++;
	return (uint8_t)(digit - '0');
}

// Numbers and at most one symbol, added up.
static bool take_sum(const struct binary *binary, const char **text, uint64_t *sum, bool *has_symbol)
{
	for (; **text && **text != '('; take(text, '+')) {
		char *end;
		uint64_t term = strtoull(*text, &end, 0);
		if (end == *text) {
			AUTO_FREE char *name = must_strndup(*text, strcspn(*text, "+-("));
			end += strlen(name);
			term = *has_symbol ? 0 : static_probes_find_symbol(binary, name);
			if (!term)
				return false;
			*has_symbol = true;
		}
		*sum += term;
		*text = end;
	}
	return true;
}

bool abi_parse_operand(const struct binary *binary, const char *text, struct probe_operand *operand)
{
	*operand = (struct probe_operand){0};
	int base = take_register(&text), index = NO_REGISTER;
	if (base != NO_REGISTER) {
		operand->base.reg = (uint8_t)base;
		return base != DWARF_RIP && !*text;
	}
	uint64_t sum = 0;
	bool has_symbol = false;
	operand->in_memory = !take(&text, '$');
	if (!*text || !take_sum(binary, &text, &sum, &has_symbol))
		return false;
	if (operand->in_memory && take(&text, '(')) {
		base = take_register(&text);
		index = take(&text, ',') ? take_register(&text) : NO_REGISTER;
		operand->scale = index == NO_REGISTER ? 0 : take_scale(&text);
		operand->index.reg = (uint8_t)MAX(index, 0);
		if (!take(&text, ')') || base > DWARF_RIP || index >= DWARF_RIP || (base == DWARF_RIP && !has_symbol))
			return false;
	}
	if (base == NO_REGISTER || base == DWARF_RIP) {
		operand->base = capture_number(has_symbol ? CAPTURE_ADDRESS : CAPTURE_CONSTANT, sum);
		return !*text && (!has_symbol || sum - binary->start <= binary->end - binary->start);
	}
	operand->base.reg = (uint8_t)base;
	operand->displacement = (int32_t)sum;
	return !*text && (int64_t)sum == operand->displacement && (!has_symbol || binary->fixed_address);
}
