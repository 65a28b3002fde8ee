// The ways into and out of the agent's C code, which always runs on its own stack with every signal blocked.
#include <asm/unistd.h>

#include "arch/x86_64/probe_state.h"

#define SIG_SETMASK 2
#define ARCH_SET_GS 0x1001

// rsi points to the new mask, and rdx to room for the old one.
.macro set_signal_mask
	mov $__NR_rt_sigprocmask, %eax
	mov $SIG_SETMASK, %edi
	mov $8, %r10d
	syscall
.endm

.macro use_agent_stack
	mov %gs:PROBE_SELF, %rdi
	lea PROBE_TAIL_FLAGS(%rdi), %rsp
.endm

// Loads the hooked system call's number and first five arguments.
.macro load_syscall
	mov %gs:PROBE_RAX, %rax
	mov %gs:PROBE_RDI, %rdi
	mov %gs:PROBE_RSI, %rsi
	mov %gs:PROBE_RDX, %rdx
	mov %gs:PROBE_R10, %r10
	mov %gs:PROBE_R8, %r8
.endm

	.section .header, "a"
	.globl agent_header
	.hidden agent_header
agent_header:
	.ascii "weftagt1"
	.irp label, agent_state, agent_image_end, gate, gate_spilled, gate_masked, gate_unmasked, gate_end
	.long \label - agent_header
	.endr
	.irp label, signal_entry, signal_masked
	.long \label - agent_header
	.endr

	.section .rodata
	.balign 8
all_signals:
	.quad -1

	.text
// Entered from a probe body, with rax, rcx and rdx spilled and the continuation stored.
gate:
	mov %rdi, %gs:PROBE_RDI
	mov %rsi, %gs:PROBE_RSI
	mov %r10, %gs:PROBE_R10
	mov %r11, %gs:PROBE_R11
gate_spilled:
	lea all_signals(%rip), %rsi
	mov %gs:PROBE_SELF, %rdx
	lea PROBE_MASK(%rdx), %rdx
	set_signal_mask
gate_masked:
	mov %r8, %gs:PROBE_R8
	mov %r9, %gs:PROBE_R9
	mov %rbp, %gs:PROBE_FP
	mov %rsp, %gs:PROBE_SP
	use_agent_stack
	pushfq
	popq %gs:PROBE_FLAGS
	cld
	call gate_serve
	// The result is GATE_RESUME, GATE_SIGRETURN, or the area of a child to create.
	cmp $1, %rax
	ja create_child
	jb gate_leave
	// sigreturn restores the mask itself, so no handler sees the frame after its addresses are mapped back.
	mov %gs:PROBE_SP, %rsp
	mov $__NR_rt_sigreturn, %eax
	syscall

// No C frame is open across the system call, so a vfork child disturbs nothing and shadow stacks stay balanced.
create_child:
	mov %rax, %r9
	load_syscall
	mov %gs:PROBE_SP, %rsp
	syscall
	test %rax, %rax
	jz 1f
	use_agent_stack
	mov %r9, %rsi
	mov %rax, %rdx
	call gate_finish_parent
	jmp gate_leave
1:	mov %rsp, PROBE_SP(%r9)
	mov $__NR_arch_prctl, %eax
	mov $ARCH_SET_GS, %edi
	mov %r9, %rsi
	syscall
	use_agent_stack
	call gate_finish_child

gate_leave:
	pushq %gs:PROBE_FLAGS
	popfq
	mov %gs:PROBE_R8, %r8
	mov %gs:PROBE_R9, %r9
	mov %gs:PROBE_SP, %rsp
	mov %gs:PROBE_SELF, %rsi
	lea PROBE_MASK(%rsi), %rsi
	mov $0, %edx
	set_signal_mask
gate_unmasked:
	mov %gs:PROBE_RDI, %rdi
	mov %gs:PROBE_RSI, %rsi
	mov %gs:PROBE_R10, %r10
	mov %gs:PROBE_R11, %r11
	mov %gs:PROBE_RAX, %rax
	mov %gs:PROBE_RCX, %rcx
	mov %gs:PROBE_RDX, %rdx
	jmp *%gs:PROBE_RESUME
gate_end:

// The kernel enters here in place of each of the program's handlers. The thread's area may hold an interrupted
// probe's registers, so until signals are blocked this keeps its state in r8 and rsp, where a nested signal finds it.
signal_entry:
	mov %edi, %r8d
	lea all_signals(%rip), %rsi
	lea -8(%rsp), %rdx
	set_signal_mask
signal_masked:
	mov %rsp, %rdx
	mov %r8d, %esi
	use_agent_stack
	pushfq
	popq %gs:PROBE_FLAGS
	call gate_dispatch_signal
	jmp gate_leave

// gate_exit_thread(in_use, status): the area may be reused the moment it is released, so no stack is needed after.
	.globl gate_exit_thread
	.hidden gate_exit_thread
gate_exit_thread:
	// Release: threads_acquire() takes the area with an acquiring exchange.
	movl $0, (%rdi)
	mov %rsi, %rdi
	mov $__NR_exit, %eax
	syscall

	.section .note.GNU-stack, "", @progbits
