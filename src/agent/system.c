#include "agent/system.h"

#include <linux/errno.h>
#include <linux/futex.h>
#include <linux/time.h>

#include <linux/prctl.h>

// agent.ld puts it first.
__attribute__((section(".bss.state"))) struct agent_state agent_state;

// The compiler may call these two for copying and clearing structures.
void *memcpy(void *to, const void *from, size_t size);
void *memset(void *to, int byte, size_t size);

void *memcpy(void *to, const void *from, size_t size)
{
	for (size_t i = 0; i < size; i++)
		((volatile uint8_t *)to)[i] = ((const uint8_t *)from)[i];
	return to;
}

void *memset(void *to, int byte, size_t size)
{
	for (size_t i = 0; i < size; i++)
		((volatile uint8_t *)to)[i] = (uint8_t)byte;
	return to;
}

uint64_t agent_now(void)
{
	if (!agent_state.settings.kernel_clock)
		return machine_ticks();
	struct __kernel_timespec now = {0};
	machine_syscall(__NR_clock_gettime, CLOCK_MONOTONIC, (uint64_t)&now, 0, 0, 0, 0);
	int64_t lead_ns = agent_state.orphaned ? 0 : agent_control()->clock_lead_ns;
	return (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec - (uint64_t)lead_ns;
}

// The kernel reads the set before it refuses the operation.
static bool can_read_word(uint64_t address)
{
	return address && machine_syscall(__NR_rt_sigprocmask, NO_MASK_OPERATION, address, 0, 8, 0, 0) == -EINVAL;
}

bool agent_can_read(uint64_t address, size_t size)
{
	uint64_t last = address + size - 8;
	bool one_page = align_down(address, MACHINE_PAGE_SIZE) == align_down(last + 7, MACHINE_PAGE_SIZE);
	return can_read_word(address) && (one_page || can_read_word(last));
}

bool agent_has_recorder(void)
{
	if (!agent_state.orphaned) {
		uint32_t recorder = atomic_load_explicit(&agent_control()->recorder, memory_order_relaxed);
		agent_state.orphaned = !recorder || (recorder & FUTEX_OWNER_DIED);
	}
	return !agent_state.orphaned;
}

void agent_wait(_Atomic uint32_t *word, uint32_t value)
{
	struct __kernel_timespec limit = {.tv_nsec = 20 * NS_PER_MS};
	machine_syscall(__NR_futex, (uint64_t)word, FUTEX_WAIT, value, (uint64_t)&limit, 0, 0);
}

void agent_wake(_Atomic uint32_t *word)
{
	machine_syscall(__NR_futex, (uint64_t)word, FUTEX_WAKE, INT32_MAX, 0, 0, 0);
}

void agent_await_zero(uint32_t *flag)
{
	// The recorder cannot wake a futex in private memory.
	const int64_t first_nap_ns = 20 * NS_PER_US, longest_nap_ns = 10 * NS_PER_MS;
	struct __kernel_timespec nap = {.tv_nsec = first_nap_ns};
	while (__atomic_load_n(flag, __ATOMIC_SEQ_CST) && agent_has_recorder()) {
		machine_syscall(__NR_futex, (uint64_t)flag, FUTEX_WAIT, 1, (uint64_t)&nap, 0, 0);
		nap.tv_nsec = MIN(nap.tv_nsec + nap.tv_nsec / 4, longest_nap_ns);
	}
	if (!agent_has_recorder())
		*flag = 0;
}

uint32_t agent_tid(struct agent_thread *thread)
{
	if (!thread->tid)
		thread->tid = (uint32_t)machine_syscall(__NR_gettid, 0, 0, 0, 0, 0, 0);
	return thread->tid;
}

bool agent_may_ask_names(void)
{
	return agent_has_recorder() && atomic_load(&agent_control()->may_ask_names);
}

bool agent_get_name(uint64_t name[NAME_VALUES])
{
	return agent_may_ask_names() && machine_syscall(__NR_prctl, PR_GET_NAME, (uint64_t)name, 0, 0, 0, 0) == 0;
}

const struct stub_area_entry *agent_next_area(uint32_t *index)
{
	// Acquire: the recorder writes an entry before its `live` byte, and both before the count.
	uint32_t count = atomic_load_explicit(&agent_state.area_count, memory_order_acquire);
	while (*index < count) {
		const struct stub_area_entry *area = &agent_state.areas[(*index)++];
		if (atomic_load_explicit(&area->live, memory_order_acquire))
			return area;
	}
	return NULL;
}

const struct stub_area_entry *agent_find_area(uint64_t address, bool in_code)
{
	uint32_t index = 0;
	for (const struct stub_area_entry *area = agent_next_area(&index); area; area = agent_next_area(&index)) {
		bool holds_it =
			in_code ? address - area->code_start < area->code_size : address - area->start < area->size;
		if (holds_it)
			return area;
	}
	return NULL;
}
