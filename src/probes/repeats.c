#include "probes/repeats.h"

#include "probes/cached.h"
#include "probes/store.h"

enum {
	MOST_GROUPS = 1024,
	MOST_IMAGE_BYTES = 64 << 20,
	// Fewer stubs are written about as fast as they are copied.
	LEAST_STUB_SIZE = 64 << 10,
};

void repeats_deinit(struct repeats *repeats)
{
	VEC_FREE(&repeats->solved);
	VEC_EACH(kept, &repeats->images)
		image_deinit(&kept->image);
	VEC_FREE(&repeats->images);
}

static bool is_same_key(struct cache_key a, struct cache_key b)
{
	return !memcmp(&a, &b, sizeof(a));
}

static bool has_fingerprint(const struct plan *plan)
{
	return plan->settled && !is_same_key(plan->fingerprint, (struct cache_key){0});
}

// Besides laying functions out, solving changes only their flags and the probes of their links.
static struct cache_key take_fingerprint(const struct plan *plan)
{
	struct cache_key key = {{(uintptr_t)plan, plan->revision}};
	AUTO_VEC byte_vec probes = {0};
	for (uint32_t i = 0; i < plan->binary->functions.count; i++) {
		link_vec links = plan->functions[i].has_links ? plan_links(plan, i) : (link_vec){0};
		VEC_EACH(link, &links)
			VEC_PUSH(&probes, link->probe);
	}
	cache_key_add(&key, probes.items, probes.count);
	cache_key_add(&key, plan->functions, plan->binary->functions.count * sizeof(*plan->functions));
	return key;
}

// Returns false if the group has none.
static bool find_key(const struct plan_member *members, size_t count, struct cache_key *key)
{
	*key = (struct cache_key){0};
	for (const struct plan_member *member = members; member < members + count; member++) {
		const struct bitmap *coverage = member->coverage;
		if (!has_fingerprint(member->plan))
			return false;
		cache_key_add(key, &member->plan->fingerprint, sizeof(member->plan->fingerprint));
		if (coverage)
			cache_key_add(key, (const void *)coverage->words,
				      coverage->words ? bitmap_bytes(coverage->size) : 0);
	}
	return true;
}

void repeats_solve(struct repeats *repeats, const struct plan_member *members, size_t count)
{
	struct cache_key key;
	if (find_key(members, count, &key))
		VEC_EACH(solved, &repeats->solved)
			if (is_same_key(*solved, key))
				return;
	// Most plans serve only one process, and are spared the fingerprint.
	AUTO_FREE bool *is_repeated = NEW_ARRAY(bool, count);
	for (size_t i = 0; i < count; i++)
		is_repeated[i] = members[i].plan->is_solved;
	plan_solve_with_cache(members, count);
	for (size_t i = 0; i < count; i++)
		if (!members[i].coverage)
			members[i].plan->fingerprint =
				is_repeated[i] ? take_fingerprint(members[i].plan) : (struct cache_key){0};
	if (repeats->solved.count == MOST_GROUPS)
		repeats->solved.count = 0;
	if (find_key(members, count, &key))
		VEC_PUSH(&repeats->solved, key);
}

static uint64_t bytes_of(const struct image *image)
{
	return image->size + VEC_BYTES(&image->patches);
}

static int compare_patches(const void *a, const void *b)
{
	return COMPARE(((const struct patch *)a)->address, ((const struct patch *)b)->address);
}

// Returns NULL if there is no room for it.
static const struct image *obtain_image(struct repeats *repeats, struct image_spec spec)
{
	VEC_EACH(kept, &repeats->images) {
		if (kept->spec.plan != spec.plan)
			continue;
		if (is_same_key(kept->fingerprint, spec.plan->fingerprint) && kept->spec.address == spec.address &&
		    kept->spec.style == spec.style)
			return &kept->image;
		repeats->image_bytes -= bytes_of(&kept->image);
		image_deinit(&kept->image);
		*kept = VEC_POP(&repeats->images);
		break;
	}
	if (repeats->image_bytes + image_size(spec.plan, spec.style) > MOST_IMAGE_BYTES)
		return NULL;
	struct kept_image kept = {.spec = spec, .fingerprint = spec.plan->fingerprint};
	image_init(&kept.image, spec);
	kept.spec.set = NULL;
	VEC_SORT(&kept.image.patches, compare_patches);
	repeats->image_bytes += bytes_of(&kept.image);
	VEC_PUSH(&repeats->images, kept);
	return &VEC_LAST(&repeats->images).image;
}

struct error *repeats_write_image(struct repeats *repeats, struct image_spec spec, struct image_sink *sink)
{
	const struct plan *plan = spec.plan;
	bool is_worthwhile =
		has_fingerprint(plan) && plan->purpose != PLAN_TO_DEMOTE && plan->stub_size >= LEAST_STUB_SIZE;
	const struct image *image = is_worthwhile && !spec.set->states ? obtain_image(repeats, spec) : NULL;
	return image ? image_copy(image, sink) : image_write(spec, sink);
}
