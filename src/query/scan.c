#include "query/scan.h"

#include "base/parallel.h"

enum {
	BATCH_SIZE = 256 << 10
};

struct row_queue {
	pthread_t thread;
	pthread_mutex_t lock;
	pthread_cond_t changed;
	struct row_batch waiting;
	bool full, finished, stopped;
	bool is_awaited; // the query has used up what it has
};

void row_batch_deinit(struct row_batch *batch)
{
	VEC_FREE(&batch->rows);
	VEC_FREE(&batch->extra);
}

void row_batch_add(struct row_batch *batch, void *row, size_t size, struct cursor extra)
{
	struct row_head *head = row;
	head->extra_offset = (uint32_t)batch->extra.count;
	head->extra_size = (uint32_t)cursor_left(&extra);
	bytes_append(&batch->extra, extra.at, head->extra_size);
	bytes_append(&batch->rows, row, size);
}

static void swap_batches(struct row_batch *a, struct row_batch *b)
{
	struct row_batch kept = *a;
	*a = *b;
	*b = kept;
}

static bool hand_over(struct scan *scan, bool last)
{
	struct row_queue *queue = scan->queue;
	LOCK_SCOPE(&queue->lock);
	while (queue->full && !queue->stopped)
		pthread_cond_wait(&queue->changed, &queue->lock);
	swap_batches(&queue->waiting, &scan->batch);
	scan->batch.rows.count = scan->batch.extra.count = 0;
	queue->full = queue->waiting.rows.count > 0;
	queue->finished = last;
	pthread_cond_broadcast(&queue->changed);
	return !queue->stopped;
}

bool scan_continue(struct scan *scan)
{
	return scan->batch.rows.count + scan->batch.extra.count < BATCH_SIZE || hand_over(scan, false);
}

bool scan_pause(struct scan *scan)
{
	struct row_queue *queue = scan->queue;
	hand_over(scan, false);
	LOCK_SCOPE(&queue->lock);
	while ((queue->full || !queue->is_awaited) && !queue->stopped)
		pthread_cond_wait(&queue->changed, &queue->lock);
	return !queue->stopped;
}

bool scan_add(struct scan *scan, void *row, struct cursor extra, uint32_t thread, uint64_t time_ns)
{
	((struct row_head *)row)->id = ++scan->serial;
	if (thread == NO_INDEX || scan_wants(scan, thread, time_ns))
		row_batch_add(&scan->batch, row, scan->table->row_size, extra);
	return scan_continue(scan);
}

void scan_note_index(struct scan *scan)
{
	struct walk_summary summary = scan->index->facts.summary;
	summary.unplaced_calls += scan->index->facts.counted_calls;
	scan_note_walk(scan, summary);
}

void scan_note_walk(struct scan *scan, struct walk_summary summary)
{
	scan->summary = summary;
	scan->walked = true;
}

static void *produce(void *argument)
{
	struct scan *scan = argument;
	scan->table->produce(scan);
	hand_over(scan, true);
	return NULL;
}

struct error *scan_start(struct scan *scan)
{
	struct row_queue *queue = scan->queue = NEW(struct row_queue);
	*queue = (struct row_queue){.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
	struct error *error = thread_start(&queue->thread, produce, scan);
	if (error) {
		free(queue);
		scan->queue = NULL;
	}
	return error;
}

bool scan_take(struct scan *scan, struct row_batch *batch)
{
	struct row_queue *queue = scan->queue;
	LOCK_SCOPE(&queue->lock);
	queue->is_awaited = true;
	pthread_cond_broadcast(&queue->changed);
	while (!queue->full && !queue->finished)
		pthread_cond_wait(&queue->changed, &queue->lock);
	queue->is_awaited = false;
	if (!queue->full)
		return false;
	swap_batches(&queue->waiting, batch);
	queue->full = false;
	pthread_cond_broadcast(&queue->changed);
	return true;
}

void scan_stop(struct scan *scan)
{
	struct row_queue *queue = scan->queue;
	if (queue) {
		pthread_mutex_lock(&queue->lock);
		queue->stopped = true;
		pthread_cond_broadcast(&queue->changed);
		pthread_mutex_unlock(&queue->lock);
		pthread_join(queue->thread, NULL);
		row_batch_deinit(&queue->waiting);
	}
	row_batch_deinit(&scan->batch);
	free(queue);
	free(scan->functions);
	scan->queue = NULL;
	scan->functions = NULL;
}
