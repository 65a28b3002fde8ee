// After each step here the process can run: threads settle where they need no saved state, the code goes back, the
// threads leave the stubs, the handlers go back, and only then is anything unmapped.
#include "target/withdraw.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "base/map.h"

struct work {
	const struct withdrawal *withdrawal;
	struct freeze *freeze;
	struct maps maps;
	VEC(struct stub_area_entry) areas;
	uint8_t **copies; // of each area, once a thread is found in it
	struct cpu *originals;
	struct borrowed_thread thread;
	uint64_t return_instruction;
	uint64_t unreported_lost;
	bool keep_code; // the stubs and the agent stay mapped, since something may still run them
};

static void work_deinit(struct work *work)
{
	for (size_t i = 0; work->copies && i < work->areas.count; i++)
		free(work->copies[i]);
	free(work->copies);
	free(work->originals);
	VEC_FREE(&work->areas);
	maps_deinit(&work->maps);
}

static struct error *read_areas(struct work *work)
{
	const struct agent_link *agent = work->withdrawal->agent;
	uint32_t count;
	TRY(remote_read(work->withdrawal->remote, AGENT_FIELD(agent, area_count), &count, sizeof(count)));
	VEC_EXTEND_TO(&work->areas, MIN(count, MAX_STUB_AREAS));
	work->copies = NEW_ARRAY(uint8_t *, work->areas.count);
	return remote_read(work->withdrawal->remote, AGENT_FIELD(agent, areas), work->areas.items,
			   work->areas.count * sizeof(struct stub_area_entry));
}

// Some programs copy their code to huge pages, patches and all. No file stands behind the copy to restore it from.
static bool has_moved(const struct work *work, const struct stub_area_entry *area)
{
	return maps_has_moved_code(&work->maps, area->code_start, area->code_start + area->code_size, area->inode);
}

static struct error *check_code_can_be_restored(const struct work *work)
{
	VEC_EACH(area, &work->areas)
		if (area->live && !work->withdrawal->unpatch && has_moved(work, area))
			return error_create(
				"it has moved its code to memory of its own, which only the weft that patched it "
				"could restore");
	return NULL;
}

static struct error *find_stubs(struct work *work, uint64_t address, struct stub_map *map)
{
	for (size_t i = 0; i < work->areas.count; i++) {
		const struct stub_area_entry *entry = &work->areas.items[i];
		if (!entry->live || address - entry->start >= entry->size || entry->size > MACHINE_JUMP_REACH)
			continue;
		if (!work->copies[i]) {
			work->copies[i] = must_calloc(entry->size, 1);
			TRY(remote_read(work->withdrawal->remote, entry->start, work->copies[i], entry->size));
		}
		*map = (struct stub_map){entry, work->copies[i]};
		return stub_map_is_sound(*map) ? NULL : error_create("the process has overwritten weft's tables");
	}
	return NULL;
}

static struct error *settle_thread(struct work *work, struct frozen_thread *thread, struct cpu *original)
{
	const struct remote *remote = work->withdrawal->remote;
	const struct agent_link *agent = work->withdrawal->agent;
	struct agent_thread area = {0};
	uint8_t code[CPU_JUMP_BYTES] = {0};
	struct departure departure = {.agent = &agent->header,
				      .agent_start = agent->start,
				      .probe = &area.probe,
				      .return_instruction = work->return_instruction};
	// These fail only for a thread that is about to fault, or that never got an area.
	error_discard(remote_read(remote, cpu_thread_area(&thread->cpu), &area, sizeof(area)));
	error_discard(remote_read(remote, cpu_pc(&thread->cpu), code, sizeof(code)));
	if (area.discarding)
		work->unreported_lost +=
			MIN(area.probe.cursor - area.probe.block - BLOCK_HEADER_SIZE, BLOCK_SIZE) / SLOT_SIZE;
	departure.heading = cpu_heading(&thread->cpu, &agent->header, agent->start, &area.probe);
	TRY(find_stubs(work, departure.heading, &departure.map));
	// Halfway through a hop, the thread is at an address that the original code uses for something else.
	if (!departure.map.entry && departure.heading == cpu_pc(&thread->cpu)) {
		departure.heading = cpu_jump_target(&thread->cpu, code);
		TRY(find_stubs(work, departure.heading, &departure.map));
	}
	struct cpu settled;
	departure.has_shadow_stack = departure.map.entry && cpu_has_shadow_stack(thread->tid);
	work->keep_code |= !cpu_leave_stubs(&thread->cpu, &departure, &settled, original);
	thread->cpu = settled;
	return cpu_set(thread->tid, &settled);
}

static struct error *rewrite_from_file(struct work *work, const struct mapping *mapping, uint64_t start, uint64_t end)
{
	AUTO_CLOSE int fd = -1;
	TRY(procfs_open_mapped(work->thread.tid, mapping, &fd));
	AUTO_FREE uint8_t *bytes = must_calloc(end - start, 1);
	if (pread(fd, bytes, end - start, (off_t)(mapping->file_offset + start - mapping->start)) !=
	    (ssize_t)(end - start))
		return error_create("cannot read %s", mapping->path);
	return remote_write(work->withdrawal->remote, start, bytes, end - start);
}

static struct error *restore_code(struct work *work, const struct stub_area_entry *area)
{
	const struct withdrawal *withdrawal = work->withdrawal;
	bool done = false;
	if (withdrawal->unpatch)
		TRY(withdrawal->unpatch(withdrawal->context, area->code_start, has_moved(work, area), &done));
	if (done)
		return NULL;
	VEC_EACH(mapping, &work->maps.mappings) {
		uint64_t start = MAX(mapping->start, area->code_start),
			 end = MIN(mapping->end, area->code_start + area->code_size);
		// The module may have been unloaded while nobody was watching.
		if (start >= end || !mapping->executable || mapping->inode != area->inode)
			continue;
		// Dropping the private pages brings the file's back in one step, and frees their memory.
		uint64_t page = align_down(start, MACHINE_PAGE_SIZE);
		if (!area->foreign_changes && !mapping->writable &&
		    !error_discard(REMOTE_CALL(&work->thread.caller, NULL, madvise, page, end - page, MADV_DONTNEED)))
			continue;
		TRY(rewrite_from_file(work, mapping, start, end));
	}
	return NULL;
}

// The list goes first, so that none is ever lowered twice.
static struct error *lower_semaphores(struct work *work, uint32_t slot)
{
	const struct remote *remote = work->withdrawal->remote;
	struct stub_area_entry *area = &work->areas.items[slot];
	const struct mapping *code = maps_find(&work->maps, area->code_start);
	uint64_t count = MIN(area->semaphore_count, area->size / sizeof(uint64_t)), address;
	if (!count || !code || code->inode != area->inode)
		return NULL;
	area->semaphore_count = 0;
	TRY(agent_link_set_area(work->withdrawal->agent, remote, slot, area));
	for (uint64_t i = 0; i < count; i++) {
		TRY(remote_read(remote, area->start + area->semaphores + i * sizeof(address), &address,
				sizeof(address)));
		TRY(remote_adjust_semaphore(remote, address, -1));
	}
	return NULL;
}

static struct error *restore_all_code(struct work *work)
{
	// The modules with hooks come first in the table, and the others cannot run without them.
	for (size_t i = work->areas.count; i-- > 0;) {
		if (!work->areas.items[i].live)
			continue;
		TRY(lower_semaphores(work, (uint32_t)i));
		TRY(restore_code(work, &work->areas.items[i]));
	}
	TRY(borrowed_thread_return(&work->thread));
	for (size_t i = 0; i < work->freeze->threads.count; i++)
		TRY(cpu_set(work->freeze->threads.items[i].tid, &work->originals[i]));
	return NULL;
}

static int compare_areas(const void *a, const void *b)
{
	return COMPARE(((const struct stub_area_entry *)a)->start, ((const struct stub_area_entry *)b)->start);
}

static struct error *unmap_stubs(struct work *work)
{
	const struct agent_link *agent = work->withdrawal->agent;
	TRY(remote_write(work->withdrawal->remote, AGENT_FIELD(agent, area_count), &(uint32_t){0}, sizeof(uint32_t)));
	VEC_SORT(&work->areas, compare_areas);
	// Adjacent areas go in one call.
	for (size_t i = 0; i < work->areas.count;) {
		const struct stub_area_entry *areas = work->areas.items;
		uint64_t start = areas[i].start, end = start;
		for (; i < work->areas.count && (!areas[i].live || areas[i].start == end); i++)
			if (areas[i].live)
				end += areas[i].size;
		if (end > start)
			TRY(REMOTE_CALL(&work->thread.caller, NULL, munmap, start, end - start));
	}
	return NULL;
}

// A thread that may yet return to a stub keeps its area, but must not write to the pool.
static struct error *retire_area(const struct remote *remote, pid_t tid, struct cpu *cpu, bool keep)
{
	uint64_t area = cpu_thread_area(cpu);
	if (!agent_link_is_thread_area(remote, area))
		return NULL;
	if (keep) {
		uint32_t pages;
		TRY(remote_read(remote, area + offsetof(struct agent_thread, counter_pages), &pages, sizeof(pages)));
		AUTO_FREE uint64_t *zeros = NEW_ARRAY(uint64_t, MAX_COUNTER_PAGES);
		TRY(remote_write(remote, area + PROBE_COUNTER_PAGES, zeros,
				 MIN(pages, MAX_COUNTER_PAGES) * sizeof(*zeros)));
		return remote_write(remote, area + offsetof(struct probe_state, cursor), zeros, 2 * sizeof(*zeros));
	}
	cpu_set_thread_area(cpu, 0);
	return cpu_set(tid, cpu);
}

static struct error *unmap_all(struct work *work)
{
	const struct remote *remote = work->withdrawal->remote;
	const struct agent_link *agent = work->withdrawal->agent;
	struct caller *caller = &work->thread.caller;
	uint8_t stub_address_shown;
	TRY(agent_link_swap_handlers(agent, remote, caller, work->thread.tid, false));
	TRY(remote_read(remote, AGENT_FIELD(agent, stub_address_shown), &stub_address_shown,
			sizeof(stub_address_shown)));
	bool keep_code = work->keep_code || stub_address_shown;
	if (!keep_code)
		TRY(unmap_stubs(work));
	TRY(borrowed_thread_return(&work->thread));
	for (size_t i = 0; i < work->freeze->threads.count; i++)
		TRY(retire_area(remote, work->freeze->threads.items[i].tid, &work->originals[i], keep_code));
	return agent_link_unmap(agent, remote, caller, keep_code);
}

// Another process in the same memory runs the same stubs. It has the agent in front of its handlers too, so that stays.
static struct error *stop_sharers(struct work *work)
{
	const struct withdrawal *withdrawal = work->withdrawal;
	struct freeze *freeze = work->freeze;
	uint8_t may_share;
	TRY(remote_read(withdrawal->remote, AGENT_FIELD(withdrawal->agent, may_share_memory), &may_share, 1));
	AUTO(map_deinit) struct map seen = {0};
	AUTO_VEC index_vec sharers = {0};
	for (bool found = may_share; found;) {
		found = false;
		struct error *refusal = procfs_memory_sharers(freeze->pid, freeze->threads.items[0].tid, &sharers);
		if (refusal && !withdrawal->known_sharers)
			return refusal;
		const index_vec *list = error_discard(refusal) ? withdrawal->known_sharers : &sharers;
		VEC_EACH(pid, list) {
			if (map_get(&seen, *pid) != NO_INDEX)
				continue;
			map_put(&seen, *pid, 0);
			found = work->keep_code = true;
			struct error *error = freeze_add(freeze, (pid_t)*pid);
			if (error && error->errno_value != ESRCH)
				return error;
			error_destroy(error);
		}
	}
	return NULL;
}

struct error *withdraw_frozen(const struct withdrawal *withdrawal, struct freeze *freeze)
{
	AUTO(work_deinit)
	struct work work = {.withdrawal = withdrawal, .freeze = freeze, .keep_code = withdrawal->keep_code};
	uint64_t code_room;
	TRY(stop_sharers(&work));
	work.originals = NEW_ARRAY(struct cpu, freeze->threads.count);
	TRY(maps_read(&work.maps, withdrawal->remote->maps_fd));
	TRY(borrowed_code_room(withdrawal->remote, &work.maps, &code_room));
	TRY(lasting_return_instruction(withdrawal->remote, &work.maps, &work.return_instruction));
	TRY(read_areas(&work));
	TRY(check_code_can_be_restored(&work));
	for (size_t i = 0; i < freeze->threads.count; i++)
		TRY(settle_thread(&work, &freeze->threads.items[i], &work.originals[i]));
	if (withdrawal->when_stopped)
		withdrawal->when_stopped(withdrawal->context, work.unreported_lost);
	borrowed_thread_init(&work.thread, withdrawal->remote, freeze->threads.items[0].tid, code_room);
	struct error *error = restore_all_code(&work);
	if (!error)
		error = unmap_all(&work);
	return error_first(error, borrowed_thread_return(&work.thread));
}

static bool is_busy(void *context, const struct cpu *cpu)
{
	const struct withdrawal *withdrawal = context;
	return cpu_is_busy_in_agent(cpu, &withdrawal->agent->header, withdrawal->agent->start);
}

static bool meanwhile(void *context)
{
	const struct withdrawal *withdrawal = context;
	return withdrawal->meanwhile && withdrawal->meanwhile(withdrawal->context);
}

static struct error *withdraw_once_frozen(void *context, struct freeze *freeze)
{
	return withdraw_frozen(context, freeze);
}

struct rescue {
	struct withdrawal withdrawal;
	struct orphan_fate *fate;
};

static bool answer_pleas(void *context)
{
	struct rescue *rescue = context;
	const struct remote *remote = rescue->withdrawal.remote;
	const struct agent_link *agent = rescue->withdrawal.agent;
	uint32_t *pleas = &rescue->fate->pleas;
	error_discard(remote_read(remote, AGENT_FIELD(agent, pleas), pleas, sizeof(*pleas)));
	if (*pleas)
		error_discard(
			remote_write(remote, AGENT_FIELD(agent, pleas_answered), &(uint32_t){true}, sizeof(uint32_t)));
	return *pleas != 0;
}

static struct error *not_an_orphan(pid_t pid)
{
	errno = EAGAIN;
	return error_from_errno("process %d still has its parent's memory", pid);
}

static struct error *rescue_once_frozen(void *context, struct freeze *freeze)
{
	struct rescue *rescue = context;
	const struct remote *remote = rescue->withdrawal.remote;
	// A vfork's child shows its parent's memory, through the same descriptor even once it has run another program.
	if (!agent_link_peek(freeze->threads.items[0].tid, rescue->withdrawal.agent->start).is_there)
		return not_an_orphan(remote->pid);
	VEC_EACH(thread, &freeze->threads) {
		uint64_t area = cpu_thread_area(&thread->cpu);
		uint8_t is_borrowed = false;
		if (area)
			TRY(remote_read(remote, area + offsetof(struct agent_thread, borrowed), &is_borrowed, 1));
		if (is_borrowed)
			return not_an_orphan(remote->pid);
	}
	answer_pleas(rescue);
	rescue->withdrawal.keep_code = rescue->fate->pleas & PLEA(REQUEST_CHANGE_CODE);
	return withdraw_frozen(&rescue->withdrawal, freeze);
}

struct error *withdraw_orphan(const struct remote *remote, struct agent_link agent, struct orphan_fate *fate)
{
	uint8_t is_left_alone;
	TRY(remote_read(remote, AGENT_FIELD(&agent, left_alone), &is_left_alone, 1));
	// A child that was forked while weft was attaching to its parent has an agent that no thread has used.
	uint64_t threads;
	TRY(remote_read(remote, AGENT_FIELD(&agent, threads), &threads, sizeof(threads)));
	if (!is_left_alone && threads)
		return not_an_orphan(remote->pid);
	// It may have had one still as the link was made.
	if (is_left_alone)
		agent.pool_size = 0;
	struct rescue rescue = {.withdrawal = {.remote = remote, .agent = &agent}, .fate = fate};
	struct freeze freeze = {.pid = remote->pid,
				.is_busy = is_busy,
				.meanwhile = answer_pleas,
				.context = &rescue,
				.patience_ns = FREEZE_USUAL_PATIENCE_NS};
	struct error *error = freeze_run(&freeze, rescue_once_frozen);
	fate->had_probes = true;
	fate->paused_ns = freeze.paused_ns;
	return error;
}

struct error *withdraw(struct withdrawal *withdrawal, uint64_t *paused_ns)
{
	struct freeze freeze = {.pid = withdrawal->remote->pid,
				.is_busy = is_busy,
				.meanwhile = meanwhile,
				.context = withdrawal,
				.patience_ns = FREEZE_USUAL_PATIENCE_NS};
	struct error *error = freeze_run(&freeze, withdraw_once_frozen);
	*paused_ns = freeze.paused_ns;
	return error;
}
