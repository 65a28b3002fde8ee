#include "capture/pool_reader.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>

#include "base/parallel.h"
#include "base/units.h"
#include "capture/arch.h"
#include "capture/block.h"
#include "capture/transcribe.h"
#include "target/procfs.h"

enum {
	SPARE_GUESTS = 16
};

static const uint64_t LONE_EVENT_PATIENCE_NS = 100 * NS_PER_MS;

struct queued_block {
	uint32_t index, sequence;
	struct unread whole; // once it is sealed
};

struct stream {
	uint32_t id, next_sequence;
	uint32_t offset;                // how much of the current block has been read
	VEC(struct queued_block) queue; // by sequence
	slot_vec introduction;          // until it has been read
	struct thread_transcript transcript;
	VEC(struct queued_block) pages;    // of counters; the second number is the page's
	struct thread_transcript *preview; // or NULL
	uint32_t preview_sequence, preview_offset;
	pid_t tid;
	uint64_t served_ns; // when its process was last seen waiting for an answer from weft
	bool is_guest;
};

struct error *pool_reader_create(int fd, uint64_t size, pid_t pid, enum supply_terms terms, struct pool_reader **out)
{
	struct pool_reader *reader = NEW(struct pool_reader);
	struct error *error = supply_init(&reader->supply, fd, size, terms);
	if (error) {
		free(reader);
		return error;
	}
	reader->control = (struct pool_control *)reader->supply.memory;
	reader->newcomers_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	reader->pid = pid;
	reader->inner_pid = (uint32_t)procfs_status(pid, "NSpid", 10, (uint64_t)pid);
	pool_reader_take_cpu_ns(reader);
	*out = reader;
	return NULL;
}

static struct transcriber transcriber_of(struct pool_reader *reader, struct sink *sink,
					 struct thread_transcript *thread)
{
	return (struct transcriber){.sink = sink, .code = &reader->code, .thread = thread};
}

static void stream_destroy(struct stream *stream)
{
	VEC_FREE(&stream->queue);
	VEC_FREE(&stream->pages);
	VEC_FREE(&stream->introduction);
	transcript_deinit(&stream->transcript);
	if (stream->preview)
		transcript_deinit(stream->preview);
	free(stream->preview);
	free(stream);
}

void pool_reader_destroy(struct pool_reader *reader)
{
	if (!reader)
		return;
	VEC_EACH(stream, &reader->streams)
		stream_destroy(*stream);
	VEC_FREE(&reader->streams);
	VEC_FREE(&reader->guests);
	VEC_EACH(newcomer, &reader->newcomers)
		VEC_FREE(&newcomer->slots);
	VEC_FREE(&reader->newcomers);
	code_views_deinit(&reader->code);
	supply_deinit(&reader->supply);
	free(reader);
}

static const struct guest *find_guest(const struct pool_reader *reader, uint32_t ticket)
{
	size_t before = COUNT_UP_TO(reader->guests.items, reader->guests.count, ticket, ticket);
	return before && reader->guests.items[before - 1].ticket == ticket ? &reader->guests.items[before - 1] : NULL;
}

pid_t pool_reader_pid(const struct pool_reader *reader, uint32_t ticket)
{
	const struct guest *guest = find_guest(reader, ticket);
	if (guest)
		return guest->pid;
	return ticket ? 0 : reader->pid;
}

// For a thread that ended before its first event was read. The kernel's events go by our number for it.
static uint32_t tid_of_ended(const struct pool_reader *reader, struct sink *sink, uint32_t inner_tid)
{
	if (inner_tid == reader->inner_pid)
		return (uint32_t)reader->pid;
	if (reader->inner_pid == (uint32_t)reader->pid)
		return inner_tid;
	if (sink->kernel)
		sink_gap(sink, "short-lived threads in another PID namespace lack their time off the CPU; "
			       "record inside that namespace, or with --kernel none");
	return 0;
}

static void number_thread(const struct transcriber *at, uint32_t process, uint32_t tid)
{
	FEATURES_WITH(i, capture, number_thread) {
		if (FEATURES[i]->capture->number_thread(at, process))
			return;
	}
	at->thread->thread = sink_add_thread(at->sink, process, tid);
}

static struct stream *stream_for(struct pool_reader *reader, struct sink *sink,
				 const volatile struct block_header *header)
{
	uint32_t id = header->stream, inner_tid = header->tid;
	size_t at = reader->streams.count;
	while (at && reader->streams.items[at - 1]->id > id)
		at--;
	if (at && reader->streams.items[at - 1]->id == id)
		return reader->streams.items[at - 1];
	const struct guest *guest = find_guest(reader, header->guest);
	struct stream *stream = NEW(struct stream);
	*stream = (struct stream){.id = id,
				  .offset = BLOCK_HEADER_SIZE,
				  .tid = guest ? guest->pid : procfs_outer_tid(reader->pid, inner_tid)};
	stream->is_guest = guest != NULL;
	stream->transcript.inner_tid = inner_tid;
	stream->transcript.tid = stream->tid ? (uint32_t)stream->tid : tid_of_ended(reader, sink, inner_tid);
	struct transcriber transcriber = transcriber_of(reader, sink, &stream->transcript);
	number_thread(&transcriber, guest ? guest->trace_process : reader->code.trace_process,
		      stream->tid ? (uint32_t)stream->tid : inner_tid);
	VEC_INSERT(&reader->streams, at, stream);
	return stream;
}

void pool_reader_introduce(struct pool_reader *reader, struct introduction introduction)
{
	LOCK_SCOPE(&reader->newcomers_lock);
	VEC_PUSH(&reader->newcomers, introduction);
}

static void collect_newcomers(struct pool_reader *reader, struct sink *sink)
{
	pthread_mutex_lock(&reader->newcomers_lock);
	AUTO_VEC typeof(reader->newcomers) newcomers = reader->newcomers;
	reader->newcomers = (typeof(newcomers)){0};
	pthread_mutex_unlock(&reader->newcomers_lock);
	VEC_EACH(newcomer, &newcomers) {
		struct block_header header = {.stream = newcomer->stream, .tid = newcomer->inner_tid};
		stream_for(reader, sink, &header)->introduction = newcomer->slots;
	}
}

static void read_introduction(struct pool_reader *reader, struct sink *sink, struct stream *stream,
			      uint64_t until_ticks)
{
	slot_vec *slots = &stream->introduction;
	if (!slots->count || VEC_LAST(slots).ticks > until_ticks)
		return;
	struct transcriber at = transcriber_of(reader, sink, &stream->transcript);
	reader->senseless += transcribe(&at, slots->items, slots->count);
	VEC_FREE(slots);
}

static void enqueue(struct pool_reader *reader, struct sink *sink, uint32_t index)
{
	if (!supply_note_taken(&reader->supply, index)) {
		reader->senseless++;
		return;
	}

	const volatile struct block_header *header = supply_block(&reader->supply, index);
	struct stream *stream = stream_for(reader, sink, header);
	uint32_t page = header->counter_page;

	if (page) {
		VEC_PUSH(&stream->pages,
			 (struct queued_block){.index = index, .sequence = (page - 1) % MAX_COUNTER_PAGES});
		reader->counter_pages++;
		return;
	}
	struct queued_block block = {.index = index, .sequence = header->sequence};
	cost_meter_add_timing(&sink->cost, &sink->clock, header->probe_cost);
	VEC_PUSH(&stream->queue, block);
	size_t at = stream->queue.count - 1;
	for (; at && (int32_t)(stream->queue.items[at - 1].sequence - block.sequence) > 0; at--)
		stream->queue.items[at] = stream->queue.items[at - 1];
	stream->queue.items[at] = block;
}

static void collect_taken(struct pool_reader *reader, struct sink *sink)
{
	for (uint32_t i = 0; i * 64 < reader->supply.allocated; i++) {
		_Atomic uint64_t *word = &reader->control->taken[i];
		// Acquire: pairs with the agent's enter_block().
		uint64_t taken = atomic_load_explicit(word, memory_order_relaxed)
					 ? atomic_exchange_explicit(word, 0, memory_order_acquire)
					 : 0;
		for (; taken; taken &= taken - 1)
			enqueue(reader, sink, i * 64 + (uint32_t)__builtin_ctzll(taken));
	}
}

static struct unread find_unread(struct pool_reader *reader, struct queued_block *block, uint32_t offset)
{
	if (block->whole.slots && offset == BLOCK_HEADER_SIZE)
		return block->whole;
	struct block_header *header = supply_block(&reader->supply, block->index);
	// Acquire: as in read_block().
	bool sealed = atomic_load_explicit(&header->sealed, memory_order_acquire);
	const volatile struct slot *slots = (const struct slot *)((uint8_t *)header + offset);
	size_t count = block_count_published(header, offset), first = slots_next_timed(slots, 0, count);
	if (first == count)
		return (struct unread){0};
	struct unread unread = {.first_ticks = slots[first].ticks, .slots = count, .is_sealed = sealed};
	if (sealed && offset == BLOCK_HEADER_SIZE)
		block->whole = unread;
	return unread;
}

// A guest's ticket is needed until its first block has been collected, so it must be seen to have gone before that.
static void collect_and_drop_guests(struct pool_reader *reader, struct sink *sink)
{
	VEC_EACH(guest, &reader->guests)
		guest->gone = guest->gone || (kill(guest->pid, 0) && errno == ESRCH);
	collect_taken(reader, sink);
	size_t kept = 0;
	VEC_EACH(guest, &reader->guests) {
		if (guest->gone)
			sink_end_process(sink, guest->trace_process);
		else
			reader->guests.items[kept++] = *guest;
	}
	reader->guests.count = reader->guests_kept = kept;
}

void pool_reader_collect(struct pool_reader *reader, struct sink *sink, unread_vec *unread)
{
	collect_newcomers(reader, sink);
	if (reader->guests.count > 2 * reader->guests_kept + SPARE_GUESTS)
		collect_and_drop_guests(reader, sink);
	else
		collect_taken(reader, sink);
	VEC_EACH(stream, &reader->streams) {
		VEC_EACH(block, &(*stream)->queue) {
			uint32_t offset = block == (*stream)->queue.items ? (*stream)->offset : BLOCK_HEADER_SIZE;
			struct unread part = find_unread(reader, block, offset);
			if (part.slots)
				VEC_PUSH(unread, part);
		}
	}
}

// Returns whether the block is finished.
static bool read_block(struct pool_reader *reader, struct sink *sink, struct stream *stream, uint32_t index,
		       uint64_t until_ticks)
{
	struct block_header *header = supply_block(&reader->supply, index);
	// Acquire: the agent's seal_block() seals after the last head.
	bool sealed = atomic_load_explicit(&header->sealed, memory_order_acquire);
	size_t count = block_count_published(header, stream->offset);
	const volatile struct slot *slots = (const struct slot *)((uint8_t *)header + stream->offset);
	size_t due = block_count_due(&sink->clock, until_ticks, slots, count);
	struct transcriber at = transcriber_of(reader, sink, &stream->transcript);
	if (due)
		reader->senseless += transcribe(&at, slots, due);
	stream->offset += (uint32_t)due * SLOT_SIZE;
	return sealed && due == count;
}

// Skims as many blocks from `first` on as it can by their lasting events, and returns that number.
static size_t skim_lasting(struct pool_reader *reader, struct sink *sink, struct stream *stream, size_t first,
			   uint64_t until_ticks)
{
	struct block_summary summary;
	summary.count = 0;
	size_t count = 0;
	for (; first + count < stream->queue.count; count++) {
		const struct queued_block *block = &stream->queue.items[first + count];
		size_t left = stream->queue.count - first - count;
		if (left > 2) {
			__builtin_prefetch(supply_block(&reader->supply, block[2].index));
			lasting_fetch(supply_block(&reader->supply, block[1].index));
		}
		const struct block_header *header = supply_block(&reader->supply, block->index);
		bool may_be_due = block->sequence == stream->next_sequence + (uint32_t)count &&
				  block->whole.first_ticks <= until_ticks;
		size_t lasting =
			may_be_due ? block_summarise(&summary, header, block->whole.slots, &sink->clock, until_ticks)
				   : 0;
		if (!lasting)
			break;
		stream->transcript.events += block->whole.slots - lasting;
	}
	struct transcriber at = transcriber_of(reader, sink, &stream->transcript);
	if (count)
		reader->senseless += transcribe(&at, summary.slots, summary.count);
	return count;
}

static size_t read_stream(struct pool_reader *reader, struct sink *sink, struct stream *stream, uint64_t until_ticks)
{
	size_t done = 0, skimmed = 0;
	for (; done < stream->queue.count && stream->queue.items[done].sequence == stream->next_sequence; done++) {
		struct queued_block *block = &stream->queue.items[done];
		if (sink->skimming && done >= skimmed && stream->offset == BLOCK_HEADER_SIZE)
			skimmed = done + skim_lasting(reader, sink, stream, done, until_ticks);
		if (done >= skimmed && !read_block(reader, sink, stream, block->index, until_ticks))
			break;
		// A flight recorder's blocks grow cold by themselves.
		if (!sink->flight)
			caches_hand_over(supply_block(&reader->supply, block->index), stream->offset);
		supply_release(&reader->supply, block->index);
		stream->next_sequence++;
		stream->offset = BLOCK_HEADER_SIZE;
	}
	VEC_REMOVE(&stream->queue, 0, done);
	return done;
}

// The drain never gets ahead of the preview, which runs first in each round.
static void preview_stream(struct pool_reader *reader, struct sink *sink, struct stream *stream)
{
	struct tracker *preview = &sink->flight->preview;
	if (!stream->preview) {
		stream->preview = NEW(struct thread_transcript);
		*stream->preview = (struct thread_transcript){.thread = stream->transcript.thread, .is_preview = true};
	}
	struct transcriber at = transcriber_of(reader, sink, stream->preview);
	VEC_EACH(block, &stream->queue) {
		if (block->sequence != stream->preview_sequence)
			continue;
		struct block_header *header = supply_block(&reader->supply, block->index);
		// Acquire: as in read_block().
		bool sealed = atomic_load_explicit(&header->sealed, memory_order_acquire);
		uint32_t offset = BLOCK_HEADER_SIZE + stream->preview_offset;
		size_t count = block_count_published(header, offset);
		const volatile struct slot *slots = (const struct slot *)((uint8_t *)header + offset);
		size_t due = block_count_due(&sink->clock, sink->clock.latest.ticks, slots, count);
		bool finished = sealed && due == count;
		struct block_summary summary;
		summary.count = 0;
		bool is_whole = finished && count && !stream->preview_offset;
		if (is_whole && !tracker_is_too_long(preview, slots, count) &&
		    block_summarise(&summary, header, block->whole.slots, &sink->clock, sink->clock.latest.ticks))
			transcribe_skim(&at, preview, summary.slots, summary.count);
		else
			transcribe_skim(&at, preview, slots, due);
		stream->preview_offset = finished ? 0 : stream->preview_offset + (uint32_t)due * SLOT_SIZE;
		stream->preview_sequence += finished;
	}
}

void pool_reader_preview(struct pool_reader *reader, struct sink *sink)
{
	VEC_EACH(stream, &reader->streams)
		preview_stream(reader, sink, *stream);
}

// Reads the pages that their thread has let go of and, given a time, the others. Returns how many it freed.
static size_t read_counters(struct pool_reader *reader, struct sink *sink, struct stream *stream, uint64_t time_ns)
{
	struct transcriber at = transcriber_of(reader, sink, &stream->transcript);
	size_t kept = 0, count = stream->pages.count;
	VEC_EACH(page, &stream->pages) {
		struct block_header *header = supply_block(&reader->supply, page->index);
		// Acquire: the agent's counters_release() seals after the last count.
		bool sealed = atomic_load_explicit(&header->sealed, memory_order_acquire);
		if (sealed || time_ns)
			transcribe_counters(&at, header, page->sequence, time_ns);
		if (sealed)
			supply_release(&reader->supply, page->index);
		else
			stream->pages.items[kept++] = *page;
	}
	stream->pages.count = kept;
	reader->counter_pages -= (uint32_t)(count - kept);
	return count - kept;
}

void pool_reader_count(struct pool_reader *reader, struct sink *sink)
{
	VEC_EACH(stream, &reader->streams)
		read_counters(reader, sink, *stream, MAX(sink->read_until_ns, 1));
}

struct thread_transcript *pool_reader_thread(const struct pool_reader *reader, size_t index)
{
	return &reader->streams.items[index]->transcript;
}

bool pool_reader_lacks_block(const struct pool_reader *reader, size_t index)
{
	const struct stream *stream = reader->streams.items[index];
	return stream->next_sequence && !stream->queue.count;
}

uint64_t pool_reader_take_cpu_ns(struct pool_reader *reader)
{
	uint64_t before_ns = reader->cpu_ns, now_ns = process_cpu_ns(reader->pid);
	reader->cpu_ns = MAX(before_ns, now_ns);
	return reader->cpu_ns - before_ns;
}

static struct named_thread name_source(const struct pool_reader *reader, const struct stream *stream)
{
	return (struct named_thread){
		.pid = stream->is_guest ? stream->tid : reader->pid,
		.tid = stream->tid,
		.number = stream->transcript.thread,
	};
}

// A guest may be running another program by now.
static void poll_name(const struct pool_reader *reader, struct sink *sink, struct stream *stream)
{
	if (!stream->is_guest && !reader->is_execing)
		thread_name_poll(&stream->transcript.name, sink, name_source(reader, stream),
				 stream->transcript.time_ns);
}

void pool_reader_read_names(struct pool_reader *reader, struct sink *sink, pid_t tid)
{
	collect_taken(reader, sink);
	VEC_EACH(entry, &reader->streams) {
		struct stream *stream = *entry;
		bool is_wanted = tid ? stream->tid == tid : !stream->is_guest && !reader->is_execing;
		if (is_wanted)
			thread_name_read(&stream->transcript.name, sink, name_source(reader, stream));
	}
}

// Features' own events that no slot follows wait a while, in case one does: it may say that the thread was waiting for
// weft.
static void write_lone_events(struct pool_reader *reader, struct sink *sink, struct stream *stream, uint64_t now_ns)
{
	const volatile struct mailbox *mailbox = &reader->control->mailbox;
	uint32_t state = mailbox->state;
	// Any other thread may be waiting for its turn at the mailbox.
	if (state != MAILBOX_IDLE && state != MAILBOX_ANSWERED)
		stream->served_ns = now_ns;
	struct transcriber at = transcriber_of(reader, sink, &stream->transcript);
	FEATURES_WITH(i, capture, follow_slots)
		FEATURES[i]->capture->follow_slots(&at, now_ns);
	if (now_ns >= stream->served_ns + LONE_EVENT_PATIENCE_NS)
		transcribe_until(&at, now_ns - LONE_EVENT_PATIENCE_NS);
}

static void end_stream(struct pool_reader *reader, struct sink *sink, struct stream *stream, enum end_reason reason,
		       uint64_t late_ns)
{
	struct transcriber at = transcriber_of(reader, sink, &stream->transcript);
	transcribe_end(&at, reason, late_ns);
	FEATURES_WITH(i, capture, keep_thread) {
		if (FEATURES[i]->capture->keep_thread(&at))
			return;
	}
	sink_end_thread(sink, stream->transcript.thread);
}

size_t pool_reader_drain(struct pool_reader *reader, struct sink *sink, uint64_t until_ticks)
{
	size_t emptied = 0, kept = 0, writers = 0;
	VEC_EACH(entry, &reader->streams) {
		struct stream *stream = *entry;
		read_introduction(reader, sink, stream, until_ticks);
		emptied += read_counters(reader, sink, stream, 0);
		emptied += read_stream(reader, sink, stream, until_ticks);
		write_lone_events(reader, sink, stream, clock_time_ns(&sink->clock, until_ticks));
		if (stream->transcript.ended && !stream->queue.count && !stream->pages.count) {
			end_stream(reader, sink, stream, END_THREAD, 0);
			stream_destroy(stream);
		} else {
			poll_name(reader, sink, stream);
			reader->streams.items[kept++] = stream;
			// What an ended thread has left unread is part of the backlog, and earns no more room.
			writers += !stream->queue.count || !VEC_LAST(&stream->queue).whole.is_sealed;
		}
	}
	reader->streams.count = kept;
	bool has_budget = sink->outline.start.features & RECORDED_BUDGET;
	supply_refill(&reader->supply, emptied, writers + reader->counter_pages, has_budget);
	return emptied;
}

void pool_reader_finish(struct pool_reader *reader, struct sink *sink, enum end_reason reason)
{
	uint64_t ended_ns = atomic_load(&reader->ended_ns);
	if (reason == END_RECORDING)
		pool_reader_read_names(reader, sink, 0);
	pool_reader_count(reader, sink);
	uint64_t late_ns = ended_ns ? sink->clock.latest.ns - MIN(ended_ns, sink->clock.latest.ns) : 0;
	VEC_EACH(entry, &reader->streams) {
		struct stream *stream = *entry;
		// Only its last block can still be here, unless the headers were overwritten.
		bool has_stray = stream->queue.count && stream->queue.items[0].sequence != stream->next_sequence;
		reader->senseless += stream->queue.count > 1 || has_stray;
		end_stream(reader, sink, stream, reason, late_ns);
	}
	VEC_EACH(guest, &reader->guests)
		sink_end_process(sink, guest->trace_process);
	sink_end_process(sink, reader->code.trace_process);
	sink->tallies.lost_events += MIN(atomic_load(&reader->control->lost), UINT64_C(1) << 48) + reader->senseless;
	uint64_t unnoted_ns = clock_duration_ns(&sink->clock, atomic_load(&reader->control->unnoted_stalls));
	sink->waiting_ns += MIN(unnoted_ns, clock_latest_ns(&sink->clock));
	if (reader->senseless)
		sink_notice(sink, "the program overwrote weft's event buffers, so counts and times may be wrong");
}
