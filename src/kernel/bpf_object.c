#include "kernel/bpf_object.h"

#include <sys/stat.h>

struct error *bpf_object_open_image(const uint8_t *image, size_t size, struct bpf_object **out)
{
	const ino_t first_pid_namespace = 0xeffffffc;
	struct stat namespace;
	*out = NULL;
	if (stat("/proc/self/ns/pid", &namespace))
		return error_from_errno("cannot tell which PID namespace weft is in");
	uint32_t inode = namespace.st_ino == first_pid_namespace ? 0 : (uint32_t) namespace.st_ino;
	libbpf_set_print(NULL);
	*out = bpf_object__open_mem(image, size, NULL);
	struct bpf_map *constants = *out ? bpf_object__find_map_by_name(*out, ".rodata") : NULL;
	if (!constants || bpf_map__set_initial_value(constants, &inode, sizeof(inode)))
		return error_from_errno("cannot open weft's eBPF program");
	return NULL;
}

struct error *bpf_object_load_image(struct bpf_object *object)
{
	if (bpf_object__load(object))
		return error_advise(error_from_errno("cannot load weft's eBPF program"),
				    "it needs root, or CAP_BPF and CAP_PERFMON, and a kernel with BTF");
	return NULL;
}
