// Carries out the plans for a process's modules.
#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "record/process.h"

enum {
	PLACEMENT_TRIES = 4
};

// Some programs copy their code to huge pages, at the same address. It is still patched, so it is still there.
static bool is_mapped(const struct process *process, const struct load *load)
{
	const struct mapping *mapping = maps_find(&process->maps, load->area.code_start);
	return mapping && (mapping->inode == load->area.inode || (mapping->executable && !mapping->inode));
}

// The drain's lock is held.
static void publish_views(struct process *process)
{
	struct code_views *code = &process->pool->code;
	code->views.count = 0;
	memset(code->cache, 0, sizeof(code->cache));
	VEC_EACH(load, &process->loads)
		if ((*load)->coverage.words)
			VEC_PUSH(&code->views, (struct code_view){(*load)->bias, (*load)->module, &(*load)->coverage});
}

static struct error *remove_vanished(struct process *process, struct caller *caller)
{
	for (size_t i = process->loads.count; i-- > 0;) {
		struct load *load = process->loads.items[i];
		if (is_mapped(process, load))
			continue;
		if (load->area.size) {
			TRY(agent_link_set_area(&process->agent, &process->remote, load->slot, NULL));
			TRY(REMOTE_CALL(caller, NULL, munmap, load->area.start, load->area.size));
		}
		LOCK_SCOPE(&process->session->drain.lock);
		// Events that are still in the pool may refer to its addresses.
		drain_round(&process->session->drain);
		process->loads.items[i] = VEC_POP(&process->loads);
		publish_views(process);
		load_destroy(load);
	}
	return NULL;
}

static struct error *map_stub_area(struct process *process, struct caller *caller, struct load *load, uint64_t size)
{
	const struct binary *binary = load->module->binary;
	for (int tries = 1;; tries++) {
		TRY(maps_read(&process->maps, process->remote.maps_fd));
		uint64_t wanted =
			maps_find_room(&process->maps, load->bias + binary->start, load->bias + binary->end, size);
		if (!wanted)
			return error_create("there is no free address space within a jump's reach of %s", binary->name);
		struct error *error = REMOTE_CALL(caller, NULL, mmap, wanted, size, PROT_READ | PROT_EXEC,
						  MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, UINT64_MAX);
		if (!error) {
			load->area.start = wanted;
			load->area.size = size;
		}
		// Another thread may have taken the place.
		if (!error || error->errno_value != EEXIST || tries == PLACEMENT_TRIES)
			return error;
		error_destroy(error);
	}
}

static struct error *take_slot(struct process *process, struct load *load)
{
	bool used[MAX_STUB_AREAS] = {0};
	VEC_EACH(other, &process->loads)
		if ((*other)->applied && (*other)->area.size)
			used[(*other)->slot] = true;
	for (load->slot = 0; load->slot < MAX_STUB_AREAS; load->slot++)
		if (!used[load->slot])
			return NULL;
	return error_create("it has more than %d libraries with probes, which is weft's limit", MAX_STUB_AREAS);
}

static struct error *move_threads_into(struct freeze *freeze, struct borrowed_thread *borrowed, struct stub_map map)
{
	VEC_EACH(thread, &freeze->threads) {
		uint64_t before = cpu_pc(&thread->cpu);
		cpu_enter_stubs(&thread->cpu, map);
		if (cpu_pc(&thread->cpu) == before)
			continue;
		if (thread->tid == borrowed->tid)
			TRY(borrowed_thread_return(borrowed));
		TRY(cpu_set(thread->tid, &thread->cpu));
	}
	return NULL;
}

static struct error *patch_load(struct process *process, struct caller *caller, struct freeze *freeze,
				struct load *load)
{
	bool precise = process->session->options->precise;
	uint64_t size = align_up(image_size(load->module->plan, precise), MACHINE_PAGE_SIZE);
	if (!size)
		return NULL;
	TRY(take_slot(process, load));
	TRY(map_stub_area(process, caller, load, size));
	AUTO(image_deinit) struct image image;
	image_init(&image, load->module->plan, precise, load->area.start - load->bias, load->module->first_id);
	TRY(agent_link_set_area(&process->agent, &process->remote, load->slot, &load->area));
	TRY(remote_write(&process->remote, load->area.start, image.stubs, image.size));
	// Stubs work whether or not the code is patched, so threads move first.
	if (freeze)
		TRY(move_threads_into(freeze, (struct borrowed_thread *)caller,
				      (struct stub_map){&load->area, image.stubs}));
	load->patches = image.patches;
	image.patches = (patch_vec){0};
	TRY(text_patch(&process->remote, caller, load_placement(load), &load->patches, !load->area.foreign_changes));
	if (!load->area.foreign_changes)
		VEC_FREE(&load->patches);
	return NULL;
}

// Before any probe runs, the drain must know what it will be told.
static void announce(struct process *process)
{
	LOCK_SCOPE(&process->session->drain.lock);
	VEC_EACH(load, &process->loads) {
		if ((*load)->applied)
			continue;
		plan_coverage((*load)->module->plan, &(*load)->coverage);
		sink_describe_module(&process->session->drain.sink, (*load)->module);
	}
	publish_views(process);
}

struct error *loads_apply(struct process *process, struct caller *caller, struct freeze *freeze)
{
	TRY(remove_vanished(process, caller));
	announce(process);
	// Should weft die halfway, no probe may be live without the hooks that keep it safe.
	for (int hooks_pass = 1; hooks_pass >= 0; hooks_pass--) {
		VEC_EACH(load, &process->loads) {
			if ((*load)->applied || (*load)->module->plan->has_vital_hooks != hooks_pass)
				continue;
			TRY(patch_load(process, caller, freeze, *load));
			(*load)->applied = true;
		}
	}
	return NULL;
}

void loads_inherit(struct process *child, const struct process *parent)
{
	VEC_EACH(original, &parent->loads) {
		struct load *load = NEW(struct load);
		*load = **original;
		bitmap_init(&load->coverage, 0, (*original)->coverage.size);
		memcpy((void *)load->coverage.words, (const void *)(*original)->coverage.words,
		       (load->coverage.size / 64 + 1) * sizeof(uint64_t));
		load->patches = (patch_vec){0};
		VEC_EACH(patch, &(*original)->patches)
			VEC_PUSH(&load->patches, *patch);
		VEC_PUSH(&child->loads, load);
	}
	LOCK_SCOPE(&child->session->drain.lock);
	publish_views(child);
}
