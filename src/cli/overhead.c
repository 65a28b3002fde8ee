#include "cli/overhead.h"

#include <assert.h>
#include <stdio.h>

#include "base/bytes.h"

double overhead_fraction(const struct trace_overhead *overhead)
{
	assert(overhead->own_ns);
	double cost_ns = (double)overhead->probes_ns + (double)overhead->waiting_ns + (double)overhead->paused_ns +
			 (double)overhead->sampling_ns;
	return cost_ns / (double)overhead->own_ns;
}

struct label overhead_slowdown(const struct trace_overhead *overhead)
{
	double ratio = 1 + overhead_fraction(overhead);
	bool is_beyond = ratio >= LARGEST_KNOWN_SLOWDOWN;
	int decimals = ratio < 2 ? 2 : is_beyond ? 0 : 1;
	struct label label;
	snprintf(label.text, sizeof(label.text), "%s%.*fx", is_beyond ? "over " : "", decimals,
		 MIN(ratio, LARGEST_KNOWN_SLOWDOWN));
	return label;
}

char *overhead_describe(const struct trace_overhead *overhead)
{
	const struct {
		uint64_t ns;
		const char *what;
	} parts[] = {
		{overhead->probes_ns, "in probes"},
		{overhead->waiting_ns, "waiting for weft"},
		{overhead->paused_ns, "paused"},
		{overhead->sampling_ns, "sampling"},
	};
	AUTO_VEC byte_vec text = {0};
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		AUTO_FREE char *part = must_format("%s %s, ", label_duration(parts[i].ns).text, parts[i].what);
		if (parts[i].ns)
			bytes_append(&text, part, strlen(part));
	}
	VEC_PUSH(&text, 0);
	return must_format("%sagainst %s of the program's own CPU time", (char *)text.items,
			   label_duration(overhead->own_ns).text);
}
