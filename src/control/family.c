#include "control/family.h"

#include <sys/prctl.h>

#include "base/parallel.h"
#include "base/units.h"
#include "target/agent_link.h"

enum {
	// These are kept with no member on the list, which lacks the newest processes and may miss a daemon as it
	// forks.
	RECENT_LINEAGES = 1024
};

struct error *family_init(struct family *family, bool adopts)
{
	*family = (struct family){.adopts = adopts, .birth = census_now(), .lock = PTHREAD_MUTEX_INITIALIZER};
	if (adopts && prctl(PR_SET_CHILD_SUBREAPER, 1))
		return error_from_errno("cannot arrange to adopt the command's orphans");
	AUTO_VEC census_vec entries = {0};
	TRY(census_take(&entries));
	VEC_EACH(entry, &entries)
		VEC_PUSH(&family->processes, (struct relative){.entry = *entry});
	return NULL;
}

void family_deinit(struct family *family)
{
	VEC_FREE(&family->processes);
	VEC_FREE(&family->lineages);
	map_deinit(&family->claims);
	map_deinit(&family->lineage_by_stack);
}

static uint32_t claim_of(const struct vital_signs *signs)
{
	return (uint32_t)signs->birth & INT32_MAX;
}

void family_claim(struct family *family, pid_t pid, uint64_t agent)
{
	struct vital_signs signs;
	if (!family || !census_examine(pid, &signs))
		return;
	LOCK_SCOPE(&family->lock);
	map_put(&family->claims, (uint64_t)pid, claim_of(&signs));
	if (!agent || !signs.stack_start)
		return;
	uint32_t known = map_get(&family->lineage_by_stack, signs.stack_start);
	if (known != NO_INDEX && family->lineages.items[known].agent == agent)
		return;
	map_put(&family->lineage_by_stack, signs.stack_start, (uint32_t)family->lineages.count);
	VEC_PUSH(&family->lineages, (struct lineage){signs.stack_start, agent});
}

static void drop_claim(struct family *family, pid_t pid)
{
	LOCK_SCOPE(&family->lock);
	map_remove(&family->claims, (uint64_t)pid);
}

void family_disclaim(struct family *family, pid_t pid)
{
	if (!family)
		return;
	drop_claim(family, pid);
	atomic_store(&family->is_scattered, true);
}

static uint32_t find_claim(struct family *family, pid_t pid)
{
	LOCK_SCOPE(&family->lock);
	return map_get(&family->claims, (uint64_t)pid);
}

static bool is_claimed(struct family *family, const struct relative *relative)
{
	return find_claim(family, relative->entry.pid) == claim_of(&relative->signs);
}

bool family_is_alone(struct family *family, const struct relative *relative)
{
	return relative->is_descendant && !relative->signs.has_ended && !is_claimed(family, relative);
}

uint64_t family_inherited_agent(struct family *family, const struct relative *relative)
{
	LOCK_SCOPE(&family->lock);
	uint32_t place = map_get(&family->lineage_by_stack, relative->signs.stack_start);
	return place == NO_INDEX ? 0 : family->lineages.items[place].agent;
}

static struct relative *find(const struct family *family, pid_t pid)
{
	size_t before = COUNT_UP_TO(family->processes.items, family->processes.count, entry.pid, pid);
	struct relative *found = before ? &family->processes.items[before - 1] : NULL;
	return found && found->entry.pid == pid ? found : NULL;
}

// Returns false if it has gone.
static bool examine(struct relative *relative, uint64_t now_ns)
{
	struct vital_signs before = relative->signs;
	if (!census_examine(relative->entry.pid, &relative->signs)) {
		relative->is_descendant = false;
		return false;
	}
	bool is_same = relative->signs.birth == before.birth;
	relative->is_descendant &= is_same;
	if (!is_same || relative->signs.stack_start != before.stack_start)
		relative->since_ns = now_ns;
	return true;
}

// A daemon's parent has gone, so where weft does not adopt it, only its probes tell whose it is.
static bool has_inherited_agent(struct family *family, const struct relative *relative)
{
	uint64_t agent = family_inherited_agent(family, relative);
	return agent && agent_link_peek(relative->entry.pid, agent).is_there;
}

static bool descends(struct family *family, const struct relative *relative)
{
	const struct relative *parent = find(family, relative->signs.parent);
	bool is_adopted =
		family->adopts && relative->signs.parent == getpid() && relative->signs.birth >= family->birth;
	return is_adopted || (parent && parent->is_descendant) || is_claimed(family, relative);
}

// `newcomers` are places in the list. A parent may come after its child there.
static void find_descendants(struct family *family, const index_vec *newcomers)
{
	VEC_EACH(place, newcomers) {
		struct relative *relative = &family->processes.items[*place];
		relative->is_descendant = !family->adopts && has_inherited_agent(family, relative);
	}
	for (bool found = true; found;) {
		found = false;
		VEC_EACH(place, newcomers) {
			struct relative *relative = &family->processes.items[*place];
			if (!relative->is_descendant && descends(family, relative))
				found = relative->is_descendant = true;
		}
	}
}

// Keeps what is known of those that are still listed. Returns whether a descendant is not.
static bool replace_list(struct family *family, const census_vec *entries)
{
	AUTO_VEC typeof(family->processes) next = {0};
	size_t descendants = 0;
	VEC_EACH(entry, entries) {
		const struct relative *known = find(family, entry->pid);
		descendants += known && known->is_descendant;
		VEC_PUSH(&next, known ? *known : (struct relative){.entry = {.pid = entry->pid}});
	}
	VEC_EACH(relative, &family->processes)
		descendants -= relative->is_descendant;
	typeof(next) old = family->processes;
	family->processes = next;
	next = old;
	return descendants != 0;
}

// A claim may be newer than the list, so the process must really have gone.
static void drop_old_claims(struct family *family)
{
	AUTO_VEC index_vec gone = {0};
	LOCK_SCOPE(&family->lock);
	for (size_t i = 0; i < family->claims.capacity; i++) {
		const struct map_slot *slot = &family->claims.slots[i];
		pid_t pid = (pid_t)slot->key;
		if (slot->value_plus_one && !find(family, pid) && getpgid(pid) < 0)
			VEC_PUSH(&gone, (uint32_t)pid);
	}
	VEC_EACH(pid, &gone)
		map_remove(&family->claims, *pid);
}

static void drop_old_lineages(struct family *family)
{
	LOCK_SCOPE(&family->lock);
	size_t count = family->lineages.count, kept = 0;
	if (count < family->processes.count + (size_t)2 * RECENT_LINEAGES)
		return;
	AUTO_FREE bool *has_member = NEW_ARRAY(bool, count);
	VEC_EACH(relative, &family->processes) {
		uint32_t place = map_get(&family->lineage_by_stack, relative->signs.stack_start);
		if (place != NO_INDEX)
			has_member[place] = true;
	}
	map_clear(&family->lineage_by_stack);
	for (size_t i = 0; i < count; i++) {
		if (!has_member[i] && i + RECENT_LINEAGES < count)
			continue;
		map_put(&family->lineage_by_stack, family->lineages.items[i].stack_start, (uint32_t)kept);
		family->lineages.items[kept++] = family->lineages.items[i];
	}
	family->lineages.count = kept;
}

// A process's time passes to the one that waits for it, so the sum seldom falls.
static uint64_t take_cpu_ns(struct family *family)
{
	uint64_t sum_ns = reaped_cpu_ns();
	VEC_EACH(relative, &family->processes)
		if (relative->is_descendant)
			sum_ns += relative->signs.cpu_ns + relative->signs.reaped_cpu_ns;
	// A process that weft has attached to brings the time of its whole life.
	uint64_t before_ns = family->has_cpu_ns || family->adopts ? family->cpu_ns : sum_ns;
	family->cpu_ns = sum_ns;
	family->has_cpu_ns = true;
	return sum_ns - MIN(before_ns, sum_ns);
}

struct family_news family_look(struct family *family)
{
	AUTO_VEC census_vec entries = {0};
	AUTO_VEC index_vec newcomers = {0};
	if (error_discard(census_take(&entries)))
		return (struct family_news){0};
	struct family_news news = {.is_unsettled = replace_list(family, &entries)};
	uint64_t now_ns = monotonic_ns();
	for (uint32_t i = 0; i < entries.count; i++) {
		struct relative *relative = &family->processes.items[i];
		bool is_new = relative->entry.inode != entries.items[i].inode;
		bool was_descendant = relative->is_descendant, had_ended = relative->signs.has_ended;
		relative->entry = entries.items[i];
		if (!is_new && !was_descendant && find_claim(family, relative->entry.pid) == NO_INDEX)
			continue;
		bool is_there = examine(relative, now_ns);
		news.is_unsettled |= !is_there || (relative->signs.has_ended && !had_ended);
		if (is_there && !relative->is_descendant)
			VEC_PUSH(&newcomers, i);
	}
	find_descendants(family, &newcomers);
	// The one that ended may have been the link to a newcomer, which then needs a second look.
	VEC_EACH(place, &newcomers)
		if (news.is_unsettled && !family->processes.items[*place].is_descendant)
			family->processes.items[*place].entry.inode = 0;
	drop_old_claims(family);
	drop_old_lineages(family);
	news.cpu_ns = take_cpu_ns(family);
	return news;
}
