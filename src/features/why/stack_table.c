#include "features/why/stack_table.h"

#include "trace/places.h"

uint32_t stack_table_push(struct stack_table *table, uint32_t stack, uint32_t function)
{
	return places_obtain_frame(&table->frames, &table->frame_by_key, stack, function);
}

uint32_t stack_table_adopt(struct stack_table *table, struct wait_stack stack)
{
	VEC_EXTEND_TO(&table->by_source, (size_t)stack.top + 1);
	AUTO_VEC index_vec new_frames = {0};
	uint32_t at = stack.top;
	for (; at && !table->by_source.items[at]; at = stack.frames[at - 1].caller)
		VEC_PUSH(&new_frames, at);
	uint32_t adopted = table->by_source.items[at];
	while (new_frames.count) {
		at = VEC_POP(&new_frames);
		adopted = table->by_source.items[at] = stack_table_push(table, adopted, stack.frames[at - 1].function);
	}
	return adopted;
}

void stack_table_deinit(struct stack_table *table)
{
	VEC_FREE(&table->frames);
	VEC_FREE(&table->by_source);
	map_deinit(&table->frame_by_key);
}
