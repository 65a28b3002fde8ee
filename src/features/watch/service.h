// Finds a service's processes, by their name or their cgroup.
#pragma once

#include "base/error.h"
#include "base/vec.h"

// By the kernel's name for a process, or the last part of the path of its program.
void service_find_named(const char *name, index_vec *pids);
// The folder of a cgroup, which need not exist yet. `path` is that, or lies within the root of the hierarchy, as in
// /proc/PID/cgroup. The caller frees it.
struct error *service_locate_cgroup(const char *path, char **folder);
// Those in it, and in the cgroups below it.
void service_find_in_cgroup(const char *folder, index_vec *pids);
