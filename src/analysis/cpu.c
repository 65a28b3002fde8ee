#include "analysis/cpu.h"

#include <math.h>

// An estimate, while it is being worked out.
struct figure {
	double ns, error_ns;
};

void tally_add(struct tally *tally, uint64_t ns)
{
	tally->count++;
	tally->ns += ns;
	tally->squares += (unsigned __int128)ns * ns;
}

void tally_merge(struct tally *sum, const struct tally *other)
{
	sum->count += other->count;
	sum->ns += other->ns;
	sum->squares += other->squares;
}

static uint64_t round_ns(double ns)
{
	return (uint64_t)llround(fmin(fmax(ns, 0), 0x1p62));
}

// Twice the standard deviation of a Poisson count.
static double noise_ns(const struct tally *tally)
{
	return 2 * sqrt((double)tally->squares);
}

// That is too little for a small count, and nothing for a count of 0. Two imagined samples mend both.
static struct figure figure_of(const struct tally *tally, uint64_t period_ns)
{
	double imagined = 2 * (double)period_ns * (double)period_ns;
	return (struct figure){.ns = (double)tally->ns, .error_ns = 2 * sqrt((double)tally->squares + imagined)};
}

struct cpu_time tally_time(const struct tally *tally, uint64_t period_ns)
{
	return (struct cpu_time){.ns = tally->ns, .error_ns = round_ns(figure_of(tally, period_ns).error_ns)};
}

void cpu_summary_add(struct cpu_summary *summary, const struct cpu_sample *sample)
{
	tally_add(sample->flags & SAMPLE_IN_WEFT ? &summary->weft : &summary->program, sample->ns);
}

void cpu_summary_merge(struct cpu_summary *sum, const struct cpu_summary *other)
{
	tally_merge(&sum->program, &other->program);
	tally_merge(&sum->weft, &other->weft);
}

uint64_t cpu_summary_period_ns(const struct cpu_summary *summary, const struct trace *trace)
{
	uint64_t count = summary->program.count + summary->weft.count;
	if (count)
		return (summary->program.ns + summary->weft.ns) / count;
	return NS_PER_S / MAX(trace->start.sample_hz, 1);
}

void function_cpu_merge(struct function_cpu *sum, const struct function_cpu *other)
{
	tally_merge(&sum->own, &other->own);
	tally_merge(&sum->total, &other->total);
	tally_merge(&sum->own_outside, &other->own_outside);
	tally_merge(&sum->callees, &other->callees);
	sum->weft_ns += other->weft_ns;
}

static struct tally tally_without(const struct tally *whole, const struct tally *part)
{
	return (struct tally){
		.count = whole->count - part->count,
		.ns = whole->ns - part->ns,
		.squares = whole->squares - part->squares,
	};
}

// The function's own time within its calls, by the probes. They cannot tell it from that of its untimed callees.
static struct figure figure_of_probes(const struct function_cpu *cpu, const struct probed_time *probed,
				      uint64_t period_ns)
{
	double callees_error_ns = fmin(figure_of(&cpu->callees, period_ns).error_ns, (double)probed->ns);
	return (struct figure){
		.ns = fmax((double)probed->ns - (double)cpu->callees.ns, 0),
		.error_ns = hypot((double)probed->error_ns, callees_error_ns),
	};
}

// By three standard deviations: chance alone should hardly ever overrule the probes.
static bool disagree(struct figure probes, struct figure samples)
{
	return fabs(probes.ns - samples.ns) > probes.error_ns + 1.5 * samples.error_ns;
}

int64_t function_cpu_unexplained_ns(const struct function_cpu *cpu, const struct probed_time *probed,
				    uint64_t period_ns)
{
	struct tally inside = tally_without(&cpu->own, &cpu->own_outside);
	struct figure probes = figure_of_probes(cpu, probed, period_ns);
	struct figure samples = figure_of(&inside, period_ns);
	if (probes.ns > samples.ns && disagree(probes, samples))
		return 0;
	return (int64_t)(probed->ns + probed->cost_ns - inside.ns - cpu->callees.ns - cpu->weft_ns);
}

// Each counts by the inverse of its variance. The probes' error is a bias and not chance, so the errors simply add.
static struct figure weigh(struct figure a, struct figure b)
{
	double a_variance = a.error_ns * a.error_ns;
	double b_variance = b.error_ns * b.error_ns;
	if (a_variance + b_variance == 0)
		return a;
	double a_weight = b_variance / (a_variance + b_variance);
	return (struct figure){
		.ns = a_weight * a.ns + (1 - a_weight) * b.ns,
		.error_ns = a_weight * a.error_ns + (1 - a_weight) * b.error_ns,
	};
}

static struct figure estimate_self(const struct function_cpu *cpu, const struct probed_time *probed, uint64_t period_ns,
				   uint64_t unexplained_ns)
{
	if (!probed)
		return figure_of(&cpu->own, period_ns);
	struct tally inside = tally_without(&cpu->own, &cpu->own_outside);
	struct figure probes = figure_of_probes(cpu, probed, period_ns);
	struct figure samples = figure_of(&inside, period_ns);
	if (disagree(probes, samples))
		return figure_of(&cpu->own, period_ns);
	probes.error_ns += fmin((double)unexplained_ns, probes.ns);
	struct figure both = weigh(probes, samples);
	return (struct figure){
		.ns = both.ns + (double)cpu->own_outside.ns,
		.error_ns = hypot(both.error_ns, noise_ns(&cpu->own_outside)),
	};
}

void function_cpu_conclude(struct function_cpu *cpu, const struct probed_time *probed, uint64_t period_ns,
			   uint64_t unexplained_ns)
{
	struct figure self = estimate_self(cpu, probed, period_ns, unexplained_ns);
	struct tally below = tally_without(&cpu->total, &cpu->own);
	cpu->best_self = (struct cpu_time){.ns = round_ns(self.ns), .error_ns = round_ns(self.error_ns)};
	// Its callees may have had time though they had no sample.
	double below_error_ns = figure_of(&below, period_ns).error_ns;
	cpu->best_total = (struct cpu_time){
		.ns = cpu->best_self.ns + below.ns,
		.error_ns = round_ns(hypot(self.error_ns, below_error_ns)),
	};
}
