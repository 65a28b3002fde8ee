// Takes samples from their source, unwinds them, and queues each on its thread. One that leads into a file that has not
// been read waits for it. The drain's lock is held.
#pragma once

#include "code/spots.h"
#include "features/python/stack.h"
#include "features/samples/loader.h"
#include "features/samples/programs.h"

struct waiting_sample {
	struct raw_sample sample; // whose stack and kernel addresses lie in `copy`
	void *copy;
	struct python_stack *python; // or NULL. A sample that waits owns it
	struct sampled_thread *thread;
	struct space *space;
	bool had_probes;
};

struct intake {
	struct sample_consumer consumer;
	struct sampler *sampler;
	struct loader *loader;
	struct programs programs;
	struct spots spots;
	bool stops_at_traced;

	enum file_state kernel_state;
	bool has_tried_cache;
	struct known_module *kernel; // or NULL

	VEC(struct waiting_sample) waiting; // oldest first
	size_t waiting_size;
	uint64_t ready_count, lost;
};

// Takes over the sampler. With `stops_at_traced`, a stack ends at its innermost traced function.
struct intake *intake_create(struct sampler *sampler, struct sink *sink, struct catalog *catalog, bool stops_at_traced);
void intake_deinit(struct intake *intake);
// Reads ahead what costs little, so that the first samples of a program with probes need not wait and come late.
void intake_prepare(struct intake *intake, const struct program *program);
// Makes a notice of a sampler's failure to follow Python, if there is one, and destroys the error.
void intake_report_python(struct sink *sink, struct error *error);
void intake_poll(struct intake *intake);
// Waits until every sample is ready. No other thread uses the catalog or the sink any more.
void intake_finish(struct intake *intake);
