// Facts about x86-64. Code outside arch/ gets them through arch/machine.h.
#pragma once

#include <asm/unistd.h>
#include <stdbool.h>
#include <stdint.h>

#define MACHINE_NAME "x86-64"
#define MACHINE_ELF EM_X86_64
#define MACHINE_AUDIT_ARCH AUDIT_ARCH_X86_64
#define MACHINE_SET_THREAD_REGISTER __NR_arch_prctl
#define MACHINE_SET_THREAD_REGISTER_NAME "arch_prctl"
#define MACHINE_THREAD_REGISTER_CODE 0x1001 // ARCH_SET_GS
#define MACHINE_THREAD_POINTER_CODE 0x1003  // ARCH_GET_FS
#define MACHINE_SPAWN_SYSCALLS __NR_clone, __NR_clone3, __NR_fork, __NR_vfork
// Calls that newer machines have only in another form.
#define MACHINE_OLD_WAITING_SYSCALLS __NR_poll, __NR_select, __NR_pause
#define MACHINE_OLD_EPOLL_WAIT __NR_epoll_wait
#define MACHINE_PAGE_SIZE 4096
#define MACHINE_INSTRUCTION_ALIGNMENT 1
#define MACHINE_ADDRESS_LIMIT (UINT64_C(1) << 47)
#define MACHINE_JUMP_REACH ((UINT64_C(1) << 31) - MACHINE_PAGE_SIZE)

#define MACHINE_RELOCATION_RELATIVE R_X86_64_RELATIVE
#define MACHINE_RELOCATION_ADDRESS R_X86_64_64
#define MACHINE_RELOCATION_IFUNC R_X86_64_IRELATIVE
#define MACHINE_RELOCATION_JUMP_SLOT R_X86_64_JUMP_SLOT
#define MACHINE_RELOCATION_GOT R_X86_64_GLOB_DAT

// Registers by their numbers in DWARF, and what a call pushes.
#define MACHINE_DWARF_SP 7
#define MACHINE_DWARF_FP 6
#define MACHINE_DWARF_PC 16
#define MACHINE_DWARF_REGISTERS 17                       // those that unwinding follows have numbers below this
#define MACHINE_PRESERVED_REGISTERS 3, 6, 12, 13, 14, 15 // by a callee
#define MACHINE_CONTEXT_COLUMNS 18                       // the registers that libgcc's unwinder has room for
#define MACHINE_ARGUMENT_0 5
#define MACHINE_ARGUMENT_1 4
#define MACHINE_RESULT 0
#define MACHINE_SYSCALL_SIZE 2
#define MACHINE_SYSCALL_NUMBER 0
#define MACHINE_CALL_FRAME_SIZE 8
// No larger a value of C's is passed in registers.
#define MACHINE_REGISTER_VALUE_SIZE 16
#define MACHINE_LONG_DOUBLE_SIZE 16

// From a thread's pointer to the value of its first key in glibc, and to the address of all of those in musl.
#define MACHINE_GLIBC_KEYS_OFFSET 792
#define MACHINE_MUSL_KEYS_OFFSET 128

// What the search for a layout counts on. A short jump's reach is measured from its end.
#define MACHINE_JUMP_SIZE 5
#define MACHINE_SHORT_JUMP_SIZE 2
#define MACHINE_SHORT_REACH_BACK 128
#define MACHINE_SHORT_REACH_AHEAD 127
#define MACHINE_TRAP_SIZE 2 // ud2, which a signal handler may step over
#define MACHINE_FUNCTION_ALIGNMENT 16
#define MACHINE_RED_ZONE_SIZE 128 // the bytes below the stack pointer that a signal leaves alone

// These look at the instruction at `bytes`. `field` is where it holds its distance, which a branch must have.
static inline bool machine_is_breakpoint(const uint8_t *bytes)
{
	return *bytes == 0xcc;
}

static inline bool machine_is_plain_return(const uint8_t *bytes)
{
	return *bytes == 0xc3;
}

static inline bool machine_return_pops_arguments(unsigned length)
{
	return length > 2;
}

static inline bool machine_branch_is_short(unsigned length, unsigned field)
{
	return length - field == 1;
}

// From the instruction's start to its target.
static inline int64_t machine_distance(const uint8_t *bytes, unsigned length, unsigned field, bool is_short)
{
	int32_t distance = bytes[field] < 0x80 ? bytes[field] : bytes[field] - 0x100;
	if (!is_short)
		__builtin_memcpy(&distance, bytes + field, sizeof(distance));
	return (int64_t)length + distance;
}

// The counter that probes read, after all earlier instructions have finished.
// Newer machines have only the forms of these that take a signal mask.
static inline _Bool machine_syscall_is_old_poll(uint32_t number)
{
	return number == __NR_poll || number == __NR_select || number == __NR_epoll_wait;
}

static inline uint64_t machine_ticks(void)
{
	uint32_t low, high;
	__asm__ volatile("lfence; rdtsc; lfence" : "=a"(low), "=d"(high) : : "memory");
	return (uint64_t)high << 32 | low;
}

// Returns -errno on failure, and touches no errno variable.
static inline long machine_syscall(long number, uint64_t a, uint64_t b, uint64_t c, uint64_t d, uint64_t e, uint64_t f)
{
	register uint64_t r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
	__asm__ volatile("syscall"
			 : "+a"(number)
			 : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
			 : "rcx", "r11", "memory");
	return number;
}

// The base of the thread's own storage, or 0. The instruction that reads it is not enabled in older kernels.
static inline uint64_t machine_thread_pointer(void)
{
	uint64_t base = 0;
	machine_syscall(MACHINE_SET_THREAD_REGISTER, MACHINE_THREAD_POINTER_CODE, (uint64_t)&base, 0, 0, 0, 0);
	return base;
}
