#include "target/barriers.h"

#define BARRED_OFFSET offsetof(struct agent_thread, probe.is_barred)

// For a process in another PID namespace.
static void find_outer_tids(pid_t pid, struct map *outer_by_inner)
{
	AUTO_VEC index_vec tids = {0};
	error_discard(procfs_threads(pid, &tids));
	VEC_EACH(tid, &tids)
		map_put(outer_by_inner, procfs_status((pid_t)*tid, "NSpid", 10, 0), *tid);
}

void barriers_init(struct barriers *barriers, const struct remote *remote, const struct agent_link *agent)
{
	*barriers = (struct barriers){.areas = {.remote = *remote, .agent = *agent}};
	struct thread_areas *areas = &barriers->areas;
	if (!thread_areas_survey(areas))
		return;
	AUTO(map_deinit) struct map outer_by_inner = {0};
	bool has_own_numbers = procfs_has_own_pids(remote->pid);
	if (has_own_numbers)
		find_outer_tids(remote->pid, &outer_by_inner);
	size_t kept = 0;
	VEC_EACH(area, &areas->all) {
		uint32_t tid = has_own_numbers ? map_get(&outer_by_inner, area->inner_tid) : area->inner_tid;
		if (!area->inner_tid || !area->at_rest || tid == NO_INDEX)
			continue;
		areas->all.items[kept++] = *area;
		VEC_PUSH(&barriers->tids, tid);
		map_put(&barriers->resting, tid, 0);
	}
	areas->all.count = kept;
}

void barriers_close(struct barriers *barriers)
{
	struct thread_areas *areas = &barriers->areas;
	AUTO_VEC index_vec inner_tids = {0};
	VEC_EACH(area, &areas->all)
		VEC_PUSH(&inner_tids, area->inner_tid);
	barriers->are_closed = true;
	thread_areas_write_all(areas, BARRED_OFFSET, true);
	// Pairs with the store in barrier_pass(), and with the exchange in a barrier's probe.
	atomic_thread_fence(memory_order_seq_cst);
	map_clear(&barriers->resting);
	if (!thread_areas_survey(areas))
		return;
	for (size_t i = 0; i < inner_tids.count; i++) {
		const struct thread_area *area = &areas->all.items[i];
		if (area->at_rest && area->is_barred && area->inner_tid == inner_tids.items[i])
			map_put(&barriers->resting, barriers->tids.items[i], 0);
	}
}

void barriers_deinit(struct barriers *barriers)
{
	if (barriers->are_closed)
		thread_areas_write_all(&barriers->areas, BARRED_OFFSET, false);
	VEC_FREE(&barriers->areas.all);
	VEC_FREE(&barriers->tids);
	map_deinit(&barriers->resting);
}
