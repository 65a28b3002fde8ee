// The flags in the areas of a process's threads, seen from outside.
#pragma once

#include "target/agent_link.h"
#include "target/arch.h"

struct thread_area {
	uint64_t address;
	uint32_t inner_tid; // as the process numbers it; 0 while the area is not in use
	bool in_syscall, is_held, at_rest, is_barred;
};

// It starts zeroed, but for the first two, which it does not own.
struct thread_areas {
	struct remote remote;
	struct agent_link agent;
	VEC(struct thread_area) all; // each keeps its place
	uint64_t newest;
};

// For a stopped thread that has just been given its area. The agent does this for those that it sees born.
struct error *thread_area_introduce(const struct remote *remote, uint64_t area, pid_t tid, const struct cpu *cpu);

bool thread_areas_have_agent(const struct thread_areas *areas);
// Brings `all` up to date, as a rule with one read. Returns false once the process has no working agent.
bool thread_areas_survey(struct thread_areas *areas);
// One area as it is now. If it cannot be read, it has no thread and no flags.
struct thread_area thread_areas_read(const struct thread_areas *areas, uint64_t address);
// Writes the word at this offset in each area. Some may be left out if the process is ending.
void thread_areas_write_all(const struct thread_areas *areas, size_t offset, uint32_t value);
