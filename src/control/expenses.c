#include "control/expenses.h"

#include <time.h>

#include "base/units.h"
#include "target/census.h"

static const uint64_t READING_INTERVAL_NS = 50 * NS_PER_MS;

// Returns how much the figure has grown.
static uint64_t raise_to(uint64_t *figure, uint64_t value)
{
	uint64_t growth = value - MIN(*figure, value);
	*figure += growth;
	return growth;
}

// 0 once the process has gone.
static uint64_t childrens_cpu_ns(const struct cpu_meter *meter)
{
	struct vital_signs signs;
	return meter->is_root && census_examine(meter->pid, &signs) ? signs.reaped_cpu_ns : 0;
}

void cpu_meter_init(struct cpu_meter *meter, pid_t pid, bool is_root)
{
	*meter = (struct cpu_meter){.pid = pid, .is_root = is_root, .read_ns = monotonic_ns()};
	meter->own_ns = process_cpu_ns(meter->pid);
	meter->reaped_ns = childrens_cpu_ns(meter);
}

void cpu_meter_read(struct cpu_meter *meter, struct expenses *expenses, bool is_last)
{
	uint64_t now_ns = monotonic_ns();
	if (!is_last && now_ns - meter->read_ns < READING_INTERVAL_NS)
		return;
	meter->read_ns = now_ns;
	uint64_t own_ns = raise_to(&meter->own_ns, process_cpu_ns(meter->pid));
	uint64_t reaped_ns = raise_to(&meter->reaped_ns, childrens_cpu_ns(meter));
	atomic_fetch_add(&expenses->own_cpu_ns, own_ns);
	if (meter->is_root)
		atomic_fetch_add(&expenses->tree_cpu_ns, own_ns + reaped_ns);
}

uint64_t expenses_cpu_ns(const struct expenses *expenses, uint64_t reaped_ns)
{
	uint64_t seen_ns = MAX(atomic_load(&expenses->own_cpu_ns), atomic_load(&expenses->tree_cpu_ns));
	return MAX(seen_ns, reaped_ns);
}
