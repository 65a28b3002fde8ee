#include "kernel/bpf.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <sys/syscall.h>

#include "kernel/bpf_object.h"
#include "kernel/time_namespace.h"

extern const uint8_t bpf_image[];
extern const uint64_t bpf_image_size;

struct bpf_source {
	struct kernel_source source;
	struct bpf_object *object;
	VEC(struct bpf_link *) links;
	struct ring_buffer *ring;
	switch_event_vec *events; // during a poll
	uint64_t lost;
};

static int map_named(const struct kernel_source *source, const char *name)
{
	return bpf_object__find_map_fd_by_name(((const struct bpf_source *)source)->object, name);
}

static struct error *watch(struct kernel_source *source, pid_t pid, bool inherited)
{
	(void)inherited;
	if (bpf_map_update_elem(map_named(source, "watched"), &pid, &pid, BPF_ANY) ||
	    bpf_map_update_elem(map_named(source, "family"), &pid, &pid, BPF_ANY))
		return error_from_errno("cannot have eBPF watch process %d", pid);
	return NULL;
}

static void forget(struct kernel_source *source, pid_t pid)
{
	bpf_map_delete_elem(map_named(source, "watched"), &pid);
}

static int sieve(struct kernel_source *source)
{
	return bpf_program__fd(bpf_object__find_program_by_name(((struct bpf_source *)source)->object, "sift"));
}

static int take_event(void *context, void *event, size_t size)
{
	struct bpf_source *bpf = context;
	if (size == sizeof(struct switch_event))
		VEC_PUSH(bpf->events, *(const struct switch_event *)event);
	return 0;
}

static uint64_t poll_ring(struct kernel_source *source, switch_event_vec *events)
{
	struct bpf_source *bpf = (struct bpf_source *)source;
	uint64_t before = bpf->lost;
	bpf->events = events;
	ring_buffer__consume(bpf->ring);
	bpf_map_lookup_elem(map_named(source, "lost"), &(uint32_t){0}, &bpf->lost);
	return bpf->lost - before;
}

static void destroy(struct kernel_source *source)
{
	struct bpf_source *bpf = (struct bpf_source *)source;
	VEC_EACH(link, &bpf->links)
		bpf_link__destroy(*link);
	VEC_FREE(&bpf->links);
	ring_buffer__free(bpf->ring);
	bpf_object__close(bpf->object);
	free(bpf);
}

// Where perf's events are not to be had, a sleep in a fault has no known cause.
static void attach_to_faults(struct bpf_source *bpf, const struct bpf_program *program)
{
	struct perf_event_attr attributes = {.type = PERF_TYPE_SOFTWARE,
					     .size = sizeof(attributes),
					     .config = PERF_COUNT_SW_PAGE_FAULTS_MAJ,
					     .sample_period = 1,
					     .exclude_kernel = 1};
	for (int core = 0; core < sysconf(_SC_NPROCESSORS_CONF); core++) {
		int fd = (int)syscall(SYS_perf_event_open, &attributes, -1, core, -1, PERF_FLAG_FD_CLOEXEC);
		struct bpf_link *link = fd < 0 ? NULL : bpf_program__attach_perf_event(program, fd);
		if (link)
			VEC_PUSH(&bpf->links, link);
		else
			auto_close(&fd);
	}
}

static struct error *attach(struct bpf_source *bpf, const struct bpf_program *program)
{
	if (bpf_program__type(program) == BPF_PROG_TYPE_PERF_EVENT) {
		if (!strcmp(bpf_program__name(program), "on_fault"))
			attach_to_faults(bpf, program);
		return NULL;
	}
	bool is_optional = bpf_program__type(program) == BPF_PROG_TYPE_RAW_TRACEPOINT;
	struct bpf_link *link = bpf_program__attach(program);
	if (link)
		VEC_PUSH(&bpf->links, link);
	return link || is_optional ? NULL : error_from_errno("cannot attach weft's eBPF program");
}

static struct error *load(struct bpf_source *bpf)
{
	TRY(time_namespace_offset(getpid(), &bpf->source.clock_offset_ns));
	TRY(bpf_object_open_image(bpf_image, bpf_image_size, &bpf->object));
	TRY(bpf_object_load_image(bpf->object));
	for (struct bpf_program *program = bpf_object__next_program(bpf->object, NULL); program;
	     program = bpf_object__next_program(bpf->object, program))
		TRY(attach(bpf, program));
	bpf->ring = ring_buffer__new(map_named(&bpf->source, "events"), take_event, bpf, NULL);
	return bpf->ring ? NULL : error_from_errno("cannot map the eBPF program's buffer");
}

struct error *kernel_open_bpf(struct kernel_source **out)
{
	struct bpf_source *bpf = NEW(struct bpf_source);
	bpf->source = (struct kernel_source){
		.kind = KERNEL_BPF,
		.watch = watch,
		.forget = forget,
		.sieve = sieve,
		.poll = poll_ring,
		.destroy = destroy,
	};
	struct error *error = load(bpf);
	if (error)
		destroy(&bpf->source);
	else
		*out = &bpf->source;
	return error;
}
