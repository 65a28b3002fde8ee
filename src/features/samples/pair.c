#include "features/samples/pair.h"

#include "base/map.h"
#include "base/memory.h"

enum {
	MOST_REFUSED = 1 << 12
};

struct pair {
	struct sampler sampler;
	struct sampler *perf, *ptrace;
	struct map pythons;         // by pid
	struct map refused_threads; // perf's samples will have to do for these
};

struct middleman {
	struct sample_consumer consumer;
	struct pair *pair;
	struct sample_consumer *next;
};

static struct error *watch(struct sampler *sampler, pid_t pid, uint64_t agent_start, bool inherited)
{
	struct sampler *perf = ((struct pair *)sampler)->perf;
	return perf->watch(perf, pid, agent_start, inherited);
}

static struct error *follow_python(struct sampler *sampler, pid_t pid, uint64_t agent_start,
				   const struct python_layout *layout)
{
	struct pair *pair = (struct pair *)sampler;
	map_remove(&pair->pythons, (uint64_t)pid);
	if (!layout)
		return NULL;
	TRY(pair->ptrace->watch(pair->ptrace, pid, agent_start, false));
	map_put(&pair->pythons, (uint64_t)pid, 0);
	return pair->ptrace->follow_python(pair->ptrace, pid, agent_start, layout);
}

static void take_perfs(struct sample_consumer *consumer, const struct raw_sample *sample)
{
	const struct middleman *middleman = (struct middleman *)consumer;
	struct raw_sample marked = *sample;
	marked.is_spare = map_get(&middleman->pair->pythons, sample->pid) != NO_INDEX &&
			  map_get(&middleman->pair->refused_threads, sample->tid) == NO_INDEX;
	middleman->next->take_sample(middleman->next, &marked);
}

static void take_change(struct sample_consumer *consumer, const struct raw_change *change)
{
	const struct middleman *middleman = (struct middleman *)consumer;
	middleman->next->take_change(middleman->next, change);
}

static void take_ptraces(struct sample_consumer *consumer, const struct raw_sample *sample)
{
	const struct middleman *middleman = (struct middleman *)consumer;
	bool was_covered = map_get(&middleman->pair->refused_threads, sample->tid) != NO_INDEX;
	map_remove(&middleman->pair->refused_threads, sample->tid);
	if (!was_covered && map_get(&middleman->pair->pythons, sample->pid) != NO_INDEX)
		middleman->next->take_sample(middleman->next, sample);
}

static void take_refusal(struct sample_consumer *consumer, uint32_t tid)
{
	struct pair *pair = ((struct middleman *)consumer)->pair;
	if (pair->refused_threads.count >= MOST_REFUSED)
		map_clear(&pair->refused_threads);
	map_put(&pair->refused_threads, tid, 0);
}

static uint64_t poll_both(struct sampler *sampler, struct sample_consumer *consumer)
{
	struct pair *pair = (struct pair *)sampler;
	struct middleman middleman = {
		.consumer = {.take_sample = take_perfs, .take_change = take_change, .take_refusal = take_refusal},
		.pair = pair,
		.next = consumer,
	};
	uint64_t lost = pair->perf->poll(pair->perf, &middleman.consumer);
	middleman.consumer.take_sample = take_ptraces;
	lost += pair->ptrace->poll(pair->ptrace, &middleman.consumer);
	sampler->put_off = pair->ptrace->put_off;
	sampler->left_native = pair->ptrace->refused;
	return lost;
}

static void destroy(struct sampler *sampler)
{
	struct pair *pair = (struct pair *)sampler;
	pair->perf->destroy(pair->perf);
	pair->ptrace->destroy(pair->ptrace);
	map_deinit(&pair->pythons);
	map_deinit(&pair->refused_threads);
	free(pair);
}

struct sampler *pair_create(struct sampler *perf, struct sampler *ptrace)
{
	struct pair *pair = NEW(struct pair);
	*pair = (struct pair){.sampler = *perf, .perf = perf, .ptrace = ptrace};
	pair->sampler.needs_guards = true;
	pair->sampler.watch = watch;
	pair->sampler.follow_python = follow_python;
	pair->sampler.poll = poll_both;
	pair->sampler.destroy = destroy;
	return &pair->sampler;
}
