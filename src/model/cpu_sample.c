#include "model/cpu_sample.h"

void cpu_sample_list_stack(const struct cpu_sample *sample, size_t most, index_vec *functions)
{
	functions->count = 0;
	for (size_t i = sample->frame_count; i-- > 0 && functions->count < most;)
		VEC_PUSH(functions, sample->frames[i]);
	for (size_t i = sample->call_count; i-- > 0 && functions->count < most;)
		if (sample->calls[i].shown)
			VEC_PUSH(functions, sample->calls[i].function);
}
