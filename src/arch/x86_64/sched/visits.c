// Agent code: the table of BODY_BEFORE_SYSCALL.
#include "features/sched/agent_arch.h"

_Static_assert(FUTEX_VISITS + 2 * FUTEX_TAG_DISTANCE <= sizeof(uint32_t) << PROBE_CONTEXT_BITS, "it fits in that room");

void syscall_probe_note_visit(struct probe_state *probe, uint64_t ticks)
{
	// The probe leaves the entry's offset as its value, and a futex's tag after the values that it captured.
	enum {
		TAG_VALUE = 3
	};
	uint8_t *entry = (uint8_t *)probe + PROBE_VISITS + probe->value;
	*(uint32_t *)entry = (uint32_t)ticks;
	if (probe->value >= FUTEX_VISITS)
		*(uint32_t *)(entry + FUTEX_TAG_DISTANCE) = (uint32_t)probe->values[TAG_VALUE];
}

struct finished_syscall syscall_probe_read_end(const struct probe_state *probe)
{
	return (struct finished_syscall){.arguments = {probe->rdi, probe->rsi, probe->rdx},
					 .result = (int64_t)probe->rax};
}

bool syscall_polls(uint32_t number)
{
	enum {
		EPOLL_PWAIT2 = 441 // older headers lack it
	};
	return number == __NR_poll || number == __NR_ppoll || number == __NR_select || number == __NR_pselect6 ||
	       number == __NR_epoll_wait || number == __NR_epoll_pwait || number == EPOLL_PWAIT2;
}
