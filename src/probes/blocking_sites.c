#include "probes/blocking_sites.h"

#include "code/cached.h"
#include "instructions/arch.h"
#include "probes/requests.h"
#include "probes/store.h"
#include "protocol/blocking_calls.h"

static void search(struct plan *plan, blocking_site_vec *found)
{
	AUTO_VEC syscall_site_vec sites = {0};
	// Every function that may hold a system call has been decoded, in the search for hooks.
	for (uint32_t i = 0; i < plan->binary->functions.count; i++) {
		const struct function *function = &plan->binary->functions.items[i];
		sites.count = 0;
		if (!plan->functions[i].has_syscall || function->opaque || function->in_blob)
			continue;
		struct code code = plan_code(plan, i);
		// Where code of no known bounds does not all decode, what looks like a system call may be data.
		if (function->uncharted && code.irregular)
			continue;
		code_syscalls(plan->binary, i, &code, &sites);
		VEC_EACH(site, &sites)
			if (site->number < 0 || syscall_can_block((uint64_t)site->number))
				VEC_PUSH(found, (struct blocking_site){.function = i, .offset = site->offset});
	}
}

// To decode the C library's few hundred again would take a third of weft's time to start.
void blocking_sites_find(struct plan *plan, blocking_site_vec *found)
{
	const struct binary *binary = plan->binary;
	if (plan->untraceable)
		return;
	bool is_kept = binary->cache && cached_is_large(binary);
	struct cache_key key = binary->key;
	cache_key_add(&key, "blocking sites", strlen("blocking sites"));
	struct cache_part part;
	if (is_kept && cache_read(binary->cache, key, &part, 1)) {
		VEC_ADOPT(found, part.bytes, part.size);
		return;
	}
	search(plan, found);
	if (is_kept)
		cache_write(binary->cache, key, &(struct cache_part){found->items, VEC_BYTES(found)}, 1);
}

void blocking_sites_enclose(struct plan *plan, uint32_t word)
{
	AUTO_VEC blocking_site_vec sites = {0};
	blocking_sites_find(plan, &sites);
	VEC_EACH(site, &sites) {
		struct point point = {.word = word, .offset = site->offset, .place = POINT_AT_OFFSET};
		plan_add_point(plan, site->function, point, false);
		point.place = POINT_AFTER_OFFSET;
		plan_add_point(plan, site->function, point, false);
	}
}
