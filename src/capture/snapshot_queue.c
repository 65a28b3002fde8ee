#include "capture/snapshot_queue.h"

#include "base/parallel.h"
#include "trace/writer.h"

enum {
	MAX_UNWRITTEN = 4
};

struct job {
	struct snapshot snapshot;
	struct snapshot_queue *queue;
	pthread_t predecessor;
	bool has_predecessor;
};

static struct error *write_file(const struct snapshot *snapshot)
{
	struct trace_writer *writer;
	TRY(trace_writer_create(snapshot->path, &writer));
	trace_write_chunks(writer, &snapshot->chunks);
	trace_writer_commit(writer);
	return trace_writer_close(writer, NULL);
}

static void add_names(struct snapshot *snapshot)
{
	struct trace_writer *writer = trace_writer_create_buffer(&snapshot->chunks);
	struct naming_result result;
	naming_run_on_records(&snapshot->records, &snapshot->files, writer, &result);
	strings_deinit(&result.notices);
	snapshot->error = error_first(snapshot->error, trace_writer_close(writer, NULL));
	VEC_FREE(&snapshot->records);
	VEC_FREE(&snapshot->files);
}

static void *run(void *argument)
{
	AUTO_FREE struct job *job = argument;
	struct snapshot *snapshot = &job->snapshot;
	if (job->has_predecessor)
		pthread_join(job->predecessor, NULL);
	add_names(snapshot);
	if (snapshot->deliver)
		snapshot->deliver(snapshot, snapshot->context);
	else
		snapshot->report(snapshot->path, snapshot->cause,
				 snapshot->error ? snapshot->error : write_file(snapshot));
	free(snapshot->path);
	free(snapshot->cause);
	VEC_FREE(&snapshot->chunks);
	atomic_fetch_sub(&job->queue->unwritten, 1);
	return NULL;
}

bool snapshot_queue_is_full(const struct snapshot_queue *queue)
{
	return atomic_load(&queue->unwritten) >= MAX_UNWRITTEN;
}

void snapshot_queue_add(struct snapshot_queue *queue, struct snapshot snapshot)
{
	struct job *job = NEW(struct job);
	*job = (struct job){
		.snapshot = snapshot,
		.queue = queue,
		.predecessor = queue->newest,
		.has_predecessor = queue->has_thread,
	};
	atomic_fetch_add(&queue->unwritten, 1);
	queue->has_thread = !error_discard(thread_start(&queue->newest, run, job));
	// A stall is better than no snapshot.
	if (!queue->has_thread)
		run(job);
}

void snapshot_queue_finish(struct snapshot_queue *queue)
{
	if (queue->has_thread)
		pthread_join(queue->newest, NULL);
	queue->has_thread = false;
}
