#include "control/revision.h"

#include <assert.h>
#include <time.h>

#include "base/units.h"
#include "probes/solve.h"
#include "target/barriers.h"
#include "target/sleepers.h"

void revision_deinit(struct revision *revision)
{
	VEC_FREE(&revision->edits);
	VEC_FREE(&revision->repatched);
	VEC_FREE(&revision->bytes);
	VEC_FREE(&revision->maps);
	VEC_FREE(&revision->changes);
}

static void add_edit(struct revision *revision, uint64_t address, const void *bytes, size_t size)
{
	VEC_PUSH(&revision->edits, (struct edit){.address = address, .offset = revision->bytes.count, .size = size});
	bytes_append(&revision->bytes, bytes, size);
}

// The file's bytes under a function's patches in one page, with or without those.
static void add_page_edit(struct revision *revision, const struct load *load, const patch_vec *patches, uint64_t page,
			  bool patched)
{
	uint64_t from = UINT64_MAX, to = 0;
	VEC_EACH(patch, patches) {
		if (patch->address / MACHINE_PAGE_SIZE != page)
			continue;
		from = MIN(from, patch->address);
		to = MAX(to, patch->address + patch->size);
	}
	if (from >= to)
		return;
	add_edit(revision, load->bias + from, binary_at(load->module->binary, from).at, to - from);
	uint8_t *bytes = revision->bytes.items + VEC_LAST(&revision->edits).offset;
	VEC_EACH(patch, patches)
		if (patched && patch->address / MACHINE_PAGE_SIZE == page)
			memcpy(bytes + (patch->address - from), patch->bytes, patch->size);
}

static void add_whole_edits(struct revision *revision, const struct load *load, const patch_vec *patches,
			    enum page_order unpatching, bool patched)
{
	uint64_t lowest = UINT64_MAX, highest = 0;
	VEC_EACH(patch, patches) {
		lowest = MIN(lowest, patch->address / MACHINE_PAGE_SIZE);
		highest = MAX(highest, patch->address / MACHINE_PAGE_SIZE);
	}
	bool goes_up = (bool)(unpatching & PAGES_UPWARDS) != patched;
	for (uint64_t i = 0; patches->count && i <= highest - lowest; i++)
		add_page_edit(revision, load, patches, goes_up ? lowest + i : highest - i, patched);
}

// One function, as each of two sets has it.
struct versions {
	struct stub_writer before, after;
	bool was_unpatched, is_unpatched;
	enum page_order unpatching; // if either is
};

static void versions_deinit(struct versions *versions)
{
	stub_writer_deinit(&versions->before);
	stub_writer_deinit(&versions->after);
}

static void add_changed_patches(struct revision *revision, const struct load *load, const struct versions *versions)
{
	assert(versions->before.patches.count == versions->after.patches.count);
	for (size_t i = 0; i < versions->after.patches.count; i++) {
		const struct patch *patch = &versions->after.patches.items[i];
		if (memcmp(patch->bytes, versions->before.patches.items[i].bytes, patch->size) != 0)
			add_edit(revision, load->bias + patch->address, patch->bytes, patch->size);
	}
}

static void note_repatching(struct revision *revision, const struct load *load, uint32_t index,
			    const struct stub_writer *writer)
{
	const struct function *function = &load->module->binary->functions.items[index];
	struct repatched repatched = {
		.load = load,
		.address = load->bias + function->address,
		.size = function->reach,
		.offset = revision->maps.count,
	};
	VEC_PUSH(&revision->repatched, repatched);
	stub_writer_map(writer, &revision->maps);
}

// Each edit leaves code that runs, whichever of the others have been made.
static void revise_function(struct revision *revision, const struct load *load, uint32_t index,
			    const struct versions *versions, enum probe_mode old_mode)
{
	const struct stub_writer *after = &versions->after;
	// A thread may still be in the stubs of an unpatched function, where it may count a call but must not begin
	// one.
	bool stubs_may_stay = versions->is_unpatched && old_mode != PROBE_TIMES;
	if (!stubs_may_stay && after->stubs.count)
		add_edit(revision, load->area.start + after->offset, after->stubs.items, after->stubs.count);
	if (versions->is_unpatched != versions->was_unpatched)
		add_whole_edits(revision, load, &after->patches, versions->unpatching, versions->was_unpatched);
	else if (!versions->is_unpatched)
		add_changed_patches(revision, load, versions);
	if (versions->was_unpatched && !versions->is_unpatched)
		note_repatching(revision, load, index, after);
}

void revision_add(struct revision *revision, const struct load *load, const struct probe_set *from,
		  const struct probe_set *to)
{
	struct image_spec before = process_image_spec(revision->process, load, from);
	struct image_spec after = process_image_spec(revision->process, load, to);
	AUTO(versions_deinit) struct versions versions = {0};
	for (uint32_t index = 0; index < load->module->table.function_count; index++) {
		if (probe_set_state(from, index) == probe_set_state(to, index))
			continue;
		enum page_order old_order = image_revise(before, index, load->places[index], &versions.before);
		enum page_order new_order = image_revise(after, index, load->places[index], &versions.after);
		versions.was_unpatched = old_order != PAGES_IN_NO_ORDER;
		versions.is_unpatched = new_order != PAGES_IN_NO_ORDER;
		versions.unpatching = versions.is_unpatched ? new_order : old_order;
		revise_function(revision, load, index, &versions, probe_set_mode(from, index));
	}
}

void revision_list_changes(const struct load *load, const struct probe_set *from, const struct probe_set *to,
			   probe_change_vec *changes)
{
	static const uint8_t demotions[] = {
		[PROBE_TIMES] = DEMOTED_NOT,
		[PROBE_COUNTS] = DEMOTED_TO_COUNTED,
		[PROBE_OFF] = DEMOTED_TO_UNPATCHED,
	};
	for (uint32_t index = 0; index < load->module->table.function_count; index++) {
		enum probe_mode mode = probe_set_mode(to, index);
		if (mode == probe_set_mode(from, index) || !plan_traces(load->module->plan, index))
			continue;
		struct probe_change change = {.id = load->module->table.first_id + index, .to = demotions[mode]};
		VEC_PUSH(changes, change);
	}
}

// Halfway through a hop, a thread is at an address that the original code uses for something else.
static struct error *finish_hop(const struct process *process, struct frozen_thread *thread)
{
	uint8_t code[CPU_JUMP_BYTES] = {0};
	error_discard(remote_read(&process->remote, cpu_pc(&thread->cpu), code, sizeof(code)));
	uint64_t target = cpu_jump_target(&thread->cpu, code);
	VEC_EACH(load, &process->loads) {
		const struct stub_area_entry *area = &(*load)->area;
		if (cpu_pc(&thread->cpu) - area->code_start < area->code_size && target - area->start < area->size &&
		    cpu_take_jump(&thread->cpu, target))
			return cpu_set(thread->tid, &thread->cpu);
	}
	return NULL;
}

// A thread that is at an instruction which a jump is about to replace goes to that instruction's stub.
static struct error *move_into_stubs(const struct revision *revision, struct frozen_thread *thread)
{
	uint64_t pc = cpu_pc(&thread->cpu);
	VEC_EACH(function, &revision->repatched) {
		// A system call that is to be made again may be the function's last instruction.
		if (pc - function->address > function->size)
			continue;
		struct stub_map map = {.entry = &function->load->area, .copy = revision->maps.items + function->offset};
		cpu_enter_stubs(&thread->cpu, map);
		if (cpu_pc(&thread->cpu) != pc)
			return cpu_set(thread->tid, &thread->cpu);
	}
	return NULL;
}

static struct error *apply(void *context, struct freeze *freeze)
{
	struct revision *revision = context;
	struct process *process = revision->process;
	VEC_EACH(thread, &freeze->threads) {
		TRY(finish_hop(process, thread));
		TRY(move_into_stubs(revision, thread));
	}
	revision->cpu_ns = process_cpu_ns(process->pid);
	epochs_add(&process->session->drain.epochs, process->pool->code.trace_process, &revision->changes, false);
	VEC_EACH(edit, &revision->edits)
		TRY(remote_write(&process->remote, edit->address, revision->bytes.items + edit->offset, edit->size));
	return NULL;
}

struct error *revision_apply(struct revision *revision)
{
	struct process *process = revision->process;
	struct barriers barriers;
	barriers_init(&barriers, &process->remote, &process->agent);
	uint64_t start_ns = monotonic_ns();
	barriers_close(&barriers);
	struct freeze freeze = {.pid = process->pid, .spared = &barriers.resting, .context = revision};
	struct error *error = freeze_run(&freeze, apply);
	barriers_deinit(&barriers);
	revision->paused_ns = monotonic_ns() - start_ns;
	process->session->expenses.paused_ns += revision->paused_ns;
	return error;
}

bool revision_would_be_noticed(const struct process *process)
{
	AUTO(barriers_deinit) struct barriers barriers;
	barriers_init(&barriers, &process->remote, &process->agent);
	return sleepers_mind_pause(process->pid, process->pid_fd, &barriers.resting);
}
