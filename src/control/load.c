#include "control/load.h"

struct load *load_copy(const struct load *original)
{
	struct load *load = NEW(struct load);
	*load = *original;
	load->staging = (struct staging){0};
	load->image = (struct image){0};
	VEC_EACH(patch, &original->image.patches)
		VEC_PUSH(&load->image.patches, *patch);
	load->planned_coverage = bitmap_copy(&original->planned_coverage);
	load->live = probe_set_copy(&original->live, original->module->plan);
	size_t places_size = load->module->table.function_count * sizeof(*load->places);
	if (original->places)
		load->places = memcpy(must_realloc(NULL, places_size, 1), original->places, places_size);
	return load;
}

void load_destroy(struct load *load)
{
	bitmap_deinit(&load->planned_coverage);
	probe_set_deinit(&load->live);
	image_deinit(&load->image);
	free(load->places);
	VEC_FREE(&load->staging.addresses);
	free(load);
}
