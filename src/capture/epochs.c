#include "capture/epochs.h"

#include <assert.h>

#include "base/parallel.h"
#include "base/units.h"

void epochs_init(struct epochs *epochs)
{
	*epochs = (struct epochs){.lock = PTHREAD_MUTEX_INITIALIZER};
}

void epochs_deinit(struct epochs *epochs)
{
	VEC_FREE(&epochs->pending);
	VEC_FREE(&epochs->furthest);
}

void epochs_add(struct epochs *epochs, uint32_t process, const probe_change_vec *changes, bool at_load)
{
	LOCK_SCOPE(&epochs->lock);
	// Read under the lock, so that the times are in order.
	uint64_t now_ns = monotonic_ns();
	VEC_EACH(change, changes) {
		struct pending_change pending = {
			.change = *change,
			.process = process,
			.kernel_ns = now_ns,
			.at_load = at_load,
		};
		VEC_PUSH(&epochs->pending, pending);
	}
}

static void write_change(struct epochs *epochs, struct sink *sink, const struct pending_change *pending)
{
	struct trace_demotion demotion = {
		.time_ns = pending->kernel_ns - sink->clock.origin.ns,
		.process = pending->process,
		.function = dictionary_function(&sink->dictionary, pending->change.id),
		.to = pending->change.to,
	};
	assert(demotion.function != NO_INDEX);
	VEC_EXTEND_TO(&epochs->furthest, (size_t)demotion.function + 1);
	uint8_t *furthest = &epochs->furthest.items[demotion.function];
	if (pending->at_load && demotion.to <= *furthest)
		return;
	*furthest = (uint8_t)MAX(*furthest, demotion.to);
	sink_demote(sink, demotion);
}

void epochs_write(struct epochs *epochs, struct sink *sink)
{
	pthread_mutex_lock(&epochs->lock);
	AUTO_VEC typeof(epochs->pending) pending = epochs->pending;
	epochs->pending = (typeof(pending)){0};
	pthread_mutex_unlock(&epochs->lock);
	VEC_EACH(change, &pending)
		write_change(epochs, sink, change);
}
